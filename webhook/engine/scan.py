"""Judging what already runs: each top-level workload as if it were created now, and its Pods."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from webhook.drain.label import label_is_ours
from webhook.engine.hearing import Hearing
from webhook.engine.workloads import cases_of
from webhook.model.cluster import Pod
from webhook.model.decision import Decision, Scope
from webhook.model.errors import MissingStateError
from webhook.model.findings import Action, Finding, Unchecked, Violation
from webhook.model.objects import Json, OwnerReference
from webhook.model.request import Request
from webhook.model.snapshot import WORKLOAD_PARTS, Part, Snapshot, as_workload
from webhook.model.text import quoted
from webhook.model.workload import KINDS, Workload
from webhook.placement.candidate import running_candidate
from webhook.placement.devices import contradictions, is_device
from webhook.placement.filters import node_affinity
from webhook.placement.view import Allowance, View
from webhook.policy.compiled import ConfiguredRule, Policy
from webhook.policy.document import ExceptionSpec
from webhook.rules import guard_toleration, required_pod_affinity, scheduler_name
from webhook.rules.registry import RULES

# A running Pod can differ from today's template in what these rules read.
_POD_RULES = (scheduler_name.RULE.id, guard_toleration.RULE.id, required_pod_affinity.RULE.id)


@dataclass(frozen=True)
class Scanned:
    request: Request
    decision: Decision
    pods_on_devices: tuple[Pod, ...] = ()


@dataclass
class _Family:
    """A top-level object, the workload that speaks for it, and its active Pods."""

    workload: Workload
    pods: list[Pod] = field(default_factory=list)


def scan(
    policy: Policy, snapshot: Snapshot, now: datetime, namespace: str | None = None
) -> Iterator[Scanned]:
    used: set[str | None] = set()
    unchecked: set[str] = set()
    is_complete = namespace is None and not snapshot.missing
    for in_namespace, records in sorted(_by_namespace(snapshot).items()):
        if namespace not in (None, in_namespace):
            continue
        for (kind, name), family in sorted(_families(snapshot, in_namespace, records).items()):
            request = Request(kind=kind, namespace=in_namespace, name=name, object=_named(family))
            result = _scan_family(Hearing(request, policy, snapshot, now), family)
            used.update(finding.exception for finding in result.decision.findings)
            unchecked.update(entry.rule for entry in result.decision.unchecked)
            yield result
    for name, node in sorted(snapshot.current_nodes.items()):
        if problems := contradictions(node, policy.devices):
            findings = tuple(_description_finding(name, problem) for problem in problems)
            yield Scanned(Request(kind="Node", name=name), Decision(Scope.POLICY, findings))
    for exception in policy.spec.exceptions:
        if decision := _exception_decision(
            exception, now, exception.name in used, is_complete, unchecked
        ):
            yield Scanned(Request(kind="Exception", name=exception.name), decision)


def _by_namespace(snapshot: Snapshot) -> dict[str, list[Workload | Pod]]:
    """A copy, since a server's snapshot goes on changing between one result and the next."""
    found: dict[str, list[Workload | Pod]] = defaultdict(list)
    for part in WORKLOAD_PARTS:
        for (namespace, _), record in snapshot.records[part].items():
            found[namespace].append(record)
    return found


def _families(
    snapshot: Snapshot, namespace: str, records: list[Workload | Pod]
) -> dict[tuple[str, str], _Family]:
    families: dict[tuple[str, str], _Family] = {}

    def family_of(workload: Workload) -> _Family:
        while parent := _parent(snapshot, namespace, workload):
            workload = parent
        # Where the owner is no built-in kind, what it made is all that we can see of it.
        owner = workload.meta.controller
        key = (owner.kind, owner.name) if owner else (workload.kind.name, workload.name)
        family = families.setdefault(key, _Family(workload))
        if workload.replicas > family.workload.replicas:
            family.workload = workload
        return family

    by_owner: dict[OwnerReference | None, _Family] = {}
    for record in records:
        if not isinstance(record, Pod):
            family_of(record)
        elif record.is_active:
            owner = record.shape.owner
            if owner is None or owner not in by_owner:
                by_owner[owner] = family_of(as_workload(record))
            by_owner[owner].pods.append(record)
    return families


# Owner references can be made to form a circle, but these cannot.
_OWNERS = {
    "Pod": {kind for _, kind in KINDS} - {"Pod"},
    "ReplicaSet": {"Deployment"},
    "Job": {"CronJob"},
}


def _parent(snapshot: Snapshot, namespace: str, child: Workload) -> Workload | None:
    owner = child.meta.controller
    kind = KINDS.get((owner.group, owner.kind)) if owner else None
    if owner is None or kind is None or kind.name not in _OWNERS.get(child.kind.name, ()):
        return None
    return snapshot.records[Part(kind.resource)].get((namespace, owner.name))


def _named(family: _Family) -> Json:
    return {"metadata": {"generateName": family.workload.meta.generate_name}}


def _scan_family(hearing: Hearing, family: _Family) -> Scanned:
    policy, nodes, workload = hearing.policy, hearing.snapshot.current_nodes, family.workload
    pods = sorted(family.pods, key=lambda pod: pod.name)
    on_devices = tuple(
        pod for pod in pods if pod.node in nodes and is_device(nodes[pod.node], policy.devices)
    )
    if not policy.covers_namespace(hearing.request.namespace):
        return Scanned(hearing.request, Decision(Scope.EXCLUDED_NAMESPACE), on_devices)

    key = Part(workload.kind.resource), (hearing.request.namespace, workload.name)
    workload = replace(workload, raw=hearing.snapshot.whole_objects.get(key, {}))
    scope = hearing.scope_of(workload)
    patch: tuple[Json, ...] = ()
    if planned := hearing.plan_label(workload, None, scope):
        patch = planned.patch_for(replace(workload, raw=_outline(workload)))
        workload = planned.applied_to(workload)
    if on_devices and not scope.is_in:
        scope = Scope.TARGETS_DEVICE
    decision = Decision(scope)
    if scope.is_in:
        cases = cases_of(hearing, workload)
        if workload.kind.name == "Job" and not pods:
            # It has finished or is suspended, so it needs no Node.
            cases = replace(cases, placement=None)
        is_ours, of_pods = label_is_ours(workload, None), partial(_add_of_pods, hearing, pods)
        decision = hearing.judge(scope, cases, label_is_ours=is_ours, more=of_pods)
    strays = tuple(map(_stray_finding, _strays(hearing.snapshot, pods)))
    decision = replace(decision, patch=patch, findings=decision.findings + strays)
    return Scanned(hearing.request, decision, on_devices)


def _add_of_pods(
    hearing: Hearing, pods: list[Pod], configured: ConfiguredRule, found: list[Violation]
) -> None:
    """The violations that only the workload's running Pods have."""
    check = configured.rule.on_workload
    if check is None or configured.rule.id not in _POD_RULES:
        return
    for pod in {id(pod.shape.spec): pod for pod in pods}.values():
        running = as_workload(pod)
        if not hearing.scope_of(running).is_in:
            continue
        # An unknown RuntimeClass is told for the template already.
        with suppress(MissingStateError):
            for violation in check(hearing.workload_case(running), configured.settings):
                if all(violation.value != each.value for each in found):
                    problem = f"of Pod {quoted(pod.name)} {violation.problem}"
                    fix = "delete the Pod, so that it is made again from the template."
                    found.append(replace(violation, problem=problem, fix=fix))


def _outline(workload: Workload) -> Json:
    """As much of the object as a patch is built against."""
    template = {"metadata": {"labels": workload.labels}}
    return {"metadata": {"annotations": workload.meta.annotations}, "spec": {"template": template}}


def _strays(snapshot: Snapshot, pods: list[Pod]) -> Iterator[Pod]:
    if snapshot.missing.keys() & {Part.NODES, Part.PODS}:
        return
    view = View(snapshot, Allowance())
    for pod in pods:
        if view.table.bit(pod.node) & ~node_affinity.matching(running_candidate(pod), view):
            yield pod


def _stray_finding(pod: Pod) -> Finding:
    return _warning(
        "stale-placement",
        "spec.nodeName",
        f"Pod {quoted(pod.name)} runs on {quoted(pod.node)}, which does not meet its nodeSelector "
        "or required node affinity.",
        "restore the Node's labels, or delete the Pod so that it is scheduled again.",
    )


def _description_finding(name: str, problem: str) -> Finding:
    return _warning(
        "device-description",
        "",
        f"Device Node {quoted(name)} {problem}, so an off-device workload could land on it.",
        "change the CiscoDevice, or the policy's scope.deviceNodes.",
    )


def _exception_decision(
    exception: ExceptionSpec, now: datetime, is_used: bool, is_complete: bool, unchecked: set[str]
) -> Decision | None:
    named = f"Exception {quoted(exception.name)}"
    if exception.expires < now.astimezone(UTC).date():
        message = f"{named} expired on {exception.expires}."
        finding = _warning("exception-expired", "expires", message, "remove it, or renew it.")
        return Decision(Scope.POLICY, (finding,))
    if is_used:
        return None
    reason = None if is_complete else "this scan saw only part of the cluster"
    if (exception.match.users, exception.match.groups) != (UNSET, UNSET):
        reason = "a scan sees no callers"
    elif not unchecked.isdisjoint(exception.rules):
        reason = "one of its rules could not be checked everywhere"
    elif any(not RULES[rule].sees_workloads_only for rule in exception.rules if rule in RULES):
        reason = "a scan sees no writes of budgets, no Bindings and no device operations"
    if reason:
        return Decision(Scope.POLICY, unchecked=(Unchecked("exception-unused", reason),))
    message = f"{named} covers nothing that runs now."
    return Decision(Scope.POLICY, (_warning("exception-unused", "match", message, "remove it."),))


def _warning(rule: str, path: str, message: str, fix: str) -> Finding:
    return Finding(rule=rule, action=Action.WARN, path=path, message=message, fix=fix)
