"""An attestation as a report for people."""

import re
from collections.abc import Iterable
from datetime import datetime

from webhook.audit.attest.attestation import PHRASES, Attestation, SlippedIn, duration
from webhook.audit.attest.changes import ExceptionChange, PolicyChange, WebhookChange
from webhook.audit.attest.uses import Use
from webhook.audit.record import timestamp
from webhook.core.model.exceptions import Standing
from webhook.core.model.text import counted, listed
from webhook.core.policy.resource import NAME
from webhook.report import Entry, Report, Section

_ABOUT = (
    "cvk-guard is a guard in a Kubernetes cluster. It refuses workloads, which are programs that "
    "teams deploy, if they could disturb the upgrade of a switch or a router. All times are UTC."
)
_CHANGES = {
    "deleted": "A list of what the guard is asked about was deleted.",
    "narrowed": "The guard was no longer asked about everything.",
    "opened": "Forbidden writes would no longer have failed while the guard was down.",
    "restored": "Some or all of an earlier change was undone.",
    "changed": "What the guard is asked about was changed.",
}


def attestation_report(found: Attestation, place: str, notices: list[str]) -> Report:
    """`place` says where the records were read, and `notices` are about that source."""
    rows = [
        (_time(e.since), duration(e.until - e.since), PHRASES.get(e.state, "on"), "; ".join(e.why))
        for e in found.periods
    ]
    clusters = listed(found.clusters) if found.clusters else "not in these records"
    keys = listed(found.records.key_ids) if found.records.key_ids else "not known"
    about = [
        _ABOUT,
        f"The records were read from {place}.",
        f"The cluster's id, which is that of its namespace kube-system, is {clusters}.",
        f"The id of the key that signed the records is {keys}.",
    ]
    changes = _sections(
        {
            "Changes of which writes Kubernetes sends to the guard": map(
                _webhook_change, found.webhook_changes
            ),
            "Changes of the policy": map(_policy_change, found.policy_changes),
            "Exceptions that teams asked for": map(_exception_change, found.exception_changes),
            "Exceptions used": map(_use, found.exceptions),
            "Overrides used": map(_use, found.overrides),
        }
    )
    absent = [each.heading for each in changes if not each.entries]
    closing = _sections(
        {
            "The records have none of these": map(Entry, absent),
            "Left out: the guard does not check or refuse these": map(Entry, found.exempt),
            "Problems with the records": map(Entry, found.records.problems),
            "What these records cannot show": map(Entry, [*found.not_shown, *notices]),
            "About this attestation": map(Entry, about),
        }
    )
    slipped_in = Section("Slipped in", list(map(_slipped_in, found.slipped_in)))
    verdict = "PASSED" if found.ok else "FAILED"
    return Report(
        title="Attestation",
        headline=f"{verdict}: {_time(found.since)} to {_time(found.until)} UTC",
        is_good=found.ok,
        summary=list(map(Entry, re.split(r"(?<=\.) (?=[A-Z\d])", found.summary))),
        sections=[
            Section("The guard", table=[("FROM", "FOR", "THE GUARD WAS", "WHY"), *rows]),
            *(each for each in (slipped_in, *changes, *closing) if each.entries),
        ],
    )


def _sections(entries: dict[str, Iterable[Entry]]) -> list[Section]:
    return [Section(heading, list(each)) for heading, each in entries.items()]


def _time(moment: datetime) -> str:
    return timestamp(moment)[:19].replace("T", " ")


def _slipped_in(each: SlippedIn) -> Entry:
    when = _time(each.time) if each.time else f"Between {_time(each.since)} and {_time(each.until)}"
    verb = {"CREATE": "created", "UPDATE": "changed"}.get(each.operation, "created or changed")
    who = each.by if each.decision else "someone who is not known"
    rules = listed([f"[{rule}]" for rule in each.rules] or ["the policy"])
    got = f"It is forbidden by {rules}." if each.would_refuse else "It would have been admitted."
    details = [_program(", ".join(each.field_managers))] if each.field_managers else []
    return Entry(f"{when}  {each.subject} was {verb} by {who}. {got}", details=details)


def _program(manager: str) -> str:
    return f"Written with a program that calls itself {manager}."


def _webhook_change(each: WebhookChange) -> Entry:
    details = [*each.details, *([_program(each.manager)] if each.manager else [])]
    if each.manager == NAME:
        details.append("cvk-guard makes such changes itself when its policy changes.")
    return Entry(f"{_time(each.time)}  {_CHANGES.get(each.change, each.change)}", details=details)


def _policy_change(each: PolicyChange) -> Entry:
    author = each.changed_by or "an unknown author: no replica reviewed the write"
    return Entry(
        f"{_time(each.time)}  to {each.policy_digest[:19]}, by {author}", details=each.diff
    )


def _exception_change(each: ExceptionChange) -> Entry:
    verb = "Denied" if each.state is Standing.DENIED else "Approved"
    details = [
        f"It is about {each.covers}, until the end of {each.expires}.",
        f"Asked for because: {each.reason}",
        f"{verb} by {each.decided_by}: {each.decided_because or 'no reason was given'}",
    ]
    return Entry(f"{_time(each.time)}  {each.name}: {each.state.lower()}", details=details)


def _use(use: Use) -> Entry:
    what = f"{use.name} [{use.rule}] for {use.subject}, by {use.user}, {counted(use.count, 'time')}"
    return Entry(f"{_time(use.last)}  {what}{f': {use.reason}' if use.reason else ''}")
