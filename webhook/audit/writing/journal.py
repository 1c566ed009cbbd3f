"""One process's stream: its decisions, what they were made under, and proof that it still runs."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from webhook import __version__
from webhook.audit.chain import CHECKPOINT_RECORDS, CHECKPOINT_SECONDS, Chain, signed_line
from webhook.audit.keys import SigningKey
from webhook.audit.record import (
    ChainedRecord,
    Head,
    PolicyRecord,
    Store,
    now_as_timestamp,
)
from webhook.core.model.request import User
from webhook.core.policy.compiled import Policy

# Logs are rotated, so the policy is said again for whoever has only their end.
POLICY_RECORDS, POLICY_SECONDS = 1000, 3600
IDLE_HEAD_SECONDS = 20
# A process that gets no turn for this long has not been answering either.
PAUSE_SECONDS = 15


class Journal:
    def __init__(self, *sinks: Callable[[bytes], None]) -> None:
        self.sinks = list(sinks)
        self.chain = Chain()
        self._policy: Policy | None = None
        self._policy_seq, self._policy_time = 0, 0.0
        self._signed_seq, self._signed_time = 0, time.monotonic()
        self._last_turn = datetime.now(UTC)
        self.key: SigningKey | None = None
        # It is given the start of the pause.
        self.on_pause: Callable[[datetime], None] = lambda _: None
        # These go into each head.
        self.stores: tuple[Store, ...] = ()
        self.serving_since: datetime | None = None
        self.gap_since: datetime | None = None
        self.is_closed = False

    def set_policy(self, policy: Policy, changed_by: User | None = None) -> None:
        earlier, self._policy = self._policy, policy
        self._policy_seq, self._policy_time = self.chain.seq, time.monotonic()
        record = PolicyRecord(
            time=now_as_timestamp(),
            policy_digest=policy.digest,
            release=__version__,
            own_namespace=policy.own_namespace,
            spec=policy.resolved(),
            previous_digest=earlier.digest if earlier and earlier is not policy else None,
            changed_by=changed_by,
        )
        self._append(record)

    def set_key(self, key: SigningKey) -> None:
        if self.key is None or self.key.id != key.id:
            self.key = key
            self._sign()

    def write(self, record: ChainedRecord) -> None:
        if self._policy and (
            self.chain.seq - self._policy_seq >= POLICY_RECORDS
            or time.monotonic() - self._policy_time > POLICY_SECONDS
        ):
            self.set_policy(self._policy)
        self._append(record)
        if self.chain.seq - self._signed_seq >= CHECKPOINT_RECORDS:
            self._sign()

    def head(self) -> bytes:
        """As of now. Empty while there is no key."""
        self._notice_a_pause()
        return self.head_at(self.chain.seq, self.chain.last_hash, now_as_timestamp())

    def head_at(self, seq: int, last_hash: str, when: str) -> bytes:
        """Safe to call from another thread."""
        head = Head(
            time=when,
            stream=self.chain.stream,
            last_seq=seq,
            last_hash=last_hash,
            stores=self.stores,
            closed=self.is_closed and seq == self.chain.seq,
            serving_since=self.serving_since,
            gap_since=self.gap_since,
        )
        return signed_line(head, self.key) if self.key else b""

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._notice_a_pause()
            waited = time.monotonic() - self._signed_time
            if self.chain.seq > self._signed_seq and waited >= CHECKPOINT_SECONDS:
                self._sign()
            elif waited >= IDLE_HEAD_SECONDS and (head := self.head()):
                self._signed_time = time.monotonic()
                self._send(head)

    def close(self) -> None:
        self._notice_a_pause()
        self._sign(closing=True)
        self.is_closed = True

    def _notice_a_pause(self) -> None:
        earlier, self._last_turn = self._last_turn, datetime.now(UTC)
        if (self._last_turn - earlier).total_seconds() > PAUSE_SECONDS and not self.is_closed:
            self.on_pause(earlier)

    def _sign(self, *, closing: bool = False) -> None:
        if self.key is not None:
            self._append(self.chain.checkpoint(self.key, closing=closing))
            self._signed_seq, self._signed_time = self.chain.seq, time.monotonic()

    def _append(self, record: ChainedRecord) -> None:
        self._send(self.chain.line_for(record))

    def _send(self, line: bytes) -> None:
        for sink in self.sinks:
            sink(line)
