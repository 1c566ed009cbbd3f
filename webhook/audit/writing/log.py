"""The audit log on standard output, which may block, fill up or close."""

import asyncio
import logging
import os
import select
import stat
import time
from collections import deque

RETRY_SECONDS = 0.005
# How long a refusal waits for its record. Past that, its author is better served by the answer.
MAX_WAIT_SECONDS = 0.5


class Output:
    """Writes at once where it can, and never blocks the event loop. The rest waits in a backlog."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._backlog: deque[memoryview] = deque()
        self._retry: asyncio.TimerHandle | None = None
        self._last_progress = time.monotonic()
        self._written_bytes = 0
        self.backlog_bytes = 0
        # Why the last write failed, until the backlog is empty again.
        self.failure: str | None = None

    def write(self, line: bytes, max_backlog_bytes: int) -> bool:
        """False when the line is dropped, because the backlog has no room for it."""
        if self._backlog and self.backlog_bytes + len(line) > max_backlog_bytes:
            return False
        if not self._backlog:
            self._last_progress = time.monotonic()
        self._backlog.append(memoryview(line))
        self.backlog_bytes += len(line)
        if self._retry is None:
            self._flush()
        return True

    async def catch_up(self) -> bool:
        """Wait until all that came so far is written, and say whether it is."""
        target = self._written_bytes + self.backlog_bytes
        # An output that has been stuck for a while gets no more of anyone's time.
        deadline = min(time.monotonic(), self._last_progress) + MAX_WAIT_SECONDS
        while self._written_bytes < target and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(RETRY_SECONDS)
        return self._written_bytes >= target

    def close(self) -> int:
        """How many lines could not be written."""
        if self._retry is not None:
            self._retry.cancel()
            self._retry = None
        self._write_backlog()
        return len(self._backlog)

    def _flush(self) -> None:
        self._write_backlog()
        self._retry = None
        if self._backlog:
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self._flush)

    def _write_backlog(self) -> None:
        # A pipe that polls as writable takes PIPE_BUF bytes without blocking.
        at_once = None if self._is_file else select.PIPE_BUF
        try:
            while self._backlog and (
                self._is_file or select.select((), (self._descriptor,), (), 0)[1]
            ):
                written = os.write(self._descriptor, self._backlog[0][:at_once])
                self.backlog_bytes -= written
                self._written_bytes += written
                self._last_progress = time.monotonic()
                if rest := self._backlog.popleft()[written:]:
                    self._backlog.appendleft(rest)
        except OSError as error:
            self.failure = error.strerror
        if not self._backlog:
            self.failure = None


log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 16 * 1024 * 1024


class AuditLog:
    def __init__(self, output: Output, max_backlog_bytes: int = MAX_BACKLOG_BYTES) -> None:
        self._output = output
        self._max_backlog_bytes = max_backlog_bytes
        self._is_dropping = False
        self._has_failed = False
        self.dropped = 0

    @property
    def backlog_bytes(self) -> int:
        return self._output.backlog_bytes

    def write(self, line: bytes) -> None:
        if not self.backlog_bytes:
            self._is_dropping = self._has_failed = False
        if not self._output.write(line, self._max_backlog_bytes):
            self.dropped += 1
            if not self._is_dropping:
                log.error("Audit records are being dropped: standard output takes no more.")
            self._is_dropping = True
        if self._output.failure and not self._has_failed:
            log.error("Audit records cannot be written: %s.", self._output.failure)
            self._has_failed = True

    async def catch_up(self) -> bool:
        """Wait until all that came so far is written, and say whether it is."""
        has_dropped = self._is_dropping
        return await self._output.catch_up() and not has_dropped

    def close(self) -> None:
        if unwritten := self._output.close():
            log.error("%d audit records could not be written before exit.", unwritten)
