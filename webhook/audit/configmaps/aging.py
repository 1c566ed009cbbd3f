"""What is kept of records that age out: enough to verify and to understand those that follow."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook.audit.chain import GENESIS
from webhook.audit.configmaps.selection import Run
from webhook.audit.keys import SigningKey
from webhook.audit.reading.lines import Entry
from webhook.audit.record import (
    DecisionRecord,
    Head,
    Omission,
    Omitted,
    PolicyRecord,
    StatusRecord,
)

# An ended stream keeps its note for a while, since other streams' records name it.
_MOST_STREAMS = 50


@dataclass
class _Start:
    run: Run
    # By type, the hash and the line of the last status and the last policy.
    context: dict[str, tuple[str, bytes]] = field(default_factory=dict)


def summary_of(entries: Iterable[Entry], key: SigningKey) -> bytes:
    """`entries` are the last summary, and then the records that go now."""
    starts: dict[str, _Start] = {}
    for line, record in entries:
        stream = record.stream or ""
        if isinstance(record, Head):
            if stream in starts:
                starts[stream].context.clear()
            continue
        start = starts.setdefault(stream, _Start(Run(stream, 1, GENESIS, record.moment)))
        run = start.run
        if isinstance(record, Omitted):
            run.reach(record.last_seq, record.last_hash, record.moment)
            run.since = min(run.since, record.since)
            run.reasons += Counter(record.reasons)
            run.users += Counter(record.users)
        else:
            run.reach(record.seq or 0, record.hash or "", record.moment)
        if isinstance(record, DecisionRecord):
            run.count(record, Omission.AGED_OUT)
        elif isinstance(record, PolicyRecord | StatusRecord):
            start.context[record.type_name] = record.hash or "", line + b"\n"
    lines: list[bytes] = []
    for start in sorted(starts.values(), key=lambda each: each.run.until)[-_MOST_STREAMS:]:
        start.run.reasons.setdefault(Omission.AGED_OUT, 0)
        kept = dict(start.context.values())
        lines += [*kept.values(), start.run.line(key, kept)]
    return b"".join(lines)
