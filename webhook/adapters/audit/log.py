"""The audit log on standard output. What it cannot keep is counted, and reported once."""

import logging

from webhook.adapters.audit.output import Output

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
