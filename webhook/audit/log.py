"""JSON lines on a file descriptor that may block, fill up or close."""

import asyncio
import json
import logging
import os
import select
from collections import deque

import msgspec

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 16 * 1024 * 1024
RETRY_SECONDS = 0.05


class AuditLog:
    """Writes at once where it can, and never makes admission wait.

    What cannot be written waits in a bounded backlog. Past that bound, records are counted in
    `dropped`.
    """

    def __init__(self, descriptor: int, max_backlog_bytes: int = MAX_BACKLOG_BYTES) -> None:
        self._descriptor = descriptor
        self._max_backlog_bytes = max_backlog_bytes
        self._backlog: deque[memoryview] = deque()
        self._retry: asyncio.TimerHandle | None = None
        self._is_dropping = False
        self._has_failed = False
        self.backlog_bytes = 0
        self.dropped = 0

    def write(self, record: msgspec.Struct) -> None:
        line = _encode(record)
        if self._backlog and self.backlog_bytes + len(line) > self._max_backlog_bytes:
            self.dropped += 1
            if not self._is_dropping:
                log.error("Audit records are being dropped: standard output takes no more.")
            self._is_dropping = True
            return
        self._backlog.append(memoryview(line))
        self.backlog_bytes += len(line)
        if self._retry is None:
            self._flush()

    def close(self) -> None:
        if self._retry is not None:
            self._retry.cancel()
        self._write_backlog()
        if self._backlog:
            log.error("%d audit records could not be written before exit.", len(self._backlog))

    def _flush(self) -> None:
        self._write_backlog()
        loop = asyncio.get_running_loop()
        self._retry = loop.call_later(RETRY_SECONDS, self._flush) if self._backlog else None

    def _write_backlog(self) -> None:
        try:
            # A pipe that polls as writable takes PIPE_BUF bytes without blocking.
            while self._backlog and select.select((), (self._descriptor,), (), 0)[1]:
                written = os.write(self._descriptor, self._backlog[0][: select.PIPE_BUF])
                self.backlog_bytes -= written
                if rest := self._backlog.popleft()[written:]:
                    self._backlog.appendleft(rest)
        except OSError as error:
            if not self._has_failed:
                log.error("Audit records cannot be written: %s.", error.strerror)
            self._has_failed = True
        if not self._backlog:
            self._is_dropping = self._has_failed = False


def _encode(record: msgspec.Struct) -> bytes:
    line = msgspec.json.encode(record)
    if not line.isascii():
        # Some readers break lines at U+2028, and some terminals obey U+009B.
        line = json.dumps(json.loads(line), separators=(",", ":")).encode()
    return line + b"\n"
