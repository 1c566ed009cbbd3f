"""Everything that would stop the upgrade of a device, by CVK's contract."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Literal, TypeVar

from webhook.core.cvk import campaign, drain_simulation, eligibility
from webhook.core.cvk.apps import Ownership, SortedApp, sort_apps
from webhook.core.cvk.blocker import Blocker, Reason
from webhook.core.cvk.drain_simulation import Note
from webhook.core.cvk.eligibility import DevicePod
from webhook.core.cvk.readiness import closed_gates
from webhook.core.cvk.reloads import holds_on
from webhook.core.kube.selectors import is_valid
from webhook.core.model.cluster import Pdb, Pod
from webhook.core.model.cvk import Device, DrainTerms
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.readings import Fetched, Reading
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.scheduling.view import View
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.step_limit import StepLimit
from webhook.core.util.lazy import lazy
from webhook.core.util.text import counted

T = TypeVar("T")
# What is unchecked when the device was not read.
DEVICE_CHECK = "device"
_MOST_RELOADS = 10
_REMOVE_APP = "remove it on the device: app-hosting stop, deactivate and uninstall."


class Forecast(Record, frozen=True):
    name: str
    namespace: str
    node: str
    verdict: Literal["clear", "blocked", "unknown"]
    # Under `Drain`: clear, and every replacement would start.
    drainable: bool | None
    blockers: list[Blocker]
    notes: list[Note]
    unchecked: list[Unchecked]

    @property
    def is_gated(self) -> bool:
        return any(note.kind in ("gate", "reload") for note in self.notes)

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
        self._step_limit = StepLimit(steps, "forecast")
        # Each namespace has its own, so that its PDBs cost the others nothing.
        self.pdb_steps: dict[str, StepLimit] = defaultdict(lambda: StepLimit(steps, "forecast"))

    def forecasts(self, devices: list[Device], common: Iterable[Blocker] = ()) -> list[Forecast]:
        shared = [*common]
        if self.drain is not None:
            shared += campaign.of_terms(self.drain, self.fetched.fleet_policy)
        pods = self.snapshot.pods_on(device.node for device in devices)
        return [_Device(self, each, pods[each.node]).forecast(shared) for each in devices]

    def view(self) -> View:
        return View(self.snapshot, self._step_limit)

    @lazy
    def ready_pods(self) -> Counter[tuple[str, str, str]]:
        """By the namespace, kind and name of their owner."""
        return Counter(
            (pod.namespace, owner.kind, owner.name)
            for pod in self.snapshot.records[ResourceKind.PODS].values()
            if pod.is_ready and not pod.is_terminating and (owner := pod.shape.owner)
        )

    @lazy
    def invalid_pdbs(self) -> dict[str, list[Pdb]]:
        by_namespace = defaultdict(list)
        for (namespace, _), pdb in self.snapshot.records[ResourceKind.PDBS].items():
            if pdb.selector is not None and not is_valid(pdb.selector):
                by_namespace[namespace].append(pdb)
        return by_namespace


class _Device:
    def __init__(self, fleet: Forecaster, device: Device, pods: list[Pod]) -> None:
        self._fleet = fleet
        self._device = device
        self._pods = pods
        self._device_pods = [DevicePod(pod, fleet.snapshot) for pod in pods if pod.is_active]
        self._notes: list[Note] = []
        # Each with whether it leaves the verdict open.
        self._unchecked: dict[Unchecked, bool] = {}

    def forecast(self, shared: list[Blocker]) -> Forecast:
        device, snapshot, drain = self._device, self._fleet.snapshot, self._fleet.drain
        self._try("cache", self._of_itself)
        blockers = [*shared, *self._try("pods", self._of_pods), *self._of_apps()]
        for device_pod in self._device_pods:
            self._notes += drain_simulation.fenced_replacements(device_pod)
        if ResourceKind.NODES not in snapshot.missing:
            node, policy = snapshot.nodes.get(device.node), self._fleet.fetched.fleet_policy
            self._notes += [
                Note("gate", f"A campaign would not take up this device now: {why}.")
                for why in closed_gates(device, node, policy)
            ]
        self._notes += self._try("reloads", self._of_reloads, opens_verdict=False)
        fetched = self._fleet.fetched
        if drain is None and fetched.fleet_policy_failed:
            reason = f"the managed fleet is unknown: {fetched.no_fleet_policy}"
            self._unchecked[Unchecked("fleet-policy", reason)] = False
        is_open = any(self._unchecked.values())
        would_stall = any(
            note.kind in (drain_simulation.NO_ROOM, drain_simulation.OWNER_SHORT)
            for note in self._notes
        )
        return Forecast(
            name=device.name,
            namespace=device.namespace,
            node=device.node,
            verdict="blocked" if blockers else "unknown" if is_open else "clear",
            drainable=None if drain is None else not (blockers or is_open or would_stall),
            blockers=blockers,
            notes=self._notes,
            unchecked=list(self._unchecked),
        )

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
        for device_pod in self._device_pods:
            yield device_pod.blocker(
                Reason.POD_RUNNING,
                "is on the device, and BlockIfRunning waits for every Pod to go.",
                "use the Drain policy, or change its placement so that it leaves this Node.",
            )

    def _of_drain(self, terms: DrainTerms) -> Iterator[Blocker]:
        fleet, fetched = self._fleet, self._fleet.fetched
        if fetched.fleet_policy is None:
            reason = (
                f"the administrator's allowlist and caps are unknown: {fetched.no_fleet_policy}"
            )
            self._unchecked[Unchecked("fleet-policy", reason)] = fetched.fleet_policy_failed
        namespaces = campaign.allowed_namespaces(terms, fetched.fleet_policy)
        evictable = []
        for device_pod in self._device_pods:
            found = []
            if namespaces is not None and device_pod.pod.namespace not in namespaces:
                fix = "add it to drain.namespaces and the administrator's allowedNamespaces."
                problem = "is in a namespace that the campaign may not drain."
                found.append(device_pod.blocker(Reason.NAMESPACE_NOT_ALLOWED, problem, fix))
            found += self._try("pods", partial(eligibility.of_specs, device_pod))
            found += self._try("owners", partial(eligibility.of_owners, device_pod))
            found += self._try("replacement", partial(self._of_replacement, device_pod))
            found += self._try("budgets", partial(self._of_pdbs, device_pod))
            yield from found
            if not found:
                evictable.append(device_pod)
        if len(self._device_pods) > (most := campaign.most_pods(terms, fetched.fleet_policy)):
            yield Blocker(
                Reason.TOO_MANY_PODS,
                f"The device has {counted(len(self._device_pods), 'Pod')}, and maxPods is {most}.",
                "raise drain.maxPods, or move some Pods first.",
            )
        if evictable:
            self._notes += drain_simulation.short_owners(evictable, fleet.ready_pods)
            node = self._device.node
            self._notes += self._try(
                "replacement", lambda: drain_simulation.stalls(evictable, node, fleet.view())
            )

    def _of_replacement(self, device_pod: DevicePod) -> Iterator[Blocker]:
        return eligibility.of_replacement(device_pod, self._fleet.view())

    def _of_pdbs(self, device_pod: DevicePod) -> Iterator[Blocker]:
        fleet, namespace = self._fleet, device_pod.pod.namespace
        invalid = fleet.invalid_pdbs.get(namespace, [])
        return eligibility.of_pdbs(device_pod, invalid, fleet.pdb_steps[namespace])

    def _of_reloads(self) -> Iterator[Note]:
        lookups = Lookups(self._fleet.snapshot, self._device.namespace)
        for hold in islice(holds_on(self._device.node, lookups, self._fleet.now), _MOST_RELOADS):
            yield Note("reload", f"{hold}, so fenced-device holds Pods back from this device.")

    def _of_itself(self) -> list[Blocker]:
        snapshot = self._fleet.snapshot
        snapshot.require_whole_object(ResourceKind.DEVICES, self._device.key)
        snapshot.require_whole_object(ResourceKind.NODES, ("", self._device.node))
        return []

    def _of_apps(self) -> Iterator[Blocker]:
        reading = self._fleet.fetched.reading_of(self._device)
        if reading.not_read:
            reason = (
                f"Kubernetes alone decides, blind to orphan and foreign apps: {reading.not_read}"
            )
            self._unchecked[Unchecked(DEVICE_CHECK, reason)] = False
        elif reading.failure:
            self._unchecked[Unchecked(DEVICE_CHECK, reading.failure)] = True
        if reading.iox_enabled is False:
            self._notes.append(Note("iox-off", "IOx is off on the device."))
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
            self._notes.append(Note("ignored-app", f"{message}, which BlockIfRunning skips."))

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
            self._notes.append(Note("ignored-app", message))
        elif each.pod is not None and not each.pod.is_active:
            yield DevicePod(each.pod, self._fleet.snapshot).blocker(
                Reason.FINISHED_POD_APP,
                "has finished, but its app is still on the device.",
                "delete the Pod.",
            )
