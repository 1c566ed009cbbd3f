"""Everything that would stop the upgrade of a device, by CVK's contract."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from itertools import islice

from webhook.core.cvk import campaigns
from webhook.core.cvk.apps import Ownership, SortedApp, sort_apps
from webhook.core.cvk.contract import UNINITIALIZED_TAINT
from webhook.core.cvk.readiness import closed_gates, why_no_campaign
from webhook.core.cvk.reloads import holds_on
from webhook.core.forecast import eligibility, moves, waits
from webhook.core.forecast.drain.search import Search
from webhook.core.forecast.drain.state import Occupant, Plan, Target
from webhook.core.forecast.eligibility import DevicePod
from webhook.core.forecast.progress import Progress
from webhook.core.forecast.replacements import Replacements
from webhook.core.forecast.result import DEVICE_CHECK, NO_DRAIN_SETTINGS, POLICY_CHECK, Forecast
from webhook.core.model.cluster import Pod, ResourceKind
from webhook.core.model.cvk import Device, DrainTerms
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, blocking, worst
from webhook.core.model.readings import Fetched
from webhook.core.model.text import counted
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.preemption import freed_nodes
from webhook.core.scheduling.view import View
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.node_table import NodeSet, union
from webhook.core.snapshot.pod_table import PodGroup
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.step_limit import StepLimit

_MOST_RELOADS = 10
# For one search. A large fleet shares the third among its devices, down to the first for each.
_FEWEST_STEPS, _MOST_STEPS, _FLEET_STEPS = 30_000, 1_500_000, 8_000_000
_NOT_BEGUN = Progress()
_REMOVE_APP = "remove it on the device: app-hosting stop, deactivate and uninstall."


class Forecaster:
    """`drain` is None for `BlockIfRunning`. `steps` bounds the placement work of all devices."""

    def __init__(
        self,
        snapshot: Snapshot,
        fetched: Fetched,
        drain: DrainTerms | None,
        now: datetime,
        steps: float = math.inf,
        progress: Progress = _NOT_BEGUN,
    ) -> None:
        self.progress = progress
        self.snapshot = snapshot
        self.fetched = fetched
        self.drain = drain
        self.now = now
        self.steps = steps
        self.replacements = Replacements(snapshot, fetched)
        self._reset_steps()

    def _reset_steps(self) -> None:
        self._limits: list[StepLimit] = []
        self._placement_steps = self._new_limit(self.steps)
        self._pdb_steps: dict[str, StepLimit] = {}

    def pdb_steps(self, namespace: str) -> StepLimit:
        """Each namespace has its own, so that its PDBs cost the others nothing."""
        if namespace not in self._pdb_steps:
            self._pdb_steps[namespace] = self._new_limit(self.steps)
        return self._pdb_steps[namespace]

    def _new_limit(self, steps: float) -> StepLimit:
        self._limits.append(StepLimit(steps, "forecast"))
        return self._limits[-1]

    @property
    def steps_spent(self) -> int:
        """Since the start of the last `check`."""
        return sum(each.spent + each.spent_on_others for each in self._limits)

    def forecasts(self, devices: list[Device]) -> list[Forecast]:
        return [each.forecast() for each in self.in_steps(devices, self._against_the_terms())]

    def _against_the_terms(self) -> list[Obstacle]:
        fleet = self.fetched.fleet_policy
        return list(campaigns.check_terms(self.drain, fleet)) if self.drain else []

    def in_steps(self, devices: list[Device], shared: list[Obstacle]) -> Iterator["DeviceCheck"]:
        """Each device by itself, with every other one as it is now."""
        share = min(_MOST_STEPS, max(_FEWEST_STEPS, _FLEET_STEPS // max(1, len(devices))))
        steps = min(share, self.steps / max(1, len(devices)))
        return (DeviceCheck(self, each, shared, steps) for each in devices)

    def check(self, device: Device) -> "DeviceCheck":
        """One device, with all the steps to itself. Raises MissingStateError for too many Pods."""
        self._reset_steps()
        self.replacements.forget_if_many()
        reading = self._new_limit(self.steps)
        for pod in self.snapshot.bound_pods[device.node]:
            if pod.is_active:
                reading.spend(100 + len(pod.shape.spec.tolerations) + len(pod.shape.spec.volumes))
        return DeviceCheck(self, device, self._against_the_terms(), self.steps / 4)

    def target_of(self, device: Device, device_pods: list[DevicePod]) -> Target:
        occupants = []
        for pod in self.progress.pending.get(device.node, ()):
            key, own = (pod.namespace, pod.name), PodGroup(pod.namespace, pod.shape)
            replacement = self.replacements.of(DevicePod(pod, self.snapshot))
            occupants.append(
                Occupant(key, running_candidate(pod), own, replacement, is_evicted=True)
            )
        for each in device_pods:
            pod = each.pod
            if group := self.snapshot.pod_table.group_of(pod):
                key, replacement = (pod.namespace, pod.name), self.replacements.of(each)
                occupants.append(Occupant(key, running_candidate(pod), group, replacement))
        is_out = device.node in self.progress.out
        return Target(device.name, device.node, tuple(occupants), is_out=is_out)

    def plan_for(self, targets: list[Target]) -> Plan:
        terms, fleet = self.drain or DrainTerms(), self.fetched.fleet_policy
        return Plan(
            targets=targets,
            max_pods=campaigns.most_pods(terms, fleet),
            timeout_seconds=campaigns.timeout_seconds(terms, fleet),
            dead_ends=self._dead_ends,
            pending=self._other_pending_pods,
        )

    def search(self, plan: Plan, steps: float) -> Search:
        return Search(plan, lambda: View(self.snapshot, self._new_limit(steps)))

    def require_no_doubt(self, plan: Plan, steps: float) -> None:
        """For a plan that is proved: it must also hold if the Nodes in doubt are full."""
        if self.snapshot.nodes_in_doubt:
            avoiding = Search(
                plan, lambda: View(self.snapshot, self._new_limit(steps)).avoiding_doubt()
            )
            if avoiding.failure(plan.targets):
                raise self.view().doubt()

    def view(self) -> View:
        return View(self.snapshot, self._placement_steps)

    @cached_property
    def _other_pending_pods(self) -> list[Pod]:
        moving = {id(pod) for pods in self.progress.pending.values() for pod in pods}
        return [pod for pod in self.snapshot.pending_pods if id(pod) not in moving]

    @cached_property
    def _dead_ends(self) -> NodeSet:
        table, lookups = self.snapshot.node_table, Lookups(self.snapshot, "")
        nodes = table.all & ~table.ready & ~union(map(table.bit, self.progress.out))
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


class DeviceCheck:
    def __init__(
        self, forecaster: Forecaster, device: Device, shared: list[Obstacle], steps: float
    ) -> None:
        self._forecaster = forecaster
        self._snapshot = snapshot = forecaster.snapshot
        self.device = device
        self._pods = snapshot.pods_on(device.node)
        self._steps = steps
        progress = forecaster.progress
        is_out, is_past = device.node in progress.out, device.node in progress.past_the_gate
        # The campaign has evicted those that are terminating.
        staying = (
            e for e in self._pods if e.is_active and not (is_past or (is_out and e.is_terminating))
        )
        self.device_pods = [DevicePod(pod, snapshot) for pod in staying]
        # What keeps the device itself from an upgrade, whatever runs on it.
        self.unready: list[Obstacle] = []
        # For a device that is out, what holds it up at this moment.
        self.now_in_the_way: list[Obstacle] = []
        # Those that nothing but a lack of room stands against.
        self.movable: list[DevicePod] = []
        self.obstacles = list(shared)
        self._unchecked: dict[Unchecked, None] = {}
        # Why the verdict is open, by the owner whose Pod is the cause, or under None.
        self.doubts: dict[str | None, str] = {}
        # Whether its Pods cannot be played. Without CVK's policy they can.
        self.lacks_state = False
        if is_past:
            return
        self._run("cache", self._require_whole)
        if device.node in progress.moving:
            self._run(
                "replacement", lambda: moves.awaited(device.node, progress, forecaster.view())
            )
        awaited = self.obstacles[len(shared) :]
        self._run("pods", self._check_pods)
        self._check_apps()
        if is_out:
            self.now_in_the_way = list(dict.fromkeys(awaited + blocking(self.obstacles)))
        else:
            self._check_readiness()

    def forecast(self, *, with_readiness: bool = True) -> Forecast:
        obstacles = [*self.obstacles, *(self.unready if with_readiness else ())]
        outcomes = [each.outcome for each in obstacles]
        outcome = worst([*outcomes, Outcome.UNKNOWN] if self.doubts else outcomes)
        is_blocked = outcome is Outcome.BLOCKED
        return Forecast(
            name=self.device.name,
            namespace=self.device.namespace,
            node=self.device.node,
            outcome=outcome,
            verdict="blocked" if is_blocked else "unknown" if self.doubts else "clear",
            drainable=None if self._forecaster.drain is None else outcome is Outcome.COMPLETES,
            obstacles=list(dict.fromkeys(obstacles)),
            unchecked=list(self._unchecked),
        )

    def leave_unchecked(
        self, check: str, reason: str, *, opens_verdict: bool, owner: str | None = None
    ) -> None:
        self._unchecked[Unchecked(check, reason)] = None
        if opens_verdict:
            self.doubts.setdefault(owner, reason)
            self.lacks_state |= check != POLICY_CHECK

    def _run(
        self, check: str, find: Callable[[], Iterable[Obstacle]], owner: str | None = None
    ) -> None:
        """What a check found before it ran out of state stands."""
        try:
            for each in find():
                self.obstacles.append(each)
        except MissingStateError as error:
            self.leave_unchecked(check, str(error), opens_verdict=True, owner=owner)

    def _remark(self, reason: Reason, message: str) -> None:
        self.obstacles.append(Obstacle(reason, message, outcome=Outcome.COMPLETES))

    def _require_whole(self) -> list[Obstacle]:
        self._snapshot.require_whole_object(ResourceKind.DEVICES, self.device.key)
        self._snapshot.require_whole_object(ResourceKind.NODES, ("", self.device.node))
        return []

    def _check_pods(self) -> Iterator[Obstacle]:
        self._snapshot.require(ResourceKind.PODS)
        terms, fetched = self._forecaster.drain, self._forecaster.fetched
        if terms is None:
            yield from map(eligibility.is_running, self.device_pods)
            return
        if fetched.fleet_policy is None:
            why = f"{NO_DRAIN_SETTINGS}: {fetched.no_fleet_policy}"
            self.leave_unchecked(POLICY_CHECK, why, opens_verdict=bool(self.device_pods))
        evictable = []
        for device_pod in self.device_pods:
            reasons = {each.reason for each in self._check_pod(device_pod, terms)}
            if len(device_pod.chain) > 1 and reasons <= {Reason.NO_REPLACEMENT}:
                self.movable.append(device_pod)
                if not reasons:
                    evictable.append(device_pod)
        most = campaigns.most_pods(terms, fetched.fleet_policy)
        if len(self.device_pods) > most:
            can_raise = most < campaigns.most_pods(DrainTerms(), fetched.fleet_policy)
            yield Obstacle(
                Reason.TOO_MANY_PODS,
                f"The device has {counted(len(self.device_pods), 'Pod')}, and maxPods is {most}.",
                f"{'raise drain.maxPods, or ' if can_raise else ''}move some Pods first.",
            )
        self._run("replacement", self._check_waits)
        # The campaign's own play says where the Pods of a drain that is under way can go.
        if evictable and not self._forecaster.progress.out:
            self._run("replacement", partial(self._search, evictable))

    def _check_pod(self, device_pod: DevicePod, terms: DrainTerms) -> list[Obstacle]:
        forecaster, start = self._forecaster, len(self.obstacles)
        fleet = forecaster.fetched.fleet_policy
        self.obstacles += eligibility.check_namespace(device_pod, terms, fleet)
        checks: dict[str, Callable[[], Iterable[Obstacle]]] = {
            "pods": lambda: eligibility.check_specs(device_pod),
            "owners": lambda: eligibility.check_owners(device_pod),
            "replacement": lambda: eligibility.check_replacement(device_pod, forecaster.view()),
            "budgets": lambda: eligibility.check_pdbs(
                device_pod,
                forecaster.pdb_steps(device_pod.pod.namespace),
                is_moving=forecaster.progress.is_moving(device_pod),
            ),
        }
        for name, find in checks.items():
            self._run(name, find, device_pod.owner)
        return self.obstacles[start:]

    def _check_waits(self) -> Iterator[Obstacle]:
        replacements, movable = self._forecaster.replacements, self.movable
        yield from waits.check_finalizers(movable)
        yield from waits.check_timeout(movable, self._forecaster.plan_for([]).timeout_seconds)
        yield from (obstacle for _, obstacle in replacements.past_a_quota(movable))
        for replacement in dict.fromkeys(map(replacements.of, movable)):
            yield from replacement.notes
            self._unchecked |= dict.fromkeys(replacement.unchecked)
        settled = [each for each in movable if not self._forecaster.progress.is_moving(each)]
        yield from waits.check_owners_are_ready(settled, self._could_start)

    def _could_start(self, pending: Pod) -> bool:
        pod, view = running_candidate(pending), self._forecaster.view()
        excluded = scheduler.exclusions(pod, view)
        if pod.spec.depends_on_neighbours or pod.spec.scheduling_gates:
            excluded = [each for each in excluded if not each.is_resolvable]
        return bool(scheduler.remaining(view, excluded)) or any(freed_nodes(pod, view, excluded))

    def _search(self, device_pods: list[DevicePod]) -> Iterator[Obstacle]:
        forecaster = self._forecaster
        plan = forecaster.plan_for([forecaster.target_of(self.device, device_pods)])
        search = forecaster.search(plan, self._steps)
        if found := search.failure(plan.targets):
            yield search.explained(found, plan.targets)
        else:
            forecaster.require_no_doubt(plan, self._steps)

    def _check_readiness(self) -> None:
        device, snapshot, fetched = self.device, self._snapshot, self._forecaster.fetched
        for device_pod in self.device_pods:
            self.obstacles += waits.fenced_replacements(device_pod)
        if ResourceKind.NODES not in snapshot.missing:
            for why in closed_gates(device, snapshot.nodes.get(device.node), fetched.fleet_policy):
                message, fix = f"The device is not ready for an upgrade: {why}.", "get it ready."
                self.unready.append(Obstacle(Reason.GATE, message, fix, Outcome.MAY_STALL))
        if why_not := why_no_campaign(device, fetched.fleet_policy):
            self._remark(
                Reason.NO_CAMPAIGN,
                f"No campaign can take this device, so upgrade it by hand: {why_not}.",
            )
        holds = holds_on(device.node, Lookups(snapshot, device.namespace), self._forecaster.now)
        try:
            for hold in islice(holds, _MOST_RELOADS):
                message = f"{hold}, so fenced-device holds Pods back from this device."
                fix = "let that finish, or cancel it."
                self.unready.append(Obstacle(Reason.RELOAD, message, fix, Outcome.MAY_STALL))
        except MissingStateError as error:
            self.leave_unchecked("reloads", str(error), opens_verdict=False)
        if self._forecaster.drain is None and fetched.fleet_policy_failed:
            why = f"the managed fleet is unknown: {fetched.no_fleet_policy}"
            self.leave_unchecked(POLICY_CHECK, why, opens_verdict=False)

    def _check_apps(self) -> None:
        reading = self._forecaster.fetched.reading_of(self.device)
        if reading.not_read:
            why = f"apps that Kubernetes does not know of cannot be seen: {reading.not_read}"
            self.leave_unchecked(DEVICE_CHECK, why, opens_verdict=False)
        elif reading.failure:
            self.leave_unchecked(DEVICE_CHECK, reading.failure, opens_verdict=True)
        if reading.iox_enabled is False:
            self._remark(Reason.IOX_OFF, "IOx is off on the device.")
        nameless = "The device's configuration has an app with no name"
        if reading.nameless_entries and self._forecaster.drain is not None:
            fix = "remove that entry from its app-hosting configuration."
            self.obstacles.append(Obstacle(Reason.INCONSISTENT_APP, f"{nameless}.", fix))
        elif reading.nameless_entries:
            self._remark(Reason.IGNORED_APP, f"{nameless}, which BlockIfRunning skips.")
        # Without the Pods, every app of CVK's would look like an orphan.
        knows_pods = ResourceKind.PODS not in self._snapshot.missing
        for each in sort_apps(reading, self._pods):
            if knows_pods or each.ownership is not Ownership.ORPHAN:
                self.obstacles += self._check_app(each)

    def _check_app(self, each: SortedApp) -> Iterator[Obstacle]:
        app = f"App {each.title}"
        if (
            self.device.node in self._forecaster.progress.moving
            and each.ownership is Ownership.ORPHAN
        ):
            # Its Pod may have gone a moment ago, and CVK waits for the app to follow.
            self._remark(Reason.REPLACING, f"The drain waits for app {each.title} to go.")
        elif each.ownership is Ownership.ORPHAN:
            fix = f"restart the device's CVK worker, which removes orphans, or {_REMOVE_APP}"
            yield Obstacle(Reason.ORPHAN_APP, f"{app} has no Pod on this Node.", fix)
        elif each.ownership is Ownership.INCONSISTENT:
            yield Obstacle(Reason.INCONSISTENT_APP, f"{app} {each.app.contradiction}.", _REMOVE_APP)
        elif each.ownership is Ownership.FOREIGN and self._forecaster.drain is not None:
            message = f"{app} is not CVK's, and a drain needs a device with no other app."
            yield Obstacle(Reason.FOREIGN_APP, message, _REMOVE_APP)
        elif each.ownership is Ownership.FOREIGN:
            message = f"{app} is not CVK's. BlockIfRunning ignores it, and the reload will stop it."
            yield Obstacle(Reason.IGNORED_APP, message, outcome=Outcome.COMPLETES)
        elif each.pod is not None and not each.pod.is_active:
            yield DevicePod(each.pod, self._snapshot).blocker(
                Reason.FINISHED_POD_APP,
                "has finished, but its app is still on the device.",
                "delete the Pod.",
            )
