"""Checking the chains, one record at a time. Memory grows with streams and notes, not records."""

import base64
from bisect import insort
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from operator import attrgetter

import msgspec
from cryptography.exceptions import InvalidSignature
from msgspec import Struct

from webhook.audit.chain import (
    CHECKPOINT_RECORDS,
    GENESIS,
    is_intact,
    signed_fields,
    signed_text,
)
from webhook.audit.keys import PublicKeys
from webhook.audit.reading.lines import Entry
from webhook.audit.record import (
    LOSSES,
    ChainedRecord,
    CheckpointRecord,
    DecisionRecord,
    Head,
    Note,
    Omission,
    Omitted,
    PolicyRecord,
    StatusRecord,
    Store,
    WitnessRecord,
)
from webhook.core.model.objects import Record
from webhook.core.model.text import quoted, shown

# A server with a key signs far more often, so a longer unsigned run has lost its checkpoints.
# A record of repeats is dated up to 65 s before it is written, which this allows for.
_LONGEST_UNSIGNED = timedelta(minutes=2)
_MOST_UNSIGNED = CHECKPOINT_RECORDS + 10
_MOST_PROBLEMS = 1000


class Problem(Record, frozen=True):
    # altered, missing, reordered, bad-signature, unsigned, unchained, cut-off or removed.
    kind: str
    seq: int | None
    id: str | None
    message: str
    # When it is about a run of records, the last of them.
    last_seq: int | None = None
    # From this record up to the problem, no signature vouches for any.
    unconfirmed_from: int | None = None
    # The time of the last good signature ahead of it.
    after: datetime | None = None


class Stream(Struct, rename="camel"):
    stream: str
    first_seq: int
    last_seq: int
    last_hash: str
    first_time: str
    last_time: str = ""
    records: int = 0
    decisions: int = 0
    # Records after the last good signature.
    unsigned: int = 0
    closed: bool = False
    # The first of `problems`.
    problem: Problem | None = None
    problems: list[Problem] = []
    # Records that the cluster's store left out, and that a signed note accounts for.
    omitted: int = 0
    # When it was last known to run.
    signed_until: datetime | None = None
    has_head: bool = False
    # From its heads.
    serving_since: datetime | None = None
    checked_until: datetime | None = None
    is_checking: bool = False
    key_ids: list[str] = []
    signed_seq: int = 0
    # The first and last of each run of records that stands inside a note's, where no signature
    # reaches it, and the hashes that such notes vouch for all the same.
    unconfirmed: list[tuple[int, int]] = []
    kept: list[str] = []

    def is_signed(self, record: ChainedRecord) -> bool:
        seq = record.seq or 0
        is_unconfirmed = any(first <= seq <= last for first, last in self.unconfirmed)
        return record.hash in self.kept or (seq <= self.signed_seq and not is_unconfirmed)


class _Chain:
    """One stream, as far as it has been read."""

    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.head: Head | None = None
        self.witnessed: Head | None = None
        # Notes can overlap. Those that lie ahead are in order.
        self.notes_ahead: list[Omitted] = []
        self.notes_begun: list[Omitted] = []
        self.checked_until: datetime | None = None
        self.key_ids: set[str] = set()
        self.stores: tuple[Store, ...] = ()
        # Whether a record was read, other than a policy or a status, which outlast their time.
        self.has_started = False
        self.was_ever_signed = False
        # Of the first and the last decision since the last signature.
        self.unsigned_times: list[datetime] = []
        self.bad_notes: list[Problem] = []


class Verifier:
    def __init__(
        self,
        keys: PublicKeys | None,
        anchors: dict[str, tuple[int, str]] | None = None,
        *,
        may_start_late: bool = False,
        store: Store | None = None,
    ) -> None:
        """What was written to `store` must be there whole. A log may be one of several."""
        self._keys = keys
        self._anchors = anchors or {}
        self._may_start_late = may_start_late
        self._store = store
        self._chains: dict[str, _Chain] = defaultdict(_Chain)
        # Streams that others saw, and that this source need not have.
        self.absent: list[Head] = []
        self.bad_notes: set[bytes] = set()
        self._aged_out: list[datetime] = []

    def add(self, entry: Entry) -> None:
        line, record = entry
        chain = self._chains[record.stream or ""]
        if isinstance(record, Note):
            self._add_note(chain, line, record)
            return
        stream = chain.stream = chain.stream or self._begin(chain, record)
        stream.records += 1
        stream.last_time = record.time
        if self._follows(chain, stream, line, record):
            self._take(chain, stream, record)
        chain.has_started |= not isinstance(record, PolicyRecord | StatusRecord)

    def _begin(self, chain: _Chain, first: ChainedRecord) -> Stream:
        name = first.stream or ""
        seq, last_hash = self._anchors.get(name, (0, GENESIS))
        is_kept_here = chain.head and self._store in chain.head.stores
        if self._may_start_late and not is_kept_here and first.seq and first.prev:
            seq, last_hash = first.seq - 1, first.prev
        return Stream(name, seq + 1, seq, last_hash, first.time)

    def _add_note(self, chain: _Chain, line: bytes, note: Note) -> None:
        if why := self._why_not_signed(note, lambda: signed_fields(msgspec.json.decode(line))):
            message = f"Its {note.type_name} note of {shown(note.time)} {why}."
            chain.bad_notes.append(Problem("bad-signature", None, None, message))
            self.bad_notes.add(line)
        elif isinstance(note, Omitted):
            insort(chain.notes_ahead, note, key=lambda each: -each.first_seq)
            self._aged_out += [note.moment] if Omission.AGED_OUT in note.reasons else []
        else:
            chain.head = _later(chain.head, note)
            checked = filter(None, (chain.checked_until, note.checked_until))
            chain.checked_until = max(checked, default=None)
            if chain.stream:
                self._compare_with_head(chain, chain.stream)

    def _follows(self, chain: _Chain, stream: Stream, line: bytes, record: ChainedRecord) -> bool:
        """After a break the chain goes on from this record, so that later breaks show too."""
        if not (record.stream and record.seq and record.hash):
            _report(
                stream, _problem("unchained", record, "is in no chain, so nothing vouches for it")
            )
            return False
        self._bridge(chain, stream, record.seq - 1, record.prev or "")
        expected, is_altered = stream.last_seq + 1, not is_intact(line)
        if record.seq < expected and not is_altered:
            _report_out_of_place(stream, record)
            return False
        if record.seq > expected:
            hint = (
                " A rotated log needs --partial, and an export --all."
                if stream.records == 1
                else ""
            )
            message = f"Record {expected} is missing: the next one is {record.seq}.{hint}"
            _report(stream, Problem("missing", expected, None, message, record.seq - 1))
        elif record.prev != stream.last_hash and not is_altered:
            _report_replaced(stream, f"that record {expected} follows")
        if is_altered:
            _report(stream, _problem("altered", record, "does not match its own hash"))
        elif stream.closed:
            _report(stream, _problem("altered", record, "comes after the stream was closed"))
        if record.seq >= expected:
            stream.last_seq, stream.last_hash = record.seq, record.hash
        return not is_altered

    def _bridge(self, chain: _Chain, stream: Stream, seq: int, its_hash: str) -> None:
        """Go on to record `seq`, as far as signed notes stand in for those up to there."""
        while note := self._note_on(chain, stream.last_seq + 1):
            stream.kept += (each for each in note.kept if each not in stream.kept)
            is_its_start = note.first_seq == stream.last_seq + 1
            if is_its_start and note.prev != stream.last_hash:
                _report_replaced(stream, "that the next note follows")
            elif is_its_start:
                _signed(chain, stream, note.moment, is_checked=self._keys is not None)
            if stream.last_seq >= seq:
                return
            if stream.signed_seq < stream.last_seq:
                stream.unconfirmed.append((stream.signed_seq + 1, stream.last_seq))
            end = (note.last_seq, note.last_hash) if note.last_seq <= seq else (seq, its_hash)
            stream.omitted += end[0] - stream.last_seq
            stream.last_seq, stream.last_hash = end
            self._compare_with_head(chain, stream)

    def _note_on(self, chain: _Chain, seq: int) -> Omitted | None:
        """One that starts there comes first, since it signs the record before."""
        while chain.notes_ahead and chain.notes_ahead[-1].first_seq <= seq:
            chain.notes_begun.append(chain.notes_ahead.pop())
        chain.notes_begun = [each for each in chain.notes_begun if each.last_seq >= seq]
        notes = (each for each in chain.notes_begun if self._stands_in(chain, each))
        return max(notes, key=lambda each: (each.first_seq == seq, each.last_seq), default=None)

    def _stands_in(self, chain: _Chain, note: Omitted) -> bool:
        """A note speaks of the cluster's store, and anyone can copy it into a database."""
        if self._store is not Store.DATABASE:
            return True
        if Omission.AGED_OUT in note.reasons:
            # Like retention, it takes only the start of a stream.
            return not chain.has_started
        stores = chain.head.stores if chain.head else chain.stores
        return stores == (Store.CLUSTER,) or note.reasons.keys().isdisjoint(LOSSES)

    def _take(self, chain: _Chain, stream: Stream, record: ChainedRecord) -> None:
        stream.unsigned += 1
        if isinstance(record, DecisionRecord):
            stream.decisions += 1
            times = [*chain.unsigned_times, record.moment]
            chain.unsigned_times = [min(times), max(times)]
        elif isinstance(record, StatusRecord):
            chain.stores = record.stores
        elif isinstance(record, WitnessRecord):
            other = self._chains[record.head.stream]
            other.witnessed = _later(other.witnessed, record.head)
        elif isinstance(record, CheckpointRecord):
            stream.closed = record.closing
            text = signed_text(record.stream, record.seq, record.prev, record.time, record.closing)
            if why := self._why_not_signed(record, lambda: text):
                first = stream.last_seq - stream.unsigned + 1
                _report(stream, _problem("bad-signature", record, f"{why}, from record {first} on"))
            else:
                _signed(chain, stream, record.moment, is_checked=self._keys is not None)
        self._compare_with_head(chain, stream)

    def _compare_with_head(self, chain: _Chain, stream: Stream) -> None:
        if chain.head and chain.head.last_seq == stream.last_seq:
            if chain.head.last_hash != stream.last_hash:
                _report_replaced(stream, "that the stream's head signs")
            else:
                _signed(chain, stream, chain.head.moment, is_checked=self._keys is not None)

    def _why_not_signed(
        self, record: CheckpointRecord | Note, text: Callable[[], bytes]
    ) -> str | None:
        if self._keys is None:
            return None
        if record.key_id not in self._keys:
            return f"is by the unknown key {quoted(record.key_id)}"
        try:
            self._keys[record.key_id].verify(base64.b64decode(record.signature), text())
        except (InvalidSignature, ValueError):
            return "does not match its signature"
        self._chains[record.stream or ""].key_ids.add(record.key_id)
        return None

    def finish(self) -> list[Stream]:
        for name, chain in self._chains.items():
            head = _later(chain.witnessed, chain.head) if chain.head else chain.witnessed
            if chain.stream is None:
                self._account_for_no_record(name, chain, head)
            elif head:
                self._check_the_end(chain, chain.stream, head)
            else:
                self._bridge(chain, chain.stream, 0, "")
            if chain.stream:
                chain.stream.serving_since = head.serving_since if head else None
                self._check_the_signatures(chain, chain.stream)
        return [each.stream for each in self._chains.values() if each.stream]

    def _account_for_no_record(self, name: str, chain: _Chain, head: Head | None) -> None:
        seq, last_hash = self._anchors.get(name, (0, GENESIS))
        when = head.time if head else ""
        since = head.serving_since.isoformat() if head and head.serving_since else when
        stream = Stream(name, seq + 1, seq, last_hash, since, when)
        if head:
            self._bridge(chain, stream, head.last_seq, head.last_hash)
            self._compare_with_head(chain, stream)
        if head and stream.last_seq < head.last_seq:
            # A Pod's log can name a stream that the store has long let go.
            is_old = chain.head is None and any(each >= head.moment for each in self._aged_out)
            if is_old and not (self._store is Store.DATABASE and self._store in head.stores):
                return
            if self._store not in head.stores:
                self.absent.append(head)
                return
            message = f"It had {head.last_seq} records at {shown(when)}, and none is left."
            _report(stream, Problem("removed", stream.last_seq + 1, None, message, head.last_seq))
        if stream.problem or chain.bad_notes or (chain.head and stream.last_seq):
            chain.stream = stream

    def _check_the_end(self, chain: _Chain, stream: Stream, head: Head) -> None:
        self._bridge(chain, stream, head.last_seq, head.last_hash)
        if stream.last_seq < head.last_seq:
            message = (
                f"It ends at record {stream.last_seq}, and had {head.last_seq} at "
                f"{shown(head.time)}."
            )
            _report(stream, Problem("cut-off", stream.last_seq + 1, None, message, head.last_seq))
            stream.last_time = head.time
        elif stream.last_seq == head.last_seq and stream.last_hash != head.last_hash:
            _report_replaced(stream, "that the stream's head signs")

    def _check_the_signatures(self, chain: _Chain, stream: Stream) -> None:
        stream.has_head = chain.head is not None
        stream.is_checking = bool(chain.head and chain.head.looked_until)
        stream.checked_until, stream.key_ids = chain.checked_until, sorted(chain.key_ids)
        for each in chain.bad_notes:
            _report(stream, each)
        if stream.problem:
            return
        needs_a_head = self._store in chain.stores and stream.signed_until and not stream.closed
        if needs_a_head and not stream.has_head:
            message = "It is not closed and its head is gone, so its end may be too."
            _report(stream, Problem("cut-off", stream.last_seq + 1, None, message))
        elif self._keys is not None and _is_overdue(chain, stream):
            first = stream.last_seq - stream.unsigned + 1
            message = f"No checkpoint signs records {first} and on, though one was due."
            _report(stream, Problem("unsigned", first, None, message, stream.last_seq))


def _later(one: Head | None, other: Head) -> Head:
    return max(one or other, other, key=attrgetter("last_seq", "moment"))


def _signed(chain: _Chain, stream: Stream, moment: datetime, *, is_checked: bool = True) -> None:
    stream.signed_until = max(stream.signed_until or moment, moment)
    stream.signed_seq = stream.last_seq
    if is_checked:
        stream.unsigned, chain.unsigned_times, chain.was_ever_signed = 0, [], True


def _is_overdue(chain: _Chain, stream: Stream) -> bool:
    if not chain.unsigned_times:
        return False
    earliest, latest = chain.unsigned_times
    is_long = stream.unsigned > _MOST_UNSIGNED or latest - earliest > _LONGEST_UNSIGNED
    return is_long or not chain.was_ever_signed


def _report(stream: Stream, problem: Problem) -> None:
    if problem.kind in ("altered", "missing", "bad-signature", "cut-off") and problem.seq:
        first = stream.last_seq - stream.unsigned + 1
        problem = msgspec.structs.replace(problem, unconfirmed_from=min(first, problem.seq))
        stream.unsigned = 0
    problem = msgspec.structs.replace(problem, after=stream.signed_until)
    if len(stream.problems) < _MOST_PROBLEMS:
        stream.problems.append(problem)
    stream.problem = stream.problems[0]


def _report_replaced(stream: Stream, by_what: str) -> None:
    if not stream.problems or stream.problems[-1].seq != stream.last_seq:
        message = f"Record {stream.last_seq} is not the one {by_what}."
        _report(stream, Problem("altered", stream.last_seq, None, message))


def _report_out_of_place(stream: Stream, record: ChainedRecord) -> None:
    for index, each in enumerate(stream.problems):
        if each.kind == "missing" and each.seq == record.seq:
            moved = _problem("reordered", record, "stands after records that follow it")
            stream.problems[index] = moved
            stream.problem = stream.problems[0]
            return
    hint = "If two saved logs overlap, `audit import` them into a database and verify that"
    _report(stream, _problem("reordered", record, f"is repeated or out of place. {hint}"))


def _problem(kind: str, record: ChainedRecord, problem: str) -> Problem:
    decision_id = record.id if isinstance(record, DecisionRecord) else None
    what = f"decision {shown(decision_id)}" if decision_id else record.type_name
    number = f" {record.seq}" if record.seq else ""
    message = f"Record{number} ({what}, {shown(record.time)}) {problem}."
    return Problem(kind, record.seq or None, decision_id, message)
