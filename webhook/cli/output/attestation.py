"""An attestation as text."""

from collections.abc import Iterator
from datetime import datetime

from webhook.audit.attest.attestation import Attestation, SlippedIn, duration
from webhook.audit.attest.uses import Use
from webhook.audit.record import timestamp
from webhook.cli.common import table
from webhook.core.model.text import counted, printable


def attestation_lines(found: Attestation) -> Iterator[str]:
    return map(printable, _lines(found))


def _lines(found: Attestation) -> Iterator[str]:
    verdict = "PASSED" if found.ok else "FAILED"
    yield f"{verdict}: {_time(found.since)} to {_time(found.until)}, UTC."
    yield found.summary
    yield ""
    rows = (
        (_time(e.since), duration(e.until - e.since), e.state.value, "; ".join(e.why))
        for e in found.spells
    )
    yield from table([("FROM", "FOR", "GUARD", "WHY"), *rows])
    sections = {
        "Slipped in": map(_slipped_in, found.slipped_in),
        "Changes of the webhook configurations": _webhook_changes(found),
        "Changes of the policy": _policy_changes(found),
        "Exceptions used": map(_use, found.exceptions),
        "Overrides used": map(_use, found.overrides),
        "Left out by the policy": found.exempt,
        "Problems with the records": found.records.problems,
        "What these records cannot show": found.not_shown,
    }
    for heading, content in sections.items():
        if lines := [f"  {each}" for each in content]:
            yield from ("", f"{heading}:", *lines)


def _time(moment: datetime | None) -> str:
    return timestamp(moment)[:19] if moment else "at an unknown time"


def _slipped_in(each: SlippedIn) -> str:
    got = "would be refused" if each.would_refuse else "would be admitted"
    rules = "".join(f" [{rule}]" for rule in each.rules)
    unchecked = f"; unchecked: {', '.join(each.unchecked)}" if each.unchecked else ""
    what = f"{each.operation} of {each.subject} by {each.by}"
    return f"{_time(each.time)}  {what}: {got}{rules}{unchecked}"


def _webhook_changes(found: Attestation) -> Iterator[str]:
    for each in found.webhook_changes:
        manager = f", through {each.manager}" if each.manager else ""
        yield f"{_time(each.time)}  {'; '.join((each.change + manager, *each.details))}"


def _policy_changes(found: Attestation) -> Iterator[str]:
    for each in found.policy_changes:
        author = each.changed_by or "an unknown author: no replica reviewed the write"
        yield f"{_time(each.time)}  to {each.policy_digest[:19]}, by {author}"
        yield from (f"    {line}" for line in each.diff)


def _use(use: Use) -> str:
    what = f"{use.name} [{use.rule}] for {use.subject}, by {use.user}, {counted(use.count, 'time')}"
    return f"{_time(use.last)}  {what}{f': {use.reason}' if use.reason else ''}"
