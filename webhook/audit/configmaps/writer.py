"""Writing this process's records and head to the cluster, in batches and off the request path."""

import asyncio
import gzip
import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import msgspec

from webhook.audit.chain import GENESIS
from webhook.audit.configmaps.segments import Heads, Segments
from webhook.audit.configmaps.selection import Selection
from webhook.audit.keys import SigningKey
from webhook.audit.record import Head, Store, now_as_timestamp
from webhook.audit.writing.journal import Journal
from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import Notifier

log = logging.getLogger(__name__)

LAST_WRITE_SECONDS = 5.0
# An idle stream publishes its head at every third flush.
_FLUSHES_PER_HEAD = 3
MAX_BACKLOG_BYTES = 32 * 1024 * 1024
# A batch is cut at these sizes, plain and compressed, and batches are this far apart.
_BATCH_TEXT_BYTES, _BATCH_BYTES, BATCH_SECONDS = 1024 * 1024, 64 * 1024, 0.1
_DECISION = b'{"type":"decision"'


class ClusterWriter:
    def __init__(self, api: Api, namespace: str, journal: Journal, flush_seconds: float) -> None:
        self.flush_seconds = flush_seconds
        self._journal = journal
        self._stream = journal.chain.stream
        self.heads = Heads(api, namespace)
        self.segments = Segments(api, namespace)
        self.selection = Selection(self._stream)
        self._backlog: list[bytes] = []
        self._backlog_bytes = 0
        # What is chosen and packed, and the head to publish once that is stored.
        self._batches: deque[bytes] = deque()
        self._then: dict[str, str | None] = {}
        self._ended: dict[str, list[bytes]] = {}
        self._is_announced = False
        self._head_is_due = 0.0
        self._one_at_a_time = asyncio.Lock()
        self._has_a_batch = Notifier()
        self.is_up = True

    @property
    def keeps_records(self) -> bool:
        return Store.CLUSTER in self._journal.stores

    def add(self, line: bytes) -> None:
        # The few records that say what is in force get room of their own.
        room = MAX_BACKLOG_BYTES if line.startswith(_DECISION) else 1.5 * MAX_BACKLOG_BYTES
        if self.keeps_records and self._backlog_bytes + len(line) <= room:
            self._backlog.append(line)
            self._backlog_bytes += len(line)
            if self._backlog_bytes >= _BATCH_TEXT_BYTES:
                self._has_a_batch.notify()

    def retire(self, stream: str, notes: list[bytes]) -> None:
        """Move the last notes of a stream that has ended in among the records."""
        self._ended[stream] = notes

    def publish_soon(self) -> None:
        self._head_is_due = 0.0

    async def run(self) -> None:
        while True:
            # A write that is under way at shutdown goes on, and `close` waits for it.
            await asyncio.shield(self.flush())
            await asyncio.sleep(BATCH_SECONDS if self.is_up else self.flush_seconds)
            if self._is_announced and self.is_up:
                await self._has_a_batch.wait(self.flush_seconds - BATCH_SECONDS)

    async def close(self) -> None:
        self.publish_soon()
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WRITE_SECONDS):
                await self.flush()
        if self._journal.key and (self._batches or self._backlog):
            log.error("The last audit records are only in the log, and not in the cluster.")

    async def flush(self) -> None:
        async with self._one_at_a_time:
            if (key := self._journal.key) is None:
                return
            try:
                await self._announce()
                await self._send(key)
                await self._take_backlog(key)
                await self._send(key)
                self.is_up = True
            except ApiError as error:
                if self.is_up:
                    log.error("Audit records wait in memory. The cluster takes none: %s", error)
                self.is_up = False

    async def _announce(self) -> None:
        """So that no stream has records in the cluster and no head."""
        if not self._is_announced:
            head = self._journal.head_at(0, GENESIS, now_as_timestamp())
            await self.heads.publish({self._stream: head.decode()})
            if self.keeps_records:
                await self.segments.find_the_end()
            self._is_announced = True

    async def _take_backlog(self, key: SigningKey) -> None:
        head = self._journal.head()
        lines, self._backlog, self._backlog_bytes = self._backlog, [], 0
        ended, self._ended = self._ended, {}
        if self.keeps_records:
            scarce = self.segments.is_scarce
            end = msgspec.json.decode(head, type=Head)
            chosen = self.selection.kept(lines, end, key, is_scarce=scarce)
            notes = [line + b"\n" for each in ended.values() for line in each]
            self._batches += await asyncio.to_thread(list, _batches_of(chain(chosen, notes)))
        if self._batches or ended or time.monotonic() >= self._head_is_due:
            self._head_is_due = time.monotonic() + _FLUSHES_PER_HEAD * self.flush_seconds
            run = self.selection.open_run
            ours = (run.line(key) if run else b"") + head
            self._then = {**dict.fromkeys(ended), self._stream: ours.decode()}

    async def _send(self, key: SigningKey) -> None:
        while self._batches:
            await self.segments.append(self._batches[0], key)
            self._batches.popleft()
            await asyncio.sleep(BATCH_SECONDS if self._batches else 0)
        if self._then:
            await self.heads.publish(self._then)
            self._then = {}


def _batches_of(lines: Iterable[bytes]) -> Iterator[bytes]:
    batch: list[bytes] = []
    size = 0
    for line in lines:
        batch.append(line)
        if (size := size + len(line)) >= _BATCH_TEXT_BYTES:
            yield from _packed(batch)
            batch, size = [], 0
    if batch:
        yield from _packed(batch)


def _packed(lines: list[bytes]) -> Iterator[bytes]:
    packed = gzip.compress(b"".join(lines), 6)
    if len(packed) <= _BATCH_BYTES or len(lines) == 1:
        yield packed
    else:
        yield from _packed(lines[: len(lines) // 2])
        yield from _packed(lines[len(lines) // 2 :])
