"""Judging what already runs: each top-level workload as if it were created now, and its Pods."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice

from msgspec.structs import replace

from webhook.core.cvk.label import label_is_ours
from webhook.core.engine.cases import cases_of
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.stored.owners import OwnerGroup, OwnerGroups
from webhook.core.engine.stored.recreation import (
    as_sent,
    is_an_operators,
    judged_anew,
    request_for,
    with_its_object,
)
from webhook.core.engine.stored.scan_findings import (
    description_finding,
    exception_decision,
    manager_finding,
    manager_notices,
    misplaced_finding,
    reduced_finding,
)
from webhook.core.engine.unjudged import failed
from webhook.core.kube.kinds import JOB
from webhook.core.model.cluster import Pod, Reduced
from webhook.core.model.decision import IN_SCOPE, Decision, Exemption, RequestType
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked, Violation
from webhook.core.model.objects import Json
from webhook.core.model.request import Request
from webhook.core.model.text import quoted
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import ConfiguredRule, Policy
from webhook.core.policy.manager import MANAGER_ACCOUNT
from webhook.core.rules import guard_toleration, node_name, required_pod_affinity, scheduler_name
from webhook.core.rules.base import PAST_A_LIMIT
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.devices import contradictions, is_device
from webhook.core.scheduling.filters import node_affinity
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.view import View
from webhook.core.snapshot.custom_objects import CustomObjects
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot, as_workload
from webhook.core.snapshot.step_limit import StepLimit

# A running Pod can differ from today's template in what these rules read.
_POD_RULES = (scheduler_name.RULE.id, guard_toleration.RULE.id, required_pod_affinity.RULE.id)
# Of one operator's object, in one step. `preflight` judges every Pod.
_MOST_SPECS = 20


@dataclass(frozen=True)
class Scanned:
    request: Request
    decision: Decision
    pods_on_devices: tuple[Pod, ...] = ()
    # What speaks for the object of the request: itself, or what it has made.
    workload: Workload | None = None


def scan(
    policy: Policy,
    snapshot: Snapshot,
    now: datetime,
    namespace: str | None = None,
    custom: CustomObjects | None = None,
) -> Iterator[Scanned]:
    return filter(None, scan_in_steps(policy, snapshot, now, namespace, custom))


def scan_in_steps(
    policy: Policy,
    snapshot: Snapshot,
    now: datetime,
    namespace: str | None = None,
    custom: CustomObjects | None = None,
) -> Iterator[Scanned | None]:
    """In short steps, so that a server can answer reviews between them. Not each has a result."""
    used: set[str | None] = set()
    unchecked: set[str] = set()
    custom = custom or CustomObjects()
    is_complete = namespace is None and not (snapshot.missing or custom.unlisted)
    reduced = {
        key: each for key, each in snapshot.reduced.items() if namespace in (None, key[1][0])
    }
    groups = OwnerGroups()
    yield from groups.gather(snapshot, namespace)
    for in_namespace, workload in custom.workloads:
        if namespace in (None, in_namespace):
            groups.add_custom(in_namespace, workload)
    for (in_namespace, kind, name, api_group), group in groups.in_order():
        workload = group.workload
        head = Request(group=api_group, kind=kind, namespace=in_namespace, name=name)
        # Exceptions match what is really sent, which for an operator's object is not the head.
        is_sent = is_an_operators(workload) or not workload.meta.controller
        request = request_for(in_namespace, workload) if is_sent else head
        key = workload.kind.plural, (in_namespace, workload.name)
        context = ReviewContext(request, policy, snapshot, now)
        try:
            its_gaps = None if workload.kind.is_custom else reduced.pop(key, None)
            decision, on_devices = _scan_group(context, group, its_gaps)
        except Exception as error:
            # One workload must not cost the others their scan.
            decision, on_devices = failed(request, policy, error), ()
        result = Scanned(head, decision, on_devices, workload)
        used.update(finding.exception for finding in result.decision.findings)
        unchecked.update(entry.rule for entry in result.decision.unchecked)
        yield result
    unread = [each for each in custom.reduced if namespace in (None, each.namespace)]
    for each in (*(reduced[key] for key in sorted(reduced)), *unread):
        finding = reduced_finding(each, policy, is_judged=False)
        request = Request(kind=each.kind, namespace=each.namespace, name=each.name)
        yield Scanned(request, Decision(RequestType.POLICY, (finding,)))
    for in_namespace, notice in manager_notices(policy, snapshot).items():
        if namespace in (None, in_namespace):
            request = Request(kind="ServiceAccount", namespace=in_namespace, name=MANAGER_ACCOUNT)
            yield Scanned(request, Decision(RequestType.POLICY, (manager_finding(notice),)))
    for name, node in sorted(snapshot.current_nodes.items()):
        yield _scan_node(name, contradictions(node, policy.devices))
    for exception in policy.spec.exceptions:
        if stale := exception_decision(
            exception, now, exception.name in used, is_complete, unchecked
        ):
            yield Scanned(Request(kind="Exception", name=exception.name), stale)


def _scan_node(name: str, problems: list[str]) -> Scanned | None:
    if not problems:
        return None
    findings = tuple(description_finding(name, problem) for problem in problems)
    return Scanned(Request(kind="Node", name=name), Decision(RequestType.POLICY, findings))


def _scan_group(
    context: ReviewContext, group: OwnerGroup, reduced: Reduced | None
) -> tuple[Decision, tuple[Pod, ...]]:
    policy, nodes, workload = context.policy, context.snapshot.current_nodes, group.workload
    pods = sorted(group.pods, key=lambda pod: pod.name)
    on_devices = tuple(
        pod for pod in pods if pod.node in nodes and is_device(nodes[pod.node], policy.devices)
    )
    is_covered = policy.covers_namespace(context.request.namespace)
    if reduced is not None:
        scope = context.scope_of(workload) if is_covered else Exemption.EXCLUDED_NAMESPACE
        finding = reduced_finding(reduced, policy, is_judged=scope in IN_SCOPE)
        rules = context.rules.about(*cases_of(context, workload)) if scope in IN_SCOPE else {}
        unchecked = tuple(Unchecked(rule, PAST_A_LIMIT) for rule in rules)
        decision = Decision(scope, (finding,), unchecked=unchecked)
        return decision, on_devices
    if not is_covered:
        return Decision(Exemption.EXCLUDED_NAMESPACE), on_devices

    misplaced = tuple(map(misplaced_finding, _misplaced(context.snapshot, pods)))
    if workload.is_pod and (anew := _if_sent_again(context, workload, pods)):
        return replace(anew, findings=anew.findings + misplaced), on_devices

    workload = with_its_object(context.request.namespace, workload, context.snapshot)
    scope = context.scope_of(workload)
    patch: tuple[Json, ...] = ()
    adds_label = False
    if planned := context.plan_label(workload, None, scope):
        patch = planned.patch_for(replace(workload, raw=_outline(workload)))
        adds_label, workload = planned.adds_label_to(workload), planned.applied_to(workload)
    if on_devices and scope not in IN_SCOPE:
        scope = RequestType.TARGETS_DEVICE
    decision = Decision(scope)
    if scope in IN_SCOPE:
        cases = cases_of(context, workload, gains_label=adds_label)
        if workload.kind is JOB and not pods:
            # It has finished or is suspended, so it needs no Node.
            del cases[PlacementCase]
        is_ours, of_pods = label_is_ours(workload, None), partial(_add_of_pods, context, pods)
        decision = context.judge(scope, cases, label_is_ours=is_ours, more=of_pods)
    decision = replace(
        decision, patch=patch, adds_label=adds_label, findings=decision.findings + misplaced
    )
    return decision, on_devices


def _if_sent_again(context: ReviewContext, first: Workload, pods: list[Pod]) -> Decision | None:
    """A bound Pod hides whether it named its Node, and what its operator gets for the next one."""
    has_operator = is_an_operators(first)
    if first.meta.controller and not has_operator:
        return None
    grounds = context.policy, context.snapshot, context.now
    for pod in islice({id(each.shape.spec): each for each in pods}.values(), _MOST_SPECS):
        sent = as_sent(pod)
        if not (has_operator or sent.names_a_node):
            continue
        decision = judged_anew(pod.namespace, sent, *grounds)
        if any(
            each.would_refuse or each.exception or each.rule == node_name.RULE.id
            for each in decision.findings
        ):
            return decision
    return None


def _add_of_pods(
    context: ReviewContext, pods: list[Pod], configured: ConfiguredRule, found: list[Violation]
) -> None:
    """The violations that only the workload's running Pods have."""
    if configured.rule.id not in _POD_RULES:
        return
    known = {each.value for each in found}
    for pod in {id(pod.shape.spec): pod for pod in pods}.values():
        running = as_workload(pod)
        if context.scope_of(running) not in IN_SCOPE:
            continue
        # An unknown RuntimeClass is reported for the template already.
        with suppress(MissingStateError):
            for violation in configured.rule.check(
                context.workload_case(running), configured.settings
            ):
                if violation.value not in known:
                    known.add(violation.value)
                    problem = f"of Pod {quoted(pod.name)} {violation.problem}"
                    fix = "delete the Pod, so that it is made again from the template."
                    found.append(replace(violation, problem=problem, fix=fix))


def _outline(workload: Workload) -> Json:
    """As much of the object as a patch is built against."""
    template = {"metadata": {"labels": workload.labels}}
    return {"metadata": {"annotations": workload.meta.annotations}, "spec": {"template": template}}


def _misplaced(snapshot: Snapshot, pods: list[Pod]) -> Iterator[Pod]:
    if snapshot.missing.keys() & NODES_AND_PODS:
        return
    view = View(snapshot, StepLimit())
    specs = {id(pod.shape.spec): running_candidate(pod) for pod in pods}
    matching = {key: node_affinity.matching(each, view) for key, each in specs.items()}
    for pod in pods:
        if view.table.bit(pod.node) & ~matching[id(pod.shape.spec)]:
            yield pod
