"""Whether a source's records can be trusted, as a whole and one by one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from webhook.audit.record import ChainedRecord, Head
from webhook.audit.verify import Stream
from webhook.core.model.text import counted, shown

# These are about records that are not there.
ABSENCES = "missing", "cut-off", "removed"


@dataclass(frozen=True)
class Mark:
    text: str
    is_bad: bool = False
    is_sound: bool = False


@dataclass
class Trust:
    streams: list[Stream]
    has_keys: bool
    # What is wrong with the store itself.
    faults: list[str] = field(default_factory=list)
    # Streams that ran, and that this source does not have.
    absent: list[Head] = field(default_factory=list)
    # A log's heads are among its lines, so they go with its end.
    is_a_log: bool = False
    checked_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @cached_property
    def problems(self) -> list[str]:
        return [*(line for each in self.streams for line in problem_lines(each)), *self.faults]

    @property
    def verdict(self) -> str:
        return "broken" if self.problems else "intact" if self.has_keys else "unchecked"

    @cached_property
    def headline(self) -> str:
        if problems := self.problems:
            return f"The records cannot be trusted: {counted(len(problems), 'problem')}."
        if not self.streams:
            return "There are no records to check."
        if not self.has_keys:
            return "No signature was checked, so a rewritten chain would pass. Give --public-key."
        if self.is_a_log and not all(each.closed for each in self.streams):
            return "The records are signed. The log is not closed, so its end may be missing."
        unsigned = sum(each.unsigned for each in self.streams)
        rest = f", but for the last {unsigned}, which are not signed yet" if unsigned else ""
        return f"The records are whole and signed{rest}."

    @property
    def notices(self) -> list[str]:
        return [
            f"Stream {shown(each.stream)} ran at {shown(each.time)}, and is not in these records."
            for each in self.absent
        ]

    @cached_property
    def _by_name(self) -> dict[str, Stream]:
        return {each.stream: each for each in self.streams}

    def mark(self, record: ChainedRecord) -> Mark:
        stream, seq = self._by_name.get(record.stream or ""), record.seq or 0
        if not (record.stream and seq):
            return Mark("in no chain", is_bad=True)
        if stream is None or seq > stream.last_seq:
            return Mark("not checked yet")
        doubt = None
        for each in stream.problems:
            first = each.seq or 0
            last = each.last_seq or first
            if each.kind == "bad-signature":
                first = each.unconfirmed_from or first
            if each.kind not in ABSENCES and first <= seq <= last:
                return Mark(each.kind.replace("-", " "), is_bad=True)
            if each.kind == "missing" and seq == last + 1:
                doubt = Mark("follows a missing record", is_bad=True)
            elif (each.unconfirmed_from or first) <= seq < first:
                doubt = doubt or Mark("unconfirmed")
        if doubt:
            return doubt
        if not self.has_keys:
            return Mark("signature not checked")
        if stream.is_signed(record):
            return Mark("signed", is_sound=True)
        return Mark("unconfirmed" if seq <= stream.signed_seq else "not signed yet")


def problem_lines(stream: Stream) -> Iterator[str]:
    name = f"Stream {shown(stream.stream)}" if stream.stream else "No stream"
    return (f"{name}: {each.kind}. {each.message}" for each in stream.problems)
