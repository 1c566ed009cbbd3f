"""The answer to an auditor's question about one period."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from msgspec import field

from webhook.audit.attest import changes, timeline
from webhook.audit.attest.timeline import Guard, History, Period
from webhook.audit.attest.uses import Use, exception_uses, override_uses
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.coverage import left_out
from webhook.audit.reading.filters import ANY, Filter
from webhook.audit.record import DecisionRecord, GapRecord, timestamp
from webhook.audit.trust import Trust
from webhook.audit.verify import Stream
from webhook.core.model.objects import Record
from webhook.core.model.text import listed
from webhook.core.policy.strength import exemptions_of

_GAPS = Guard.NARROWED, Guard.OFF, Guard.DOWN
# Replicas date the ends of one gap a little apart.
_SLACK = timedelta(seconds=2)
_PHRASES = {
    Guard.WEAKER: "weaker",
    Guard.NARROWED: "narrowed",
    Guard.OFF: "off",
    Guard.DOWN: "down",
    Guard.UNKNOWN: "in an unknown state",
    Guard.NOT_COVERED: "not covered by the records",
}


class SlippedIn(Record, frozen=True):
    time: datetime | None
    subject: str
    operation: str
    # The user where we were asked, and else the field managers.
    by: str
    would_refuse: bool
    rules: list[str]
    unchecked: list[str] = []
    decision: str | None = None


class Records(Record, frozen=True):
    # intact, broken, or unchecked where there is no public key.
    verdict: str
    summary: str
    problems: list[str]


class Attestation(Record, frozen=True):
    ok: bool
    summary: str
    since: datetime
    until: datetime
    periods: list[Period] = field(name="spells")
    slipped_in: list[SlippedIn]
    webhook_changes: list[changes.WebhookChange]
    policy_changes: list[changes.PolicyChange]
    exceptions: list[Use]
    overrides: list[Use]
    # What the policies of the period do not judge, or do not refuse.
    exempt: list[str]
    records: Records
    # What these records cannot show.
    not_shown: list[str]


def attest(
    archive: Archive, history: History, trust: Trust, since: datetime, until: datetime
) -> Attestation:
    def within(moment: datetime) -> bool:
        return since <= moment <= until

    def decisions(wanted: Filter) -> Iterator[DecisionRecord]:
        return (record for _, record in archive.decisions(wanted, newest_first=False))

    asked = Filter(since=since, until=until)
    periods = timeline.periods(history, trust.streams, since, until)
    specs = timeline.specs_in_force(history, trust.streams, since, until)
    absent = [e for e in trust.absent if e.moment >= since and (e.serving_since or since) <= until]
    concerned = [each for each in trust.streams if _may_concern(each, since, until)]
    trust = Trust(concerned, trust.has_keys, trust.faults, absent)
    gaps = [each for each in history.gaps if each.since <= until and each.until >= since]
    lacking = list(left_out(archive, asked))
    is_on = all(each.state is Guard.ON for each in periods)
    return Attestation(
        ok=is_on and trust.verdict == "intact" and not absent,
        summary=" ".join([_summary(periods), trust.headline, *trust.notices, *lacking]),
        since=since,
        until=until,
        periods=periods,
        slipped_in=_slipped_in(gaps, periods, decisions(replace(asked, would_refuse=True))),
        webhook_changes=[each for each in changes.webhook_changes(history) if within(each.time)],
        policy_changes=[each for each in changes.policy_changes(history) if within(each.time)],
        exceptions=exception_uses(decisions(replace(asked, exception=ANY)), history),
        overrides=override_uses(decisions(replace(asked, override=True))),
        exempt=list(dict.fromkeys(line for spec in specs for line in exemptions_of(spec))),
        records=Records(trust.verdict, trust.headline, trust.problems),
        not_shown=[*trust.notices, *lacking, *_unreviewed(periods, gaps)],
    )


def _may_concern(stream: Stream, since: datetime, until: datetime) -> bool:
    """Its dates say so only if its records are what they were, and it has lost no end."""
    kinds = {each.kind for each in stream.problems}
    if kinds - {"missing"} or not stream.last_time:
        return True
    first, last = map(datetime.fromisoformat, (stream.first_time, stream.last_time))
    return ("missing" in kinds or first <= until) and max(
        last, stream.signed_until or last
    ) >= since


def _summary(periods: list[Period]) -> str:
    lengths: dict[Guard, timedelta] = {}
    for each in periods:
        lengths[each.state] = lengths.get(each.state, timedelta()) + (each.until - each.since)
    parts = [f"{text} for {duration(lengths[e])}" for e, text in _PHRASES.items() if e in lengths]
    return f"The guard was {listed(parts) if parts else 'on throughout'}."


def duration(length: timedelta) -> str:
    seconds = length.total_seconds()
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 0.1 else "under 0.1 s"


def _slipped_in(
    gaps: list[GapRecord], periods: list[Period], passed: Iterable[DecisionRecord]
) -> list[SlippedIn]:
    """Those that would have been refused first."""
    found: dict[object, SlippedIn] = {}
    troubled = [each for each in periods if each.state is not Guard.ON]
    for each in (workload for gap in gaps for workload in gap.workloads):
        # A replica reviews its own gap, which another may have covered.
        if not any(
            s.since - _SLACK <= (each.time or s.since) <= s.until + _SLACK for s in troubled
        ):
            continue
        subject = f"{each.kind} {each.namespace}/{each.name}"
        found[subject, each.time] = SlippedIn(
            each.time,
            subject,
            each.operation,
            ", ".join(each.field_managers) or "unknown",
            each.would_refuse,
            [one.rule for one in each.findings if one.would_refuse or not each.would_refuse],
            [one.rule for one in each.unchecked],
        )
    for record in passed:
        rules = list(dict.fromkeys(each.rule for each in record.findings if each.would_refuse))
        who = record.user.username
        # A gap's review finds the same write, dated to the second and with no user.
        for late in (0, 1):
            when = record.moment.replace(microsecond=0) - timedelta(seconds=late)
            found.pop((record.subject, when), None)
        found[record.id] = SlippedIn(
            record.moment, record.subject, record.operation, who, True, rules, [], record.id
        )
    return sorted(found.values(), key=lambda each: (not each.would_refuse, str(each.time)))


def _unreviewed(periods: list[Period], gaps: list[GapRecord]) -> Iterator[str]:
    for each in periods:
        reviews = (
            g for g in gaps if g.since - _SLACK <= each.since and each.until <= g.until + _SLACK
        )
        if each.state in _GAPS and not any(reviews):
            period = f"{timestamp(each.since)} to {timestamp(each.until)}"
            yield f"No replica has recorded yet what was written from {period}."
    for line in dict.fromkeys(line for each in gaps for line in each.unlisted):
        yield f"After a gap, these could not be listed: {line}."
    if more := max((each.more for each in gaps), default=0):
        yield f"{more} more workloads were written in a gap than are listed."
    if any(each.state in _GAPS for each in periods):
        yield (
            "In a gap, these leave no trace: a workload that was made and removed, scaling, "
            "a PDB, a Binding and a reload of a device."
        )
