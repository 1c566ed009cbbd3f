"""What stands against a stored workload now. Its owner asks with a dry run that changes nothing."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from webhook.core.cvk.label import label_is_ours
from webhook.core.engine.cases import cases_of
from webhook.core.engine.context import ReviewContext
from webhook.core.forecast import eligibility
from webhook.core.forecast.eligibility import DevicePod
from webhook.core.forecast.replacements import Replacements
from webhook.core.forecast.standing import as_finding, drain_terms
from webhook.core.forecast.workloads import BlockingWorkload, Cause, in_order
from webhook.core.kube import limits
from webhook.core.kube.field_managers import manager_of
from webhook.core.model.cluster import Pod
from webhook.core.model.decision import IN_SCOPE, Decision, RequestType
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import (
    BLOCKS_UPGRADE,
    EVERY_RULE,
    Action,
    Finding,
    Lowering,
    Unchecked,
)
from webhook.core.model.obstacles import Blocker, Outcome
from webhook.core.model.readings import NOTHING_FETCHED
from webhook.core.model.workload import Workload
from webhook.core.rules.base import PAST_A_LIMIT, WorkloadCase
from webhook.core.scheduling.devices import is_device
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.view import View
from webhook.core.snapshot.state import NODES_AND_PODS
from webhook.core.snapshot.step_limit import StepLimit

_STEPS = 60_000
_MOST_PODS = 200


def review(context: ReviewContext, workload: Workload) -> Decision:
    request, scope = context.request, context.scope_of(workload)
    if scope not in IN_SCOPE and not request.asks_to_explain:
        return Decision(scope)
    if request.excesses or limits.of_workload(workload):
        return Decision(RequestType.CURRENT, unchecked=(Unchecked(EVERY_RULE, PAST_A_LIMIT),))
    cases = cases_of(context, workload)
    if scope not in IN_SCOPE:
        # No rule applies, and its owner still wants to know why it is Pending.
        cases = {kind: case for kind, case in cases.items() if kind is PlacementCase}
    elif workload.bound and manager_of(request.object, "nodeName"):
        cases[WorkloadCase] = context.workload_case(replace(workload, bound=False))
    decision = context.judge(
        RequestType.CURRENT, cases, label_is_ours=label_is_ours(workload, None)
    )

    causes: dict[tuple[str, str], Cause] = {}
    devices: dict[str, None] = {}
    try:
        for node, cause in _on_devices(context, workload):
            causes.setdefault((cause.reason, cause.fix), cause)
            devices[node] = None
    except MissingStateError as error:
        unchecked = (*decision.unchecked, Unchecked(BLOCKS_UPGRADE, str(error)))
        decision = replace(decision, unchecked=unchecked)
    decision = replace(decision, findings=tuple(map(_as_advice, decision.findings)))
    if not causes:
        return decision
    blocking = BlockingWorkload(
        "", request.namespace, Outcome.BLOCKED, in_order(causes.values()), sorted(devices)
    )
    finding = as_finding(blocking)
    if not context.policy.mode_cap.exceeds(Action.AUDIT):
        finding = replace(finding, action=Action.AUDIT)
    return replace(decision, findings=(finding, *decision.findings))


def _as_advice(finding: Finding) -> Finding:
    """Lowered last, so that the caller can tell what a create would get."""
    if finding.action is not Action.DENY:
        return finding
    return replace(
        finding, action=Action.WARN, lowered_from=Action.DENY, lowered_by=(Lowering.ADVICE.value,)
    )


def _on_devices(context: ReviewContext, workload: Workload) -> Iterator[tuple[str, Cause]]:
    """Each of its Pods by itself. How several share the room is for the background forecast."""
    snapshot, namespace = context.snapshot, context.request.namespace
    snapshot.require(*NODES_AND_PODS)
    own_node = workload.pod.node_name if workload.is_pod else None
    name = workload.name if workload.is_pod else f"{workload.name}-*"
    pods = (
        Pod(namespace, name, node, "Running", False, group.shape)
        for group in snapshot.groups_of(namespace, workload)
        for node in ([own_node] if own_node else group.nodes)
        if not group.is_terminating
        and node in snapshot.nodes
        and is_device(snapshot.nodes[node], context.policy.devices)
    )
    steps, replacements = StepLimit(_STEPS, None), Replacements(snapshot, NOTHING_FETCHED)
    for pod in islice(pods, _MOST_PODS):
        device_pod = DevicePod(pod, snapshot)
        steps.spend(100 + len(pod.shape.spec.tolerations) + len(pod.shape.spec.volumes))
        found = list(_blockers(device_pod, steps))
        yield from ((pod.node, Cause(e.reason, Outcome.BLOCKED, e.message, e.fix)) for e in found)
        for note in replacements.of(device_pod).notes if not found else ():
            yield pod.node, Cause(note.kind, note.outcome, note.message, note.fix or "")
    if next(pods, None):
        raise MissingStateError(f"only {_MOST_PODS} of its Pods were looked at")


def _blockers(device_pod: DevicePod, steps: StepLimit) -> Iterator[Blocker]:
    snapshot = device_pod.snapshot
    terms = drain_terms(snapshot.fleet_policy)
    if terms is None:
        yield eligibility.is_running(device_pod)
        return
    yield from eligibility.of_namespace(device_pod, terms, snapshot.fleet_policy)
    yield from eligibility.of_specs(device_pod)
    yield from eligibility.of_owners(device_pod)
    yield from eligibility.of_replacement(device_pod, View(snapshot, steps))
    yield from eligibility.of_pdbs(device_pod, [], steps)
