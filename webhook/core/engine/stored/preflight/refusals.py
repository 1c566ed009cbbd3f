"""What `enforce` would refuse of all that runs: by whom it is next created, and so how it hurts."""

import re
from collections.abc import Iterator
from datetime import date, datetime

from webhook.core.engine.stored.recreation import as_sent, is_an_operators, judged_anew, request_for
from webhook.core.engine.stored.scan import Scanned
from webhook.core.engine.unjudged import failed
from webhook.core.kube.kinds import JOB, REPLICA_SET
from webhook.core.model.decision import Decision
from webhook.core.model.findings import OTHER_IDS, Finding, strongest
from webhook.core.model.objects import Json, Record
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot

# The field managers of what a person runs.
_BY_HAND = ("kubectl", "helm")
# From the first part that looks like a hash or an ordinal.
_VARYING = re.compile(r"(?<=-)[a-z]*\d.*")


class Refused(Record, frozen=True):
    kind: str
    namespace: str
    # For what is created again and again, a glob that covers the next one's name too.
    name: str
    # Such as `Cluster pg`, or a field manager.
    created_by: str
    # The first of each rule that refuses.
    findings: list[Finding]


def refusals(
    scanned: list[Scanned], policy: Policy, snapshot: Snapshot, now: datetime
) -> tuple[list[Refused], list[Refused]]:
    """Those that will break, and those that are only grandfathered."""
    will_break: dict[tuple[str, str, str], Refused] = {}
    grandfathered: dict[tuple[str, str, str], Refused] = {}

    def add(namespace: str, workload: Workload, decision: Decision, creator: str | None) -> None:
        """`creator` is None where only a person would send it again."""
        is_repeated = creator is not None and not workload.kind.is_custom
        name = _pattern(workload) if is_repeated else workload.name
        key = workload.kind.name, namespace, name
        found = grandfathered if creator is None else will_break
        earlier = found[key].findings if key in found else []
        refusing = [each for each in decision.findings if each.would_refuse]
        if refusing:
            found[key] = Refused(*key, creator or "", list(strongest(earlier + refusing).values()))

    for namespace, workload, creator in _sent_by_others(snapshot):
        try:
            decision = judged_anew(namespace, workload, policy, snapshot, now)
        except Exception as error:
            decision = failed(request_for(namespace, workload), policy, error)
        add(namespace, workload, decision, creator)
    for each in scanned:
        if each.workload and not (each.workload.is_pod or _is_made_anew(each.workload)):
            creator = "its operator" if each.workload.kind.is_custom else None
            add(each.request.namespace, each.workload, each.decision, creator)
    return _in_order(will_break), _in_order(grandfathered)


def _in_order(found: dict[tuple[str, str, str], Refused]) -> list[Refused]:
    return sorted(found.values(), key=lambda each: (each.namespace, each.kind, each.name))


def _is_made_anew(workload: Workload) -> bool:
    """An operator updates its Deployment, and makes another Job or ReplicaSet."""
    return workload.kind in (JOB, REPLICA_SET) and is_an_operators(workload)


def _sent_by_others(snapshot: Snapshot) -> Iterator[tuple[str, Workload, str | None]]:
    """Finished Pods too: a helper Pod that has run once will run again."""
    for pod in snapshot.records[ResourceKind.PODS].values():
        if origin := pod.shape.origin:
            workload = as_sent(pod)
            if is_an_operators(workload):
                yield pod.namespace, workload, _owner_title(workload)
            elif not workload.meta.controller:
                is_by_hand = origin.field_manager.startswith(_BY_HAND)
                creator = None if is_by_hand else origin.field_manager or "an unknown client"
                yield pod.namespace, workload, creator
    for kind in (JOB, REPLICA_SET):
        for (namespace, _), workload in snapshot.records[kind.plural].items():
            if _is_made_anew(workload):
                yield namespace, workload, _owner_title(workload)


def _owner_title(workload: Workload) -> str:
    owner = workload.meta.controller
    return f"{owner.kind} {owner.name}" if owner else ""


def _pattern(workload: Workload) -> str:
    meta = workload.meta
    if meta.generate_name:
        return f"{meta.generate_name}*"
    if meta.controller and meta.name.startswith(f"{meta.controller.name}-"):
        return f"{meta.controller.name}-*"
    return _VARYING.sub("*", meta.name)


def draft_exceptions(refused: list[Refused], policy: Policy, expires: date) -> Iterator[Json]:
    """No exception covers what cannot be read."""
    taken = {each.name for each in policy.spec.exceptions}
    for each in refused:
        if rules := [finding.rule for finding in each.findings if finding.rule not in OTHER_IDS]:
            stem = re.sub(r"[^\w.]+", "-", f"{each.namespace}-{each.name}")[:56].strip("-")
            name, number = stem, 1
            while name in taken:
                name = f"{stem}-{(number := number + 1)}"
            taken.add(name)
            yield {
                "name": name,
                "rules": rules,
                "match": {
                    "namespaces": [each.namespace],
                    "kinds": [each.kind],
                    "names": [each.name],
                },
                "reason": "Draft: it ran before cvk-guard was enforced.",
                "expires": expires.isoformat(),
            }
