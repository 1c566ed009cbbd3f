"""Which of a stream's records the cluster keeps. A signed note stands in for each run of others."""

import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from webhook.audit.chain import GENESIS, signed_line
from webhook.audit.keys import SigningKey
from webhook.audit.record import (
    ChainedRecord,
    CheckpointRecord,
    DecisionRecord,
    Head,
    Note,
    Omission,
    Omitted,
    PolicyRecord,
    decode_record,
    timestamp,
)
from webhook.core.model.text import shown

# Each caller's share once room is scarce, in bytes of records that are compressed one by one.
# That is about 400 typical ones at once, and then one a minute.
BURST_BYTES, BYTES_PER_SECOND = 600_000, 25
_MOST_USERS = 20
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass
class Run:
    """Records in a row that are not kept."""

    stream: str
    first_seq: int
    prev: str
    since: datetime
    last_seq: int = 0
    last_hash: str = ""
    until: datetime = _NEVER
    reasons: Counter[Omission] = field(default_factory=Counter)
    users: Counter[str] = field(default_factory=Counter)

    def reach(self, seq: int, its_hash: str, moment: datetime) -> None:
        if seq > self.last_seq:
            self.last_seq, self.last_hash = seq, its_hash
        self.since, self.until = min(self.since, moment), max(self.until, moment)

    def count(self, record: DecisionRecord, reason: Omission) -> None:
        self.reasons[reason] += record.count
        if not record.dry_run:
            self.users[shown(record.user.username)] += record.count

    def line(self, key: SigningKey, kept: Iterable[str] = ()) -> bytes:
        note = Omitted(
            time=timestamp(self.until),
            stream=self.stream,
            first_seq=self.first_seq,
            prev=self.prev,
            last_seq=self.last_seq,
            last_hash=self.last_hash,
            since=self.since,
            reasons=dict(self.reasons),
            users=dict(self.users.most_common(_MOST_USERS)),
            kept=tuple(kept),
        )
        return signed_line(note, key)


class Selection:
    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._seq, self._hash, self._moment = 0, GENESIS, datetime.now(UTC)
        # By caller, when their share is whole again.
        self._rested_at: dict[str, float] = {}
        self.open_run: Run | None = None
        self.left_out: Counter[Omission] = Counter()

    def kept(
        self, lines: Iterable[bytes], head: Head, key: SigningKey, *, is_scarce: bool
    ) -> Iterator[bytes]:
        """`lines` lead up to `head`, with holes where the backlog was full."""
        now = time.monotonic()
        self._rested_at = {user: at for user, at in self._rested_at.items() if at > now}
        for line in lines:
            record = decode_record(line)
            if isinstance(record, Note):
                continue
            end = record.seq or 0, record.hash or "", record.moment
            self._skip_to(end[0] - 1, record.prev or "", record.moment)
            reason = self._why_not(line, record, is_scarce)
            if reason or (self.open_run and _only_repeats(record)):
                run = self._extend(*end)
                if reason and isinstance(record, DecisionRecord):
                    run.count(record, reason)
                    self.left_out[reason] += 1
                continue
            if self.open_run:
                yield self.open_run.line(key)
            self._seq, self._hash, self._moment = end
            self.open_run = None
            yield line
        self._skip_to(head.last_seq, head.last_hash, head.moment)

    def _skip_to(self, seq: int, its_hash: str, moment: datetime) -> None:
        if lost := seq - self._seq:
            since = self._moment
            run = self._extend(seq, its_hash, moment)
            run.since = min(run.since, since)
            run.reasons[Omission.BACKLOG_FULL] += lost
            self.left_out[Omission.BACKLOG_FULL] += lost

    def _extend(self, seq: int, its_hash: str, moment: datetime) -> Run:
        self.open_run = self.open_run or Run(self._stream, self._seq + 1, self._hash, moment)
        self.open_run.reach(seq, its_hash, moment)
        self._seq, self._hash, self._moment = seq, its_hash, moment
        return self.open_run

    def _why_not(self, line: bytes, record: ChainedRecord, is_scarce: bool) -> Omission | None:
        if not isinstance(record, DecisionRecord):
            return None
        if record.dry_run:
            return Omission.DRY_RUN
        if not is_scarce or any(each.override_reason for each in record.findings):
            return None
        user, now = record.user.username, time.monotonic()
        rested_at = max(self._rested_at.get(user, now), now)
        if rested_at - now > BURST_BYTES / BYTES_PER_SECOND:
            return Omission.NOISY_CALLER
        self._rested_at[user] = rested_at + len(zlib.compress(line, 1)) / BYTES_PER_SECOND
        return None


def _only_repeats(record: ChainedRecord) -> bool:
    """Keeping these would let a steady flow of dry runs fill the store."""
    if isinstance(record, PolicyRecord):
        return record.previous_digest is None
    return isinstance(record, CheckpointRecord) and not record.closing
