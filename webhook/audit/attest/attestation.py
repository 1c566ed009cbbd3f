"""The answer to an auditor's question about one period."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from msgspec import field

from webhook.audit.attest import changes, timeline
from webhook.audit.attest.timeline import Guard, Period
from webhook.audit.attest.uses import Use, exception_uses, override_uses
from webhook.audit.reading.coverage import left_out
from webhook.audit.reading.examination import Examined
from webhook.audit.reading.filters import ANY, Filter
from webhook.audit.record import KEPT, DecisionRecord, GapRecord, PolicyRecord, StatusRecord
from webhook.core.model.objects import Record
from webhook.core.model.text import counted, listed
from webhook.core.policy.strength import exemptions_of

# Replicas date one write a little apart.
_SLACK = timedelta(seconds=2)
PHRASES = {
    Guard.OFF: "switched off",
    Guard.DOWN: "not answering",
    Guard.NARROWED: "not asked about everything",
    Guard.WEAKER: "not refusing all that it should",
    Guard.UNKNOWN: "not shown to be on",
    Guard.NOT_COVERED: "not covered by the records",
}
_NO_TRACE = (
    "For the time in which the guard is not shown to be on, these would leave no trace: a workload "
    "that was made and removed while no replica ran, a Pod's placement on a device, "
    "and a reload of a device."
)


class SlippedIn(Record, frozen=True):
    # Null where it is only known to be from `since` to `until`.
    time: datetime | None
    since: datetime
    until: datetime
    subject: str
    operation: str
    # The user where we were asked. Kubernetes does not store who wrote an object.
    by: str
    would_refuse: bool
    rules: list[str]
    # The names that the writing programs gave themselves.
    field_managers: tuple[str, ...] = ()
    unchecked: list[str] = []
    decision: str | None = None


class Records(Record, frozen=True):
    # intact, broken, or unchecked where there is no public key.
    verdict: str
    summary: str
    problems: list[str]
    key_ids: list[str]


class Attestation(Record, frozen=True):
    ok: bool
    summary: str
    since: datetime
    until: datetime
    # The uid of each one's namespace kube-system.
    clusters: list[str]
    periods: list[Period] = field(name="spells")
    slipped_in: list[SlippedIn]
    webhook_changes: list[changes.WebhookChange]
    policy_changes: list[changes.PolicyChange]
    exception_changes: list[changes.ExceptionChange]
    exceptions: list[Use]
    overrides: list[Use]
    # What the policies of the period do not judge, or do not refuse.
    exempt: list[str]
    records: Records
    # What these records cannot show.
    not_shown: list[str]


def attest(found: Examined, since: datetime | None, until: datetime | None) -> Attestation:
    """By default, for all the time that the records can speak of."""
    archive, history = found.archive, found.history
    span = timeline.span_of(history, found.trust.streams)
    until = until or (span[1] if span else found.trust.checked_at)
    since = since or (span[0] if span and span[0] < until else until - timedelta(days=1))
    trust, asked = found.trust_during(since, until), Filter(since=since, until=until)

    def decisions(wanted: Filter) -> Iterator[DecisionRecord]:
        return (record for _, record in archive.decisions(wanted, newest_first=False))

    periods = timeline.periods(history, trust.streams, since, until)
    troubled = [each for each in periods if each.state is not Guard.ON]
    gaps = [each for each in history.gaps if _falls_in(each, troubled, since, until)]
    slipped = _slipped_in(gaps, decisions(replace(asked, would_refuse=True)))
    forbidden = sum(each.would_refuse for each in slipped)
    in_force = list(timeline.in_force(history, trust.streams, since, until))
    lacking = [*trust.notices, *left_out(archive, asked), *_unlisted(gaps)]
    went_in = f"{counted(forbidden, 'forbidden workload')} went in."
    if not forbidden:
        went_in = f"No forbidden workload {'is known to have gone' if troubled else 'went'} in."
    # That the records of other times are whole says nothing of this one.
    is_covered = any(each.state is not Guard.NOT_COVERED for each in periods)
    of_records = [trust.headline] if is_covered or trust.problems else []
    running = {each.stream for each in in_force}
    key_ids = sorted({key for e in trust.streams if e.stream in running for key in e.key_ids})
    return Attestation(
        ok=not (troubled or forbidden or lacking) and trust.verdict == "intact",
        summary=" ".join([guard_in_words(periods), went_in, *of_records, *lacking]),
        since=since,
        until=until,
        clusters=sorted({e.cluster for e in in_force if isinstance(e, StatusRecord) and e.cluster}),
        periods=periods,
        slipped_in=slipped,
        webhook_changes=[e for e in changes.webhook_changes(history) if since <= e.time <= until],
        policy_changes=[e for e in changes.policy_changes(history) if since <= e.time <= until],
        exception_changes=[
            e for e in changes.exception_changes(history) if since <= e.time <= until
        ],
        exceptions=exception_uses(decisions(replace(asked, exception=ANY)), history),
        overrides=override_uses(decisions(replace(asked, override=True)), history),
        exempt=list(dict.fromkeys(line for each in in_force for line in _left_out_by(each))),
        records=Records(trust.verdict, trust.headline, trust.problems, key_ids),
        not_shown=[*lacking, *([_NO_TRACE] if troubled else [])],
    )


def guard_in_words(periods: list[Period]) -> str:
    lengths: dict[Guard, timedelta] = {}
    for each in periods:
        lengths[each.state] = lengths.get(each.state, timedelta()) + (each.until - each.since)
    parts = [f"{text} for {duration(lengths[e])}" for e, text in PHRASES.items() if e in lengths]
    return f"The guard was {listed(parts) if parts else 'on throughout'}."


def duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return "under 2 seconds"


def _left_out_by(record: PolicyRecord | StatusRecord) -> Iterable[str]:
    if isinstance(record, PolicyRecord):
        return exemptions_of(record.spec, record.own_namespace)
    return (each for each in record.details if each.startswith(KEPT))


def _falls_in(gap: GapRecord, troubled: list[Period], since: datetime, until: datetime) -> bool:
    """One that was found long after it went in belongs to each time of trouble in between."""
    overlaps = (each.since <= gap.until and gap.since <= each.until for each in troubled)
    return since <= gap.until <= until or any(overlaps)


def _slipped_in(gaps: list[GapRecord], passed: Iterable[DecisionRecord]) -> list[SlippedIn]:
    """Those that would have been refused first."""
    found: dict[str, list[SlippedIn]] = {}

    def add(new: SlippedIn) -> None:
        """Each replica records what it finds. The most exact account comes first, and stays."""
        known = found.setdefault(new.subject, [])
        near = (e for e in known if e.since - _SLACK <= new.until and new.since <= e.until + _SLACK)
        if new.decision or not any(set(new.rules) <= set(each.rules) for each in near):
            known.append(new)

    for record in passed:
        rules = list(dict.fromkeys(each.rule for each in record.findings if each.would_refuse))
        moment, what = record.moment, (record.subject, record.operation, record.user.username)
        add(SlippedIn(moment, moment, moment, *what, True, rules, decision=record.id))
    for gap in sorted(gaps, key=lambda each: each.until - each.since):
        for each in gap.workloads:
            times = each.time, each.time or gap.since, each.time or gap.until
            what = f"{each.kind} {each.namespace}/{each.name}", each.operation, "unknown"
            rules = [one.rule for one in each.findings if one.would_refuse or not each.would_refuse]
            unchecked = [one.rule for one in each.unchecked]
            add(SlippedIn(*times, *what, each.would_refuse, rules, each.field_managers, unchecked))
    every = (each for some in found.values() for each in some)
    return sorted(every, key=lambda each: (not each.would_refuse, each.until))


def _unlisted(gaps: list[GapRecord]) -> Iterator[str]:
    for line in dict.fromkeys(line for each in gaps for line in each.unlisted):
        yield f"These could not be searched for what slipped in: {line}."
    if more := max((each.more for each in gaps), default=0):
        yield f"{more} more workloads slipped in than are listed."
