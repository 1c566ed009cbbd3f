"""Each change of the policy, of a PolicyException or of the webhooks, once for all replicas."""

from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar

from webhook.audit.attest.timeline import History
from webhook.audit.record import PolicyRecord, State, StatusRecord
from webhook.core.model.exceptions import Standing
from webhook.core.model.objects import Record
from webhook.core.policy.differences import differences
from webhook.core.policy.requests import in_words

R = TypeVar("R", PolicyRecord, StatusRecord)

# Replicas see a change within this of each other.
_TOGETHER = timedelta(seconds=90)
_NOT_OF_THE_WEBHOOKS = "started", "restated", "paused", "resumed", "unseen"


class PolicyChange(Record, frozen=True):
    time: datetime
    # Null when no replica reviewed the write.
    changed_by: str | None
    previous_digest: str
    policy_digest: str
    diff: list[str]


class WebhookChange(Record, frozen=True):
    time: datetime
    change: str
    state: State
    manager: str | None
    details: tuple[str, ...]


class ExceptionChange(Record, frozen=True):
    time: datetime
    # As in the findings that it lets pass.
    name: str
    state: Standing
    covers: str
    reason: str
    expires: date
    decided_by: str
    decided_because: str


def exception_changes(history: History) -> list[ExceptionChange]:
    found: dict[Hashable, ExceptionChange] = {}
    for each in sorted(history.exceptions, key=lambda each: each.moment):
        request, terms, ruling = each.request, each.request.terms, each.request.ruling
        if ruling is None:
            continue
        moment = ruling.time if each.state == ruling.result else each.moment
        if each.state is Standing.EXPIRED:
            moment = datetime.combine(terms.expires + timedelta(days=1), datetime.min.time(), UTC)
        name, covers = f"{each.namespace}/{request.name}", in_words(each.namespace, terms)
        grounds = terms.reason, terms.expires, ruling.by, ruling.reason
        change = ExceptionChange(moment, name, each.state, covers, *grounds)
        found.setdefault((request.uid, ruling, each.state), change)
    return sorted(found.values(), key=lambda each: each.time)


def policy_changes(history: History) -> list[PolicyChange]:
    records = sorted((e for known in history.policies.values() for e in known), key=_moment)
    seen: list[tuple[Hashable, PolicyRecord]] = []
    by_stream: dict[str, str] = {}
    latest = None
    for each in records:
        # A replica that starts with another policy is a change too, by no one known.
        earlier = each.previous_digest or by_stream.get(each.stream or "") or latest
        if earlier and earlier != each.policy_digest:
            seen.append(((earlier, each.policy_digest), each))
        latest = by_stream[each.stream or ""] = each.policy_digest
    specs, changes = history.specs, []
    for key, (first, *others) in _together(seen):
        assert isinstance(key, tuple)
        authors = sorted({e.changed_by.username for e in (first, *others) if e.changed_by})
        diff = ["the earlier policy is not among the records"]
        if key[0] in specs:
            diff = list(differences(specs[key[0]], first.spec))
        author = " or ".join(authors) or None
        changes.append(PolicyChange(first.moment, author, key[0], key[1], diff))
    return changes


def webhook_changes(history: History) -> list[WebhookChange]:
    records = sorted((e for known in history.statuses.values() for e in known), key=_moment)
    seen = [
        ((e.change, e.state, e.details), e) for e in records if e.change not in _NOT_OF_THE_WEBHOOKS
    ]
    return [
        WebhookChange(first.since, first.change, first.state, first.manager, first.details)
        for _, (first, *_) in _together(list(seen))
    ]


def _moment(record: PolicyRecord | StatusRecord) -> datetime:
    return record.moment


def _together(seen: list[tuple[Hashable, R]]) -> list[tuple[Hashable, list[R]]]:
    groups: list[tuple[Hashable, list[R]]] = []
    last: dict[Hashable, list[R]] = {}
    for key, record in seen:
        group = last.get(key)
        is_new = not group or any(
            each.stream == record.stream or record.moment - each.moment > _TOGETHER
            for each in group
        )
        if is_new:
            last[key] = []
            groups.append((key, last[key]))
        last[key].append(record)
    return groups
