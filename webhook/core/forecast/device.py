"""Everything that would stop the upgrade of a device, by CVK's contract."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Literal, TypeVar

from webhook.core.cvk import campaigns
from webhook.core.cvk.apps import Ownership, SortedApp, sort_apps
from webhook.core.cvk.contract import UNINITIALIZED_TAINT
from webhook.core.cvk.readiness import closed_gates
from webhook.core.cvk.reloads import holds_on
from webhook.core.forecast import eligibility, waits
from webhook.core.forecast.drain.search import Search
from webhook.core.forecast.drain.state import Occupant, Plan, Target
from webhook.core.forecast.eligibility import DevicePod
from webhook.core.forecast.replacements import Replacements
from webhook.core.forecast.waits import PodCensus
from webhook.core.kube.selectors import is_valid
from webhook.core.model.cluster import Pdb, Pod
from webhook.core.model.cvk import Device, DrainTerms
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.lazy import lazy
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import Blocker, Note, NoteKind, Outcome, Reason, worst
from webhook.core.model.readings import Fetched, Reading
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.model.text import counted
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.preemption import freed_nodes
from webhook.core.scheduling.view import View
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.node_table import NodeSet, union
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.step_limit import StepLimit

T = TypeVar("T")
# What is unchecked when the device was not read.
DEVICE_CHECK = "device"
_MOST_RELOADS = 10
# For one search. A large fleet shares the third among its devices, down to the first for each.
_FEWEST_STEPS, _MOST_STEPS, _FLEET_STEPS = 30_000, 1_500_000, 8_000_000
_REMOVE_APP = "remove it on the device: app-hosting stop, deactivate and uninstall."


class Forecast(Record, frozen=True):
    name: str
    namespace: str
    node: str
    # What would really happen to its workloads.
    outcome: Outcome
    # What CVK's own gate would say.
    verdict: Literal["clear", "blocked", "unknown"]
    # Under `Drain`, whether it completes.
    drainable: bool | None
    blockers: list[Blocker]
    notes: list[Note]
    unchecked: list[Unchecked]

    @property
    def is_gated(self) -> bool:
        return any(note.kind in (NoteKind.GATE, NoteKind.RELOAD) for note in self.notes)

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")


class Forecaster:
    """`drain` is None for `BlockIfRunning`. `steps` bounds the placement work of all devices."""

    def __init__(
        self,
        snapshot: Snapshot,
        fetched: Fetched,
        drain: DrainTerms | None,
        now: datetime,
        steps: float = math.inf,
    ) -> None:
        self.snapshot = snapshot
        self.fetched = fetched
        self.drain = drain
        self.now = now
        self.steps = steps
        self.replacements = Replacements(snapshot, fetched)
        self._step_limit = StepLimit(steps, "forecast")
        # Each namespace has its own, so that its PDBs cost the others nothing.
        self.pdb_steps: dict[str, StepLimit] = defaultdict(lambda: StepLimit(steps, "forecast"))

    def forecasts(self, devices: list[Device], common: Iterable[Blocker] = ()) -> list[Forecast]:
        return [each.forecast() for each in self.in_steps(devices, common)]

    def in_steps(
        self, devices: list[Device], common: Iterable[Blocker] = ()
    ) -> Iterator["DeviceCheck"]:
        """Each device by itself, with every other one as it is now."""
        shared = [*common]
        if self.drain is not None:
            shared += campaigns.of_terms(self.drain, self.fetched.fleet_policy)
        pods = self.snapshot.pods_on(device.node for device in devices)
        share = min(_MOST_STEPS, max(_FEWEST_STEPS, _FLEET_STEPS // max(1, len(devices))))
        steps = min(share, self.steps / max(1, len(devices)))
        return (DeviceCheck(self, each, pods[each.node], shared, steps) for each in devices)

    def check(self, device: Device, pods: list[Pod]) -> "DeviceCheck":
        """One device, with all the steps to itself."""
        self._step_limit = StepLimit(self.steps, "forecast")
        self.pdb_steps.clear()
        return DeviceCheck(self, device, pods, [], self.steps / 4)

    def target_of(self, device: Device, device_pods: list[DevicePod]) -> Target:
        occupants = (
            Occupant(
                (pod.namespace, pod.name), running_candidate(pod), group, self.replacements.of(each)
            )
            for each in device_pods
            if (group := self.snapshot.pod_table.group_of(pod := each.pod))
        )
        return Target(device.name, device.node, tuple(occupants))

    def plan_for(self, targets: list[Target]) -> Plan:
        terms, fleet = self.drain or DrainTerms(), self.fetched.fleet_policy
        return Plan(
            targets=targets,
            max_pods=campaigns.most_pods(terms, fleet),
            timeout_seconds=campaigns.timeout_seconds(terms, fleet),
            dead_ends=self._dead_ends,
            pending=self.census.pending,
        )

    def search(self, plan: Plan, steps: float) -> Search:
        return Search(plan, lambda: View(self.snapshot, StepLimit(steps)))

    def require_no_doubt(self, plan: Plan, steps: float) -> None:
        """For a plan that is proved: it must also hold if the Nodes in doubt are full."""
        if self.snapshot.nodes_in_doubt:
            avoiding = Search(plan, lambda: View(self.snapshot, StepLimit(steps)).avoiding_doubt())
            if avoiding.failure(plan.targets):
                raise self.view().doubt()

    def view(self) -> View:
        return View(self.snapshot, self._step_limit)

    @lazy
    def census(self) -> PodCensus:
        return PodCensus(self.snapshot)

    @lazy
    def _dead_ends(self) -> NodeSet:
        table, lookups = self.snapshot.node_table, Lookups(self.snapshot, "")
        nodes = table.all & ~table.ready
        nodes |= union(
            n for taint, n in table.with_taint.items() if taint.key == UNINITIALIZED_TAINT.key
        )
        for device in self.snapshot.records[ResourceKind.DEVICES].values():
            # Where the reloads are not known, the fence holds nothing either.
            with suppress(MissingStateError):
                if self.snapshot.operations.size(device.key) and any(
                    holds_on(device.node, lookups, self.now)
                ):
                    nodes |= table.bit(device.node)
        return nodes

    @lazy
    def invalid_pdbs(self) -> dict[str, list[Pdb]]:
        by_namespace = defaultdict(list)
        for (namespace, _), pdb in self.snapshot.records[ResourceKind.PDBS].items():
            if pdb.selector is not None and not is_valid(pdb.selector):
                by_namespace[namespace].append(pdb)
        return by_namespace


class DeviceCheck:
    def __init__(
        self,
        fleet: Forecaster,
        device: Device,
        pods: list[Pod],
        shared: list[Blocker],
        steps: float,
    ) -> None:
        self._fleet = fleet
        self.device = device
        self._pods = pods
        self._steps = steps
        self.device_pods = [DevicePod(pod, fleet.snapshot) for pod in pods if pod.is_active]
        # Those that nothing but a lack of room stands against.
        self.movable: list[DevicePod] = []
        self.notes: list[Note] = []
        # Each with whether it leaves the verdict open.
        self._unchecked: dict[Unchecked, bool] = {}

        self._try("cache", self._of_itself)
        self.blockers = [*shared, *self._try("pods", self._of_pods), *self._of_apps()]
        self._add_readiness()

    @property
    def is_open(self) -> bool:
        return any(self._unchecked.values())

    def forecast(self) -> Forecast:
        device, is_open = self.device, self.is_open
        outcomes = [each.outcome for each in self.notes]
        outcomes += [Outcome.BLOCKED] if self.blockers else [Outcome.UNKNOWN] if is_open else []
        outcome = worst(outcomes)
        return Forecast(
            name=device.name,
            namespace=device.namespace,
            node=device.node,
            outcome=outcome,
            verdict="blocked" if self.blockers else "unknown" if is_open else "clear",
            drainable=None if self._fleet.drain is None else outcome is Outcome.COMPLETES,
            blockers=self.blockers,
            notes=list(dict.fromkeys(self.notes)),
            unchecked=list(self._unchecked),
        )

    def leave_unchecked(self, check: str, reason: str, *, opens_verdict: bool) -> None:
        self._unchecked[Unchecked(check, reason)] = opens_verdict

    def _add_readiness(self) -> None:
        device, snapshot, fetched = self.device, self._fleet.snapshot, self._fleet.fetched
        for device_pod in self.device_pods:
            self.notes += waits.fenced_replacements(device_pod)
        if ResourceKind.NODES not in snapshot.missing:
            self.notes += [
                Note(NoteKind.GATE, f"A campaign would not take up this device now: {why}.")
                for why in closed_gates(
                    device, snapshot.nodes.get(device.node), fetched.fleet_policy
                )
            ]
        self.notes += self._try("reloads", self._of_reloads, opens_verdict=False)
        if self._fleet.drain is None and fetched.fleet_policy_failed:
            reason = f"the managed fleet is unknown: {fetched.no_fleet_policy}"
            self._unchecked[Unchecked("fleet-policy", reason)] = False

    def _try(
        self, check: str, run: Callable[[], Iterable[T]], *, opens_verdict: bool = True
    ) -> list[T]:
        """What a check found before it ran out of state stands."""
        found: list[T] = []
        try:
            for each in run():
                found.append(each)
        except MissingStateError as error:
            self._unchecked[Unchecked(check, str(error))] = opens_verdict
        return found

    def _of_pods(self) -> Iterator[Blocker]:
        self._fleet.snapshot.require(ResourceKind.PODS)
        if self._fleet.drain is not None:
            yield from self._of_drain(self._fleet.drain)
            return
        yield from map(eligibility.is_running, self.device_pods)

    def _of_drain(self, terms: DrainTerms) -> Iterator[Blocker]:
        fetched = self._fleet.fetched
        if fetched.fleet_policy is None:
            reason = (
                f"the administrator's allowlist and caps are unknown: {fetched.no_fleet_policy}"
            )
            self._unchecked[Unchecked("fleet-policy", reason)] = fetched.fleet_policy_failed
        evictable = []
        for device_pod in self.device_pods:
            found = list(eligibility.of_namespace(device_pod, terms, fetched.fleet_policy))
            found += self._try("pods", partial(eligibility.of_specs, device_pod))
            found += self._try("owners", partial(eligibility.of_owners, device_pod))
            found += self._try("replacement", partial(self._of_replacement, device_pod))
            found += self._try("budgets", partial(self._of_pdbs, device_pod))
            yield from found
            if not found:
                evictable.append(device_pod)
            if len(device_pod.chain) > 1 and all(e.reason is Reason.NO_REPLACEMENT for e in found):
                self.movable.append(device_pod)
        if len(self.device_pods) > (most := campaigns.most_pods(terms, fetched.fleet_policy)):
            yield Blocker(
                Reason.TOO_MANY_PODS,
                f"The device has {counted(len(self.device_pods), 'Pod')}, and maxPods is {most}.",
                "raise drain.maxPods, or move some Pods first."
                if most < campaigns.most_pods(DrainTerms(), fetched.fleet_policy)
                else "move some Pods first.",
            )
        self.notes += self._try("replacement", self._of_movable)
        if evictable := [each for each in self.movable if each in evictable]:
            self.notes += self._try("replacement", partial(self._of_the_search, evictable))

    def _of_movable(self) -> Iterator[Note]:
        fleet, movable = self._fleet, self.movable
        yield from waits.of_finalizers(movable)
        yield from waits.of_timeout(movable, fleet.plan_for([]).timeout_seconds)
        yield from (note for _, note in fleet.replacements.past_a_quota(movable))
        for replacement in dict.fromkeys(map(fleet.replacements.of, movable)):
            yield from replacement.notes
            for entry in replacement.unchecked:
                self._unchecked.setdefault(entry, False)
        yield from waits.of_owners(movable, fleet.census, self._could_start)

    def _could_start(self, pending: Pod) -> bool:
        pod, view = running_candidate(pending), self._fleet.view()
        excluded = scheduler.exclusions(pod, view)
        if pod.spec.depends_on_neighbours or pod.spec.scheduling_gates:
            excluded = [each for each in excluded if not each.is_resolvable]
        return bool(scheduler.remaining(view, excluded)) or any(freed_nodes(pod, view, excluded))

    def _of_the_search(self, device_pods: list[DevicePod]) -> Iterator[Note]:
        fleet = self._fleet
        plan = fleet.plan_for([fleet.target_of(self.device, device_pods)])
        search = fleet.search(plan, self._steps)
        if found := search.failure(plan.targets):
            yield search.note_on(found, plan.targets)
        else:
            fleet.require_no_doubt(plan, self._steps)

    def _of_replacement(self, device_pod: DevicePod) -> Iterator[Blocker]:
        return eligibility.of_replacement(device_pod, self._fleet.view())

    def _of_pdbs(self, device_pod: DevicePod) -> Iterator[Blocker]:
        fleet, namespace = self._fleet, device_pod.pod.namespace
        invalid = fleet.invalid_pdbs.get(namespace, [])
        return eligibility.of_pdbs(device_pod, invalid, fleet.pdb_steps[namespace])

    def _of_reloads(self) -> Iterator[Note]:
        lookups = Lookups(self._fleet.snapshot, self.device.namespace)
        for hold in islice(holds_on(self.device.node, lookups, self._fleet.now), _MOST_RELOADS):
            yield Note(
                NoteKind.RELOAD, f"{hold}, so fenced-device holds Pods back from this device."
            )

    def _of_itself(self) -> list[Blocker]:
        snapshot = self._fleet.snapshot
        snapshot.require_whole_object(ResourceKind.DEVICES, self.device.key)
        snapshot.require_whole_object(ResourceKind.NODES, ("", self.device.node))
        return []

    def _of_apps(self) -> Iterator[Blocker]:
        reading = self._fleet.fetched.reading_of(self.device)
        if reading.not_read:
            reason = (
                f"Kubernetes alone decides, blind to orphan and foreign apps: {reading.not_read}"
            )
            self._unchecked[Unchecked(DEVICE_CHECK, reason)] = False
        elif reading.failure:
            self._unchecked[Unchecked(DEVICE_CHECK, reading.failure)] = True
        if reading.iox_enabled is False:
            self.notes.append(Note(NoteKind.IOX_OFF, "IOx is off on the device."))
        yield from self._of_nameless(reading)
        # Without the Pods, every app of CVK's would look like an orphan.
        knows_pods = ResourceKind.PODS not in self._fleet.snapshot.missing
        for each in sort_apps(reading, self._pods):
            if knows_pods or each.ownership is not Ownership.ORPHAN:
                yield from self._of_app(each)

    def _of_nameless(self, reading: Reading) -> Iterator[Blocker]:
        message = "The device's configuration has an app with no name"
        if reading.nameless_entries and self._fleet.drain is not None:
            fix = "remove that entry from its app-hosting configuration."
            yield Blocker(Reason.INCONSISTENT_APP, f"{message}.", fix)
        elif reading.nameless_entries:
            self.notes.append(Note(NoteKind.IGNORED_APP, f"{message}, which BlockIfRunning skips."))

    def _of_app(self, each: SortedApp) -> Iterator[Blocker]:
        app = f"App {each.title}"
        if each.ownership is Ownership.ORPHAN:
            fix = f"restart the device's CVK worker, which removes orphans, or {_REMOVE_APP}"
            yield Blocker(Reason.ORPHAN_APP, f"{app} has no Pod on this Node.", fix)
        elif each.ownership is Ownership.INCONSISTENT:
            yield Blocker(Reason.INCONSISTENT_APP, f"{app} {each.app.contradiction}.", _REMOVE_APP)
        elif each.ownership is Ownership.FOREIGN and self._fleet.drain is not None:
            message = f"{app} is not CVK's, and a drain needs a device with no other app."
            yield Blocker(Reason.FOREIGN_APP, message, _REMOVE_APP)
        elif each.ownership is Ownership.FOREIGN:
            message = f"{app} is not CVK's. BlockIfRunning ignores it, and the reload will stop it."
            self.notes.append(Note(NoteKind.IGNORED_APP, message))
        elif each.pod is not None and not each.pod.is_active:
            yield DevicePod(each.pod, self._fleet.snapshot).blocker(
                Reason.FINISHED_POD_APP,
                "has finished, but its app is still on the device.",
                "delete the Pod.",
            )
