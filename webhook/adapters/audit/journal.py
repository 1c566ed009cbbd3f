"""One process's stream: decisions, the policy that they were made under, and checkpoints."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from webhook import __version__
from webhook.adapters.audit.chain import CHECKPOINT_RECORDS, CHECKPOINT_SECONDS, Chain
from webhook.adapters.audit.keys import SigningKey
from webhook.adapters.audit.record import AnyRecord, DecisionRecord, PolicyRecord, timestamp
from webhook.core.policy.compiled import Policy

# Logs are rotated, so the policy is said again for whoever has only their end.
POLICY_RECORDS, POLICY_SECONDS = 1000, 3600


class Journal:
    def __init__(self, *sinks: Callable[[bytes], None]) -> None:
        self._sinks = sinks
        self._chain = Chain()
        self._policy: Policy | None = None
        self._policy_seq, self._policy_time = 0, 0.0
        self._signed_seq = 0
        self.key: SigningKey | None = None

    def set_policy(self, policy: Policy) -> None:
        self._policy = policy
        self._policy_seq, self._policy_time = self._chain.seq, time.monotonic()
        record = PolicyRecord(
            time=timestamp(datetime.now(UTC)),
            policy_digest=policy.digest,
            release=__version__,
            own_namespace=policy.own_namespace,
            spec=policy.resolved(),
        )
        self._append(record)

    def set_key(self, key: SigningKey) -> None:
        if self.key is None or self.key.id != key.id:
            self.key = key
            self._sign()

    def write(self, record: DecisionRecord) -> None:
        if self._policy and (
            self._chain.seq - self._policy_seq >= POLICY_RECORDS
            or time.monotonic() - self._policy_time > POLICY_SECONDS
        ):
            self.set_policy(self._policy)
        self._append(record)
        if self._chain.seq - self._signed_seq >= CHECKPOINT_RECORDS:
            self._sign()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(CHECKPOINT_SECONDS)
            if self._chain.seq > self._signed_seq:
                self._sign()

    def close(self) -> None:
        self._sign(closing=True)

    def _sign(self, *, closing: bool = False) -> None:
        if self.key is not None:
            self._append(self._chain.checkpoint(self.key, closing=closing))
            self._signed_seq = self._chain.seq

    def _append(self, record: AnyRecord) -> None:
        line = self._chain.line_for(record)
        for sink in self._sinks:
            sink(line)
