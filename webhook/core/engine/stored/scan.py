"""Judging all that runs, with one result for each top-level object."""

from collections.abc import Iterator
from heapq import heapify, heappop

from msgspec.structs import replace

from webhook.core.engine.stored.findings import (
    blocking_findings,
    description_finding,
    exception_decision,
    manager_finding,
    manager_notices,
    reduced_finding,
)
from webhook.core.engine.stored.judge import Judge, Judgement
from webhook.core.engine.stored.recreation import head_of
from webhook.core.kube.kinds import WORKLOAD_RESOURCES
from webhook.core.model.cluster import Pod
from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.exceptions import POLICY_EXCEPTION
from webhook.core.model.findings import BLOCKS_UPGRADE, Finding
from webhook.core.model.obstacles import Obstacle
from webhook.core.model.request import Request
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.policy.manager import MANAGER_ACCOUNT
from webhook.core.policy.requests import granted_in
from webhook.core.scheduling.devices import contradictions
from webhook.core.snapshot.state import Key, Snapshot
from webhook.core.snapshot.stored import CustomObjects, Stored, stored_in

_RECORDS_PER_STEP = 500
# The namespace, kind, name and API group of a top-level object.
Head = tuple[str, str, str, str]


def scan(
    judge: Judge, namespace: str | None = None, custom: CustomObjects | None = None
) -> Iterator[Judgement]:
    return filter(None, scan_in_steps(judge, namespace, custom))


def scan_in_steps(
    judge: Judge, namespace: str | None = None, custom: CustomObjects | None = None
) -> Iterator[Judgement | None]:
    """In short steps, between which a server answers reviews. Not each step has a result."""
    policy, snapshot, custom = judge.policy, judge.snapshot, custom or CustomObjects()
    groups: dict[Head, list[Stored]] = {}
    yield from _gather(snapshot, namespace, groups)
    for stored in custom.workloads:
        if namespace in (None, stored.namespace):
            # It speaks for what it has made.
            groups[_head(stored)] = [stored]
    used: set[str | None] = set()
    unchecked: set[str] = set()
    # Sorting them all at once would be one long step.
    heads = list(groups)
    heapify(heads)
    while heads:
        parts = []
        for stored in groups.pop(heappop(heads)):
            parts.append(part := judge.judge(stored))
            used.update(finding.exception for finding in part.decision.findings)
            unchecked.update(entry.rule for entry in part.decision.unchecked)
            yield None
        yield parts[0] if len(parts) == 1 else _merged(parts, policy)
    yield from _other_results(policy, snapshot, namespace, custom)
    is_complete = namespace is None and not (snapshot.missing or custom.unlisted)
    granted = (
        e for e in granted_in(snapshot) if not namespace or e.match.namespaces == (namespace,)
    )
    for each in (*policy.spec.exceptions, *granted):
        if stale := exception_decision(each, judge.now, each.name in used, is_complete, unchecked):
            place, _, name = each.name.rpartition("/")
            kind = POLICY_EXCEPTION[1] if place else "Exception"
            yield Judgement(Request(kind=kind, namespace=place, name=name), stale)


def _gather(
    snapshot: Snapshot, namespace: str | None, groups: dict[Head, list[Stored]]
) -> Iterator[None]:
    for plural in WORKLOAD_RESOURCES:
        for number, key in enumerate(list(snapshot.records[plural])):
            if number % _RECORDS_PER_STEP == 0:
                yield
            if namespace not in (None, key[0]) or not _speaks_for_itself(snapshot, plural, key):
                continue
            if stored := stored_in(snapshot, plural, key):
                groups.setdefault(_head(stored), []).append(stored)


def key_of(head: Request) -> Head:
    return head.namespace, head.kind, head.name, head.group


def _head(stored: Stored) -> Head:
    return key_of(head_of(stored.namespace, stored.workload))


def _merged(parts: list[Judgement], policy: Policy) -> Judgement:
    """An operator's objects as one, with the most severe finding on each field."""
    obstacles: dict[str, list[Obstacle]] = {}
    findings: dict[tuple[str, str], Finding] = {}
    for part in parts:
        for device, found in part.obstacles.items():
            obstacles.setdefault(device, []).extend(found)
        for each in part.decision.findings:
            known = findings.get((each.rule, each.path))
            if each.rule != BLOCKS_UPGRADE and (known is None or each.action.exceeds(known.action)):
                findings[each.rule, each.path] = each
    first = next((each for each in parts if each.decision.is_in_scope), parts[0])
    unchecked = dict.fromkeys(entry for each in parts for entry in each.decision.unchecked)
    decision = replace(
        first.decision,
        findings=(*findings.values(), *blocking_findings(obstacles, policy)),
        unchecked=tuple(unchecked),
    )
    pods = sorted((pod for each in parts for pod in each.pods_on_devices), key=lambda pod: pod.name)
    owner = next((each.owner for each in parts if each.owner), None)
    return Judgement(
        first.request, decision, first.workload, tuple(pods), obstacles, owner, first.reference
    )


def _other_results(
    policy: Policy, snapshot: Snapshot, namespace: str | None, custom: CustomObjects
) -> Iterator[Judgement | None]:
    """About what is no top-level workload."""
    unread = [
        each
        for (plural, key), each in sorted(snapshot.reduced.items())
        if not _speaks_for_itself(snapshot, plural, key)
    ]
    for each in (*unread, *custom.without_a_template):
        if namespace in (None, each.namespace):
            finding = reduced_finding(each, policy, is_judged=False)
            yield _result(each.kind, each.namespace, each.name, finding)
    for its_namespace, notice in manager_notices(policy, snapshot).items():
        if namespace in (None, its_namespace):
            yield _result("ServiceAccount", its_namespace, MANAGER_ACCOUNT, manager_finding(notice))
    for name, node in sorted(snapshot.current_nodes.items()):
        findings = [
            description_finding(name, each) for each in contradictions(node, policy.devices)
        ]
        yield _result("Node", "", name, *findings) if findings else None


def _speaks_for_itself(snapshot: Snapshot, plural: str, key: Key) -> bool:
    """A workload or an active Pod whose maker is not here."""
    record = snapshot.records[plural].get(key)
    if isinstance(record, Workload) or (isinstance(record, Pod) and record.is_active):
        return snapshot.maker_of(key[0], record) is None
    return False


def _result(kind: str, namespace: str, name: str, *findings: Finding) -> Judgement:
    request = Request(kind=kind, namespace=namespace, name=name)
    return Judgement(request, Decision(RequestType.POLICY, findings))
