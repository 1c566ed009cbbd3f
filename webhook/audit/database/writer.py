"""Storing records from a thread, so that admission never waits for the database."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import islice

from webhook.audit.database import rows
from webhook.audit.database.connection import Database
from webhook.audit.record import Note, decode_record
from webhook.core.model.errors import InputError

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 32 * 1024 * 1024
BATCH_SECONDS, RETRY_SECONDS, LAST_WRITE_SECONDS = 0.2, 1.0, 5.0
PRUNE_SECONDS = 3600


class StoreWriter:
    def __init__(
        self,
        url: str,
        retention: timedelta | None,
        max_backlog_bytes: int = MAX_BACKLOG_BYTES,
        head_at: Callable[[int, str, str], bytes] = lambda *_: b"",
    ) -> None:
        self._head_at = head_at
        self._database = Database(url)
        self._retention = retention
        self._max_backlog_bytes = max_backlog_bytes
        self._backlog: deque[bytes] = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._failure = ""
        self._is_dropping = False
        self._next_prune = 0.0
        self.is_up = False
        self.backlog_bytes = 0
        self.dropped = 0
        if self._database.file:
            # A wrong path will not fix itself, so it stops the start.
            self._database.prepare()
        self._thread = threading.Thread(target=self._run, name="audit-store", daemon=True)
        self._thread.start()

    def add(self, line: bytes) -> None:
        with self._lock:
            if self.backlog_bytes + len(line) <= self._max_backlog_bytes:
                self._backlog.append(line)
                self.backlog_bytes += len(line)
                return
        self.dropped += 1
        if not self._is_dropping:
            log.error("The audit database is too far behind. Fill its gap with `audit import`.")
        self._is_dropping = True

    def close(self) -> None:
        self._closing.set()
        self._thread.join(LAST_WRITE_SECONDS)
        if self._backlog:
            log.error(
                "%d records are not in the audit database. `audit import` adds them.",
                len(self._backlog),
            )

    def _run(self) -> None:
        while True:
            is_last = self._closing.is_set()
            try:
                self._catch_up()
            except Exception as error:
                # Any other error's text may quote a record.
                failure = str(error) if isinstance(error, InputError) else type(error).__name__
                if not self._failure:
                    log.error("Audit records wait in memory. %s", failure)
                self._failure, self.is_up = failure, False
            if is_last:
                self._database.close()
                return
            self._closing.wait(BATCH_SECONDS if self.is_up else RETRY_SECONDS)

    def _catch_up(self) -> None:
        if not self.is_up:
            self._database.prepare()
        while batch := self._next_batch():
            entries = [(each.rstrip(), decode_record(each)) for each in batch]
            last = entries[-1][1]
            # In the same transaction, so that no record is stored that could be cut off unnoticed.
            if not isinstance(last, Note) and (
                head := self._head_at(last.seq or 0, last.hash or "", last.time)
            ):
                entries.append((head.rstrip(), decode_record(head)))
            with self._database.transaction() as connection:
                rows.insert(connection, entries)
            # Only now: a commit whose answer was lost is sent again, and changes nothing.
            with self._lock:
                self.backlog_bytes -= sum(len(self._backlog.popleft()) for _ in batch)
        if self._failure:
            log.info("The audit database has caught up.")
        self._failure, self.is_up, self._is_dropping = "", True, False
        if self._retention and time.monotonic() > self._next_prune:
            self._next_prune = time.monotonic() + PRUNE_SECONDS
            with self._database.transaction() as connection:
                rows.prune(connection, datetime.now(UTC) - self._retention)

    def _next_batch(self) -> list[bytes]:
        with self._lock:
            return list(islice(self._backlog, rows.BATCH_RECORDS))
