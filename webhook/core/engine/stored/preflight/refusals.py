"""What `enforce` would refuse of all that runs: by whom it is next created, and so how it hurts."""

import re
from collections.abc import Iterator
from datetime import date

from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.recreation import is_an_operators
from webhook.core.kube.kinds import JOB, POD, REPLICA_SET, WORKLOAD_RESOURCES
from webhook.core.model.cluster import Pod
from webhook.core.model.findings import OTHER_IDS, Finding, Unchecked, strongest
from webhook.core.model.objects import Json, Record
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.stored import CustomObjects, Stored, stored_in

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
    judge: Judge, custom: CustomObjects
) -> tuple[list[Refused], list[Refused], list[Unchecked]]:
    """Those that will break, those that are only grandfathered, and what was left unchecked."""
    will_break: dict[tuple[str, str, str], Refused] = {}
    grandfathered: dict[tuple[str, str, str], Refused] = {}
    unchecked: list[Unchecked] = []
    for stored in (*_sent_by_others(judge.snapshot), *custom.workloads):
        decision, workload, creator = (
            judge.judge(stored).decision,
            stored.workload,
            _creator(stored),
        )
        unchecked += decision.unchecked
        if refusing := [each for each in decision.findings if each.would_refuse]:
            is_repeated = creator and not workload.kind.is_custom
            name = _pattern(workload) if is_repeated else workload.name
            key = workload.kind.name, stored.namespace, name
            found = will_break if creator else grandfathered
            earlier = found[key].findings if key in found else []
            found[key] = Refused(*key, creator, list(strongest(earlier + refusing).values()))
    return _in_order(will_break), _in_order(grandfathered), unchecked


def _in_order(found: dict[tuple[str, str, str], Refused]) -> list[Refused]:
    return sorted(found.values(), key=lambda each: (each.namespace, each.kind, each.name))


def _sent_by_others(snapshot: Snapshot) -> Iterator[Stored]:
    """Not by Kubernetes itself. Finished Pods too: a helper that has run once will run again."""
    for plural in WORKLOAD_RESOURCES:
        for key, record in snapshot.records[plural].items():
            if snapshot.maker_of(key[0], record) or not (
                stored := stored_in(snapshot, plural, key)
            ):
                continue
            workload = stored.workload
            is_made_by_controllers = workload.is_pod or workload.kind.made_by
            if not (is_made_by_controllers and workload.meta.controller) or is_an_operators(
                workload
            ):
                yield stored


def _creator(stored: Stored) -> str:
    """Who will create its like again. Empty where only a person would."""
    workload = stored.workload
    if workload.kind.is_custom:
        return "its operator"
    if owner := workload.meta.controller:
        # An operator updates its Deployment, and makes another Pod, Job or ReplicaSet.
        return f"{owner.kind} {owner.name}" if workload.kind in (POD, JOB, REPLICA_SET) else ""
    if isinstance(stored.record, Pod) and (origin := stored.record.shape.origin):
        is_by_hand = origin.field_manager.startswith(_BY_HAND)
        return "" if is_by_hand else origin.field_manager or "an unknown client"
    return ""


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
                number += 1
                name = f"{stem}-{number}"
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
