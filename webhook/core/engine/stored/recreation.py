"""What a stored workload would get if its creator sent it again today."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from webhook.core.cvk.label import label_is_ours
from webhook.core.engine.context import Cases, ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.stored.findings import misplaced_finding, reduced_finding
from webhook.core.forecast.eligibility import ADDED_LATER, DevicePod, drained_chain
from webhook.core.kube.kinds import JOB, KINDS
from webhook.core.model.cluster import Pod
from webhook.core.model.decision import IN_SCOPE, Decision, Exemption, RequestType, Scope
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked, Violation
from webhook.core.model.objects import Json
from webhook.core.model.obstacles import Reason
from webhook.core.model.request import Request
from webhook.core.model.text import quoted
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import ConfiguredRule
from webhook.core.rules import (
    drain_claim,
    guard_toleration,
    node_name,
    required_pod_affinity,
    scheduler_name,
)
from webhook.core.rules.base import PAST_A_LIMIT, FenceCase, WorkloadCase
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.filters import node_affinity
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.view import View
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot, as_workload
from webhook.core.snapshot.step_limit import StepLimit
from webhook.core.snapshot.stored import Stored

# A running Pod can differ from today's template in what these rules read.
_POD_RULES = tuple(
    each.RULE.id for each in (scheduler_name, node_name, guard_toleration, required_pod_affinity)
)
_NODE = "", "Node"
_MAKE_AGAIN = "delete the Pod, so that it is made again from the template."
_UNKNOWN_ORIGIN = "the Pod has no managedFields to show whether it named its Node"


def head_of(namespace: str, top: Workload) -> Request:
    """Where its owner is no built-in workload, what it made is all that we can see of that."""
    owner = None if top.kind.is_custom else top.meta.controller
    if owner is not None:
        return Request(group=owner.group, kind=owner.kind, namespace=namespace, name=owner.name)
    return Request(group=top.kind.group, kind=top.kind.name, namespace=namespace, name=top.name)


def top_of(namespace: str, workload: Workload, snapshot: Snapshot) -> Workload:
    while maker := snapshot.maker_of(namespace, workload):
        workload = maker
    return workload


def is_an_operators(workload: Workload) -> bool:
    """Kubernetes' own controllers and a Node's mirror Pods are exempt. An operator is not."""
    owner = workload.meta.controller
    return owner is not None and (owner.group, owner.kind) not in (*KINDS, _NODE)


def requests_for(namespace: str, top: Workload) -> tuple[Request, Request]:
    """The one that names a top-level object, and the one that exceptions and overrides match."""
    head, meta = head_of(namespace, top), top.meta
    if meta.controller and not is_an_operators(top):
        return head, head
    owners = msgspec.to_builtins(list(meta.owner_references))
    return head, Request(
        group=top.kind.group,
        kind=top.kind.name,
        namespace=namespace,
        name=meta.name,
        field_managers=top.field_managers,
        object={"metadata": {"generateName": meta.generate_name, "ownerReferences": owners}},
    )


def by_the_rules(
    context: ReviewContext,
    stored: Stored,
    workload: Workload,
    pods: list[Pod],
    devices: set[str],
    placement: PlacementCase | None,
    only: Container[str] | None = None,
    more: Callable[[ConfiguredRule, list[Violation]], None] | None = None,
) -> Decision:
    """`devices` are those that its Pods are on. The last two are as for `apply_rules`."""
    scope = _scope_of(context, workload, is_on_a_device=bool(devices))
    is_judged = scope in IN_SCOPE
    if stored.reduced is not None:
        rules = context.rules.about(*context.cases_of(workload)) if is_judged else {}
        unchecked = tuple(Unchecked(rule, PAST_A_LIMIT) for rule in rules)
        finding = reduced_finding(stored.reduced, context.policy, is_judged=is_judged)
        return Decision(scope, (finding,), unchecked=unchecked)
    if scope is Exemption.EXCLUDED_NAMESPACE and placement is None:
        return Decision(scope)
    patch: tuple[Json, ...] = ()
    adds_label = False
    if planned := context.plan_label(workload, None, context.scope_of(workload)):
        patch = planned.patch_for(replace(workload, raw=_outline(workload)))
        adds_label, workload = planned.adds_label_to(workload), planned.applied_to(workload)
    if is_judged:
        cases = context.cases_of(workload, gains_label=adds_label)
    else:
        cases = context.cases_out_of_scope(workload)
    # The fence is about a moment that has passed.
    cases.pop(FenceCase, None)
    if placement is not None:
        cases[PlacementCase] = placement
    elif stored.node or (workload.kind is JOB and not pods):
        # It has its Node, or it has finished or is suspended.
        cases.pop(PlacementCase, None)
    if pods and not workload.is_pod:
        more = partial(_add_what_only_pods_have, context, pods, devices)
    is_ours = label_is_ours(workload, None)
    decision = apply_rules(context, scope, cases, label_is_ours=is_ours, only=only, more=more)
    misplaced = map(misplaced_finding, _misplaced(context.snapshot, pods))
    return replace(
        decision,
        patch=patch,
        adds_label=adds_label,
        findings=(*decision.findings, *misplaced),
        unchecked=(*decision.unchecked, *_doubt_about_its_node(context, stored)),
    )


def _scope_of(context: ReviewContext, workload: Workload, *, is_on_a_device: bool) -> Scope:
    if not context.policy.covers_namespace(context.request.namespace):
        return Exemption.EXCLUDED_NAMESPACE
    scope, owner = context.scope_of(workload), workload.meta.controller
    if is_on_a_device:
        return scope if scope in IN_SCOPE else RequestType.TARGETS_DEVICE
    if workload.is_pod and owner and (owner.group, owner.kind) == _NODE:
        return Exemption.MIRROR_POD
    return scope


def _doubt_about_its_node(context: ReviewContext, stored: Stored) -> list[Unchecked]:
    """Only `managedFields` tell a Pod that named its Node from one that was scheduled there."""
    pod = stored.record
    if not (isinstance(pod, Pod) and pod.node and pod.shape.origin):
        return []
    if pod.shape.origin.field_manager or pod.shape.origin.had_node_name:
        return []
    pinned = replace(as_workload(pod), bound=False)
    scope = _scope_of(context, pinned, is_on_a_device=False)
    if scope not in IN_SCOPE:
        return []
    cases: Cases = {WorkloadCase: context.workload_case(pinned)}
    findings = apply_rules(context, scope, cases, only=(node_name.RULE.id,)).findings
    return [Unchecked(each.rule, _UNKNOWN_ORIGIN) for each in findings if not each.exception]


def _add_what_only_pods_have(
    context: ReviewContext,
    pods: list[Pod],
    devices: set[str],
    configured: ConfiguredRule,
    found: list[Violation],
) -> None:
    # On a device, `blocks-upgrade` names a volume.
    is_about_volumes = configured.rule is drain_claim.RULE and not devices
    if configured.rule.id not in _POD_RULES and not is_about_volumes:
        return
    known = {value for each in found for value in each.values}
    # One of each shape will do, and one on a device if there is one.
    by_device_last = sorted(pods, key=lambda pod: pod.node in devices)
    for pod in {(id(pod.shape.spec), pod.shape.origin): pod for pod in by_device_last}.values():
        running = as_workload(replace(pod, node="") if is_about_volumes else pod)
        if context.scope_of(running) not in IN_SCOPE:
            continue
        if pod.shape.origin and pod.shape.origin.had_node_name:
            running = replace(running, bound=False)
        case = context.workload_case(running)
        # An unknown RuntimeClass is reported for the template already.
        with suppress(MissingStateError):
            for violation in configured.rule.check(case, configured.settings):
                if violation.values <= known or (
                    is_about_volumes and violation.reason != Reason.VOLUME
                ):
                    continue
                known |= violation.values
                problem = f"of Pod {quoted(pod.name)} {violation.problem}"
                fix = _fix_for_a_pod(context, pod, configured, violation)
                found.append(replace(violation, problem=problem, fix=fix))


def _fix_for_a_pod(
    context: ReviewContext, pod: Pod, configured: ConfiguredRule, violation: Violation
) -> str:
    chain = drained_chain(DevicePod(pod, context.snapshot))
    # A Deployment never changes a ReplicaSet's template, so that is what the Pod was made of.
    if len(chain) < 3:
        return f"{_MAKE_AGAIN} If that brings it back, {ADDED_LATER}"
    template = replace(chain[1], meta=chain[2].meta, kind=chain[2].kind)
    earlier = configured.rule.check(context.workload_case(template), configured.settings)
    return _MAKE_AGAIN if any(each.values & violation.values for each in earlier) else ADDED_LATER


def _outline(workload: Workload) -> Json:
    """As much of the object as a patch is built against."""
    template = {"metadata": {"labels": workload.labels}}
    return {"metadata": {"annotations": workload.meta.annotations}, "spec": {"template": template}}


def _misplaced(snapshot: Snapshot, pods: list[Pod]) -> Iterator[Pod]:
    if not pods or snapshot.missing.keys() & NODES_AND_PODS:
        return
    view = View(snapshot, StepLimit())
    specs = {id(pod.shape.spec): pod for pod in pods}
    matching = {
        key: node_affinity.matching(running_candidate(pod), view) for key, pod in specs.items()
    }
    for pod in pods:
        if view.table.bit(pod.node) & ~matching[id(pod.shape.spec)]:
            yield pod
