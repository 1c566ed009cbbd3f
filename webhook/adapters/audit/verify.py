"""Checking the chains, one record at a time. Memory grows with the streams and not the records."""

import base64
from collections import defaultdict
from datetime import datetime, timedelta

from cryptography.exceptions import InvalidSignature
from msgspec import Struct

from webhook.adapters.audit.chain import CHECKPOINT_RECORDS, GENESIS, is_intact, signed_text
from webhook.adapters.audit.keys import PublicKeys
from webhook.adapters.audit.lines import Entry
from webhook.adapters.audit.record import AnyRecord, CheckpointRecord, DecisionRecord
from webhook.core.model.objects import Record
from webhook.core.util.text import quoted, shown

# A server with a key signs far more often, so a longer unsigned run has lost its checkpoints.
# A record of repeats is dated up to 65 s before it is written, which this allows for.
_LONGEST_UNSIGNED = timedelta(minutes=2)
_MOST_UNSIGNED = CHECKPOINT_RECORDS + 10


class Problem(Record, frozen=True):
    # altered, missing, reordered, bad-signature, unsigned or unchained.
    kind: str
    seq: int | None
    id: str | None
    message: str


class Stream(Struct, rename="camel"):
    stream: str
    first_seq: int
    last_seq: int
    last_hash: str
    first_time: str
    last_time: str = ""
    records: int = 0
    # Records after the last good checkpoint.
    unsigned: int = 0
    closed: bool = False
    problem: Problem | None = None


class _Tail:
    """The decisions after a stream's last good checkpoint."""

    def __init__(self) -> None:
        self._times: list[datetime] = []

    def add(self, record: DecisionRecord) -> None:
        times = [*self._times, datetime.fromisoformat(record.time)]
        self._times = [min(times), max(times)]

    def is_overdue(self, stream: Stream) -> bool:
        if not self._times:
            return False
        earliest, latest = self._times
        was_never_signed = stream.unsigned == stream.records
        return (
            was_never_signed
            or stream.unsigned > _MOST_UNSIGNED
            or latest - earliest > _LONGEST_UNSIGNED
        )


class Verifier:
    def __init__(
        self,
        keys: PublicKeys | None,
        anchors: dict[str, tuple[int, str]] | None = None,
        *,
        may_start_late: bool = False,
    ) -> None:
        self._keys = keys
        self._anchors = anchors or {}
        self._may_start_late = may_start_late
        self._tails: dict[str, _Tail] = defaultdict(_Tail)
        self.streams: dict[str, Stream] = {}

    def add(self, entry: Entry) -> None:
        line, record = entry
        stream = self._stream_of(record)
        stream.records += 1
        stream.last_time = record.time
        if stream.problem is None:
            stream.problem = self._problem(stream, line, record)
        elif stream.problem.kind == "missing" and stream.problem.seq == record.seq:
            stream.problem = _problem("reordered", record, "stands after records that follow it")

    def _stream_of(self, record: AnyRecord) -> Stream:
        name = record.stream or ""
        if name not in self.streams:
            seq, last_hash = self._anchors.get(name, (0, GENESIS))
            if self._may_start_late and record.seq and record.prev:
                seq, last_hash = record.seq - 1, record.prev
            self.streams[name] = Stream(name, seq + 1, seq, last_hash, record.time)
        return self.streams[name]

    def _problem(self, stream: Stream, line: bytes, record: AnyRecord) -> Problem | None:
        expected = stream.last_seq + 1
        if not (record.stream and record.seq and record.hash):
            return _problem("unchained", record, "is in no chain, so nothing vouches for it")
        if not is_intact(line):
            return _problem("altered", record, "does not match its own hash")
        if record.seq > expected:
            hint = (
                " A rotated log needs --partial, and an export --all."
                if stream.records == 1
                else ""
            )
            message = f"Record {expected} is missing: the next one is {record.seq}.{hint}"
            return Problem("missing", expected, None, message)
        if record.seq < expected:
            hint = "If two saved logs overlap, `audit import` them into a database and verify that"
            return _problem("reordered", record, f"is repeated or out of place. {hint}")
        if record.prev != stream.last_hash:
            message = f"Record {stream.last_seq} is not the one that record {expected} follows."
            return Problem("altered", stream.last_seq, None, message)
        if stream.closed:
            return _problem("altered", record, "comes after the stream was closed")
        stream.last_seq, stream.last_hash = record.seq, record.hash
        return self._of_signature(stream, record)

    def _of_signature(self, stream: Stream, record: AnyRecord) -> Problem | None:
        if isinstance(record, CheckpointRecord):
            stream.closed = record.closing
            if self._keys is not None:
                return self._of_checkpoint(stream, record, self._keys)
        stream.unsigned += 1
        if isinstance(record, DecisionRecord):
            self._tails[stream.stream].add(record)
        return None

    def _of_checkpoint(
        self, stream: Stream, record: CheckpointRecord, keys: PublicKeys
    ) -> Problem | None:
        if record.key_id not in keys:
            return _problem(
                "bad-signature", record, f"is by the unknown key {quoted(record.key_id)}"
            )
        text = signed_text(record.stream, record.seq, record.prev, record.time, record.closing)
        try:
            keys[record.key_id].verify(base64.b64decode(record.signature), text)
        except (InvalidSignature, ValueError):
            first = stream.last_seq - stream.unsigned
            return _problem("bad-signature", record, f"does not sign records {first} and on")
        stream.unsigned, self._tails[stream.stream] = 0, _Tail()
        return None

    def finish(self) -> list[Stream]:
        for name, stream in self.streams.items():
            if (
                self._keys is not None
                and stream.problem is None
                and self._tails[name].is_overdue(stream)
            ):
                first = stream.last_seq - stream.unsigned + 1
                message = f"No checkpoint signs records {first} and on, though one was due."
                stream.problem = Problem("unsigned", first, None, message)
        return list(self.streams.values())


def _problem(kind: str, record: AnyRecord, problem: str) -> Problem:
    decision_id = record.id if isinstance(record, DecisionRecord) else None
    what = f"decision {shown(decision_id)}" if decision_id else record.__struct_config__.tag
    number = f" {record.seq}" if record.seq else ""
    message = f"Record{number} ({what}, {shown(record.time)}) {problem}."
    return Problem(kind, record.seq or None, decision_id, message)
