"""The one answer for an object that exists.

It has two parts: what the object would get if its creator sent it again today, and what stands in
the way of draining its Pods. No caller is known, so nothing in the policy that names one applies.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from webhook.core.cvk import campaigns
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.stored.findings import blocking_findings
from webhook.core.engine.stored.recreation import by_the_rules, requests_for, top_of
from webhook.core.engine.unjudged import failed
from webhook.core.forecast.device import DeviceCheck, Forecaster
from webhook.core.forecast.eligibility import DevicePod
from webhook.core.forecast.fleet import device_behind
from webhook.core.model.cluster import Pod
from webhook.core.model.cvk import Device, DrainTerms
from webhook.core.model.decision import Decision
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import BLOCKS_UPGRADE, STALE_PLACEMENT, Unchecked
from webhook.core.model.objects import OwnerReference
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, worst
from webhook.core.model.readings import Fetched
from webhook.core.model.request import Request
from webhook.core.model.text import shown
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.scheduling.devices import is_device
from webhook.core.scheduling.placement_case import ADMISSION_STEPS
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot
from webhook.core.snapshot.stored import Stored

# For one device. It is the same for every caller, so that all get the same answer.
_DEVICE_STEPS = 60_000
# For one object, while other reviews wait. What is past these is unchecked.
_REVIEW_STEPS, _REVIEW_PODS = 150_000, 200


@dataclass(frozen=True)
class Judgement:
    # It names the top-level object, under which the answer is shown.
    request: Request
    decision: Decision
    # None for what is no workload.
    workload: Workload | None = None
    pods_on_devices: tuple[Pod, ...] = ()
    # By the name of the device. The finding `blocks-upgrade` sums them up.
    obstacles: dict[str, list[Obstacle]] = field(default_factory=dict)
    # Whose they are. Set when there are any.
    owner: OwnerReference | None = None
    # To the object that `request` names, for a workload.
    reference: OwnerReference | None = None


@dataclass(frozen=True, slots=True)
class Drain:
    """What a drain of one device would meet."""

    outcome: Outcome
    # Those that an owner can remove, by that owner.
    obstacles: dict[str, list[Obstacle]]
    # As `DeviceCheck.doubts`.
    doubts: dict[str | None, str]


class Judge:
    """It checks each device once, so it serves one question or one scan."""

    def __init__(
        self,
        policy: Policy,
        snapshot: Snapshot,
        now: datetime,
        *,
        holds_up_reviews: bool = False,
        checks_drains: bool = True,
    ) -> None:
        self.policy = policy
        self.snapshot = snapshot
        self.now = now
        self._holds_up_reviews = holds_up_reviews
        self._checks_drains = checks_drains
        # By the terms of a drain, or under None for `BlockIfRunning`.
        self._forecasters: dict[DrainTerms | None, Forecaster] = {}
        self._drains: dict[str, Drain] = {}
        self._steps_spent = 0

    def judge(self, stored: Stored, *, with_placement: bool = False) -> Judgement:
        """`with_placement` asks whether it fits even if it is out of scope, or has its Node."""
        namespace, workload = stored.namespace, stored.workload
        top = top_of(namespace, workload, self.snapshot)
        head, sent = requests_for(namespace, top)
        pods = self.snapshot.pods_of(namespace, workload)
        nodes = self.snapshot.current_nodes
        devices = {
            name
            for name in {pod.node for pod in pods}
            if name in nodes and is_device(nodes[name], self.policy.devices)
        }
        on_devices = tuple(pod for pod in pods if pod.node in devices)
        unchecked = []
        if self._holds_up_reviews and len(pods) > _REVIEW_PODS:
            pods = sorted(pods, key=lambda pod: pod.node not in devices)[:_REVIEW_PODS]
            rule = BLOCKS_UPGRADE if len(on_devices) > _REVIEW_PODS else STALE_PLACEMENT
            unchecked.append(Unchecked(rule, f"only {_REVIEW_PODS} of its Pods were looked at"))
        context = ReviewContext(sent, self.policy, self.snapshot, self.now)
        obstacles: dict[str, list[Obstacle]] = {}
        try:
            case = None
            if with_placement:
                steps = ADMISSION_STEPS if self._holds_up_reviews else math.inf
                case = context.placement_case(workload, steps)
            decision = by_the_rules(context, stored, workload, pods, devices, case)
            obstacles, doubts = self._obstacles_to(pods) if self._checks_drains else ({}, [])
            unchecked += [Unchecked(BLOCKS_UPGRADE, each) for each in dict.fromkeys(doubts)]
        except Exception as error:
            # One workload must not cost the others their answer.
            decision = failed(sent, self.policy, error)
        decision = replace(
            decision,
            findings=(*decision.findings, *blocking_findings(obstacles, self.policy)),
            unchecked=(*decision.unchecked, *unchecked),
        )
        owner = DevicePod(pods[0], self.snapshot).owner_reference if obstacles else None
        reference = _reference_to(stored, top)
        return Judgement(head, decision, workload, on_devices, obstacles, owner, reference)

    def drain_of(self, device: Device) -> Drain:
        if device.node not in self._drains:
            self._drains[device.node] = self._check(device)
        return self._drains[device.node]

    def _check(self, device: Device) -> Drain:
        """Under each campaign that awaits it, or else under all that CVK's administrator allows."""
        fleet = self.snapshot.fleet_policy
        doubts: dict[str | None, str] = {}
        wanted: list[DrainTerms | None] = []
        try:
            wanted += (each.drain for each in campaigns.awaiting(device, self.snapshot))
        except MissingStateError as error:
            doubts[None] = str(error)
        wanted = wanted or [DrainTerms() if fleet is None or fleet.workload_drain.enabled else None]
        try:
            checks = [self._check_under(terms, device) for terms in dict.fromkeys(wanted)]
        except MissingStateError as error:
            return Drain(Outcome.UNKNOWN, {}, {None: f"for {shown(device.name)}, {error}"})
        forecasts = [each.forecast() for each in checks]
        by_owner: dict[str, list[Obstacle]] = {}
        for each in dict.fromkeys(cause for forecast in forecasts for cause in forecast.causes):
            if each.owner and _is_the_owners_to_fix(each):
                by_owner.setdefault(each.owner, []).append(each)
        doubts |= {whose: why for check in checks for whose, why in check.doubts.items()}
        outcomes = [each.outcome for each in forecasts]
        return Drain(worst([*outcomes, Outcome.UNKNOWN] if doubts else outcomes), by_owner, doubts)

    def _check_under(self, terms: DrainTerms | None, device: Device) -> DeviceCheck:
        if terms not in self._forecasters:
            fetched = Fetched({}, self.snapshot.fleet_policy, self.snapshot.no_fleet_policy)
            self._forecasters[terms] = Forecaster(
                self.snapshot, fetched, terms, self.now, _DEVICE_STEPS
            )
        try:
            return self._forecasters[terms].check(device)
        finally:
            self._steps_spent += self._forecasters[terms].steps_spent

    def _obstacles_to(self, pods: list[Pod]) -> tuple[dict[str, list[Obstacle]], list[str]]:
        """By device, and why there may be more."""
        obstacles: dict[str, list[Obstacle]] = {}
        doubts: list[str] = []
        try:
            self.snapshot.require(*NODES_AND_PODS)
        except MissingStateError as error:
            return obstacles, [str(error)]
        own: set[str | None] = {None, *(shown(f"{pod.namespace}/{pod.name}") for pod in pods)}
        for node, pod in sorted({pod.node: pod for pod in pods if pod.node}.items()):
            if (device := device_behind(node, self.snapshot, self.policy.devices)) is None:
                continue
            if self._holds_up_reviews and self._steps_spent > _REVIEW_STEPS:
                doubts.append("it runs on too many devices for a dry run. Its Event has them all")
                break
            drain, owner = self.drain_of(device), DevicePod(pod, self.snapshot).owner
            if found := [each for each in drain.obstacles.get(owner, ()) if each.pod in own]:
                obstacles[device.name] = found
            doubts += [why for whose, why in drain.doubts.items() if whose in (owner, None)]
        return obstacles, doubts


def _is_the_owners_to_fix(obstacle: Obstacle) -> bool:
    """The others pass by themselves, or are a Node's fault."""
    if obstacle.reason is Reason.ROLLING_OUT:
        return obstacle.outcome is Outcome.STALLS
    return obstacle.reason not in (Reason.POD_TERMINATING, Reason.BAD_NODE)


def _reference_to(stored: Stored, top: Workload) -> OwnerReference:
    if top.meta.controller and not top.kind.is_custom:
        return top.meta.controller
    uid = stored.record.uid if top.is_pod and isinstance(stored.record, Pod) else top.meta.uid
    return OwnerReference(top.kind.api_version, top.kind.name, top.name, uid=uid)
