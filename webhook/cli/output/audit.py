"""Decisions, replays and verified streams as text."""

from collections.abc import Iterable, Iterator

from webhook.audit.reading.writes import Write
from webhook.audit.record import timestamp
from webhook.audit.replay import Replayed
from webhook.audit.trust import Trust, problem_lines
from webhook.audit.verify import Stream
from webhook.core.model.text import printable, shown
from webhook.report import table

_MOST_PROBLEMS = 20
_VERDICTS = {True: "allowed", False: "refused", None: "unknown"}


def decision_table(writes: Iterable[Write]) -> Iterator[str]:
    return table([("TIME", "ID", "OUTCOME", "USER", "OBJECT", "RULES"), *map(_row, writes)])


def _row(write: Write) -> tuple[str, ...]:
    record, outcome = write.record, write.outcome
    if record.dry_run:
        outcome += " (dry run)"
    if record.count > 1:
        outcome += f" x{record.count}"
    cells = (
        timestamp(record.moment)[:19],
        record.id,
        outcome,
        record.user.username,
        record.subject,
    )
    return (*map(shown, cells), shown(",".join(write.found_rules)) or "-")


def replay_lines(each: Replayed) -> Iterator[str]:
    verdicts = f"was {_VERDICTS[each.recorded_allowed]}, is {_VERDICTS[each.allowed]}"
    lines = [f"{each.result}: {each.id} {each.subject} {verdicts}"]
    lines += [f"  {one.action} [{one.rule}] {one.message}" for one in each.findings]
    lines += [f"  not replayable [{one.rule}]: {one.reason}" for one in each.not_replayable]
    return map(printable, lines)


def stream_lines(stream: Stream, trust: Trust) -> list[str]:
    if problems := list(problem_lines(stream)):
        more = len(problems) - _MOST_PROBLEMS
        return problems[:_MOST_PROBLEMS] + ([f"And {more} more."] if more > 0 else [])
    notes = [f"records {stream.first_seq} to {stream.last_seq} are intact"]
    notes.append(f"{shown(stream.first_time)} to {shown(stream.last_time)}")
    if stream.omitted:
        notes.append(f"signed notes stand in for {stream.omitted} of them that are not kept")
    if trust.has_keys and stream.unsigned:
        notes.append(f"the last {stream.unsigned} not signed yet")
    if stream.closed:
        notes.append("closed")
    elif stream.has_head and not trust.is_a_log and stream.signed_until:
        notes.append(f"not closed, and whole as of {timestamp(stream.signed_until)}")
    else:
        notes.append("not closed, so its end could be cut off")
    return [f"Stream {shown(stream.stream)}: {'; '.join(notes)}."]
