"""One record for a refusal that Kubernetes retries for as long as a maintenance lasts."""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from msgspec.structs import replace

from webhook.audit.record import DecisionRecord
from webhook.core.model.decision import RequestType

# The scheduler retries at least every 10 s.
QUIET_SECONDS = 60
LONGEST_SECONDS = 3600
MAX_OPEN = 10_000


@dataclass
class _Repeats:
    first_id: str
    first_seen: float
    last_seen: float
    last: DecisionRecord | None = None
    count: int = 0


class Recorder:
    """Writes a first refusal at once, and its repeats as one more record when they end."""

    def __init__(
        self, write: Callable[[DecisionRecord], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._write = write
        self._clock = clock
        self._open: dict[Hashable, _Repeats] = {}

    def record(self, record: DecisionRecord, generate_name: str = "") -> str:
        """The id under which the decision can be found in the log right now."""
        if record.scope != RequestType.FENCE.value or record.allowed or record.dry_run:
            self._write(record)
            return record.id
        # A controller gives each try at the same Pod a new name.
        name = generate_name or record.name
        key = (record.user.username, record.namespace, name, record.findings, record.policy_digest)
        now = self._clock()
        if repeats := self._open.get(key):
            repeats.last, repeats.last_seen, repeats.count = record, now, repeats.count + 1
            return repeats.first_id
        if len(self._open) >= MAX_OPEN:
            self._close(next(iter(self._open)))
        self._open[key] = _Repeats(record.id, now, now)
        self._write(record)
        return record.id

    async def run(self) -> None:
        while True:
            await asyncio.sleep(5)
            self.flush_ended()

    def flush_ended(self) -> None:
        now = self._clock()
        for key, each in list(self._open.items()):
            if now - each.last_seen > QUIET_SECONDS or now - each.first_seen > LONGEST_SECONDS:
                self._close(key)

    def flush_all(self) -> None:
        for key in list(self._open):
            self._close(key)

    def _close(self, key: Hashable) -> None:
        repeats = self._open.pop(key)
        if repeats.last is not None:
            self._write(replace(repeats.last, count=repeats.count, repeats=repeats.first_id))
