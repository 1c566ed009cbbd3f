"""An attestation as a report for people."""

from collections.abc import Iterable
from datetime import datetime

from webhook.audit.attest.attestation import Attestation, SlippedIn, duration
from webhook.audit.attest.changes import PolicyChange, WebhookChange
from webhook.audit.attest.uses import Use
from webhook.audit.record import timestamp
from webhook.core.model.text import counted
from webhook.report import Entry, Report, Section


def attestation_report(found: Attestation, notices: list[str]) -> Report:
    """`notices` are about the source."""
    rows = [
        (_time(e.since), duration(e.until - e.since), e.state.value, "; ".join(e.why))
        for e in found.periods
    ]
    entries: dict[str, Iterable[Entry]] = {
        "Slipped in": map(_slipped_in, found.slipped_in),
        "Changes of the webhook configurations": map(_webhook_change, found.webhook_changes),
        "Changes of the policy": map(_policy_change, found.policy_changes),
        "Exceptions used": map(_use, found.exceptions),
        "Overrides used": map(_use, found.overrides),
        "Left out by the policy": map(Entry, found.exempt),
        "Problems with the records": map(Entry, found.records.problems),
        "What these records cannot show": map(Entry, [*found.not_shown, *notices]),
    }
    sections = [Section(heading, list(each)) for heading, each in entries.items()]
    verdict = "PASSED" if found.ok else "FAILED"
    return Report(
        title="Attestation",
        headline=f"{verdict}: {_time(found.since)} to {_time(found.until)}, UTC.",
        is_good=found.ok,
        summary=[Entry(found.summary)],
        sections=[
            Section("The guard", table=[("FROM", "FOR", "GUARD", "WHY"), *rows]),
            *(each for each in sections if each.entries),
        ],
    )


def _time(moment: datetime | None) -> str:
    return timestamp(moment)[:19] if moment else "at an unknown time"


def _slipped_in(each: SlippedIn) -> Entry:
    got = "would be refused" if each.would_refuse else "would be admitted"
    rules = "".join(f" [{rule}]" for rule in each.rules)
    unchecked = f"; unchecked: {', '.join(each.unchecked)}" if each.unchecked else ""
    what = f"{each.operation} of {each.subject} by {each.by}"
    return Entry(f"{_time(each.time)}  {what}: {got}{rules}{unchecked}")


def _webhook_change(each: WebhookChange) -> Entry:
    manager = f", through {each.manager}" if each.manager else ""
    return Entry(f"{_time(each.time)}  {each.change}{manager}", details=each.details)


def _policy_change(each: PolicyChange) -> Entry:
    author = each.changed_by or "an unknown author: no replica reviewed the write"
    return Entry(
        f"{_time(each.time)}  to {each.policy_digest[:19]}, by {author}", details=each.diff
    )


def _use(use: Use) -> Entry:
    what = f"{use.name} [{use.rule}] for {use.subject}, by {use.user}, {counted(use.count, 'time')}"
    return Entry(f"{_time(use.last)}  {what}{f': {use.reason}' if use.reason else ''}")
