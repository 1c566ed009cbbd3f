"""Decisions, replays and verified streams as text."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from webhook.adapters.audit.record import DecisionRecord
from webhook.cli.output.formats import table
from webhook.core.model.request import Phase
from webhook.core.util.text import printable, shown

if TYPE_CHECKING:
    from webhook.adapters.audit.replay import Replayed
    from webhook.adapters.audit.verify import Stream

_VERDICTS = {True: "allowed", False: "refused", None: "unknown"}


def decision_table(records: Iterable[DecisionRecord]) -> Iterator[str]:
    return table([("TIME", "ID", "OUTCOME", "USER", "OBJECT", "RULES"), *map(_row, records)])


def _row(record: DecisionRecord) -> tuple[str, ...]:
    outcome = record.outcome
    if record.phase is Phase.MUTATE:
        outcome += " (mutating)"
    if record.dry_run:
        outcome += " (dry run)"
    if record.count > 1:
        outcome += f" x{record.count}"
    cells = (record.time[:19], record.id, outcome, record.user.username, record.subject)
    return (*map(shown, cells), shown(",".join(record.found_rules)) or "-")


def replay_lines(each: "Replayed") -> Iterator[str]:
    verdicts = f"was {_VERDICTS[each.recorded_allowed]}, is {_VERDICTS[each.allowed]}"
    lines = [f"{each.result}: {each.id} {each.subject} {verdicts}"]
    lines += [f"  {one.action} [{one.rule}] {one.message}" for one in each.findings]
    lines += [f"  not replayable [{one.rule}]: {one.reason}" for one in each.not_replayable]
    return map(printable, lines)


def stream_line(stream: "Stream", has_keys: bool) -> str:
    name = f"Stream {shown(stream.stream)}" if stream.stream else "No stream"
    if stream.problem:
        return f"{name}: {stream.problem.kind}. {stream.problem.message}"
    notes = [f"records {stream.first_seq} to {stream.last_seq} are intact"]
    notes.append(f"{shown(stream.first_time)} to {shown(stream.last_time)}")
    if has_keys and stream.unsigned:
        notes.append(f"the last {stream.unsigned} not signed yet")
    notes.append("closed" if stream.closed else "not closed, so its end could be cut off")
    return f"{name}: {'; '.join(notes)}."
