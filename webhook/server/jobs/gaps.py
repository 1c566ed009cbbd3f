"""The times in which writes could go unjudged, from when one opens until it has been reviewed."""

import asyncio
from collections import deque
from datetime import UTC, datetime, timedelta

from webhook.audit.writing.journal import Journal
from webhook.core.policy.compiled import Policy
from webhook.core.policy.strength import refusing_rules
from webhook.server.jobs.gap_review import GapReview

# The API server takes a moment to act on a webhook configuration.
_LAG = timedelta(seconds=1)


class Gaps:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open_since: datetime | None = None
        self._ended: deque[tuple[datetime, datetime]] = deque()
        self._refusing: set[str] = set()
        # A policy may mean to leave a rule lowered, so these are not handed to the next replica.
        self._lowered: dict[str, datetime] = {}

    def open(self, since: datetime) -> None:
        self._open_since = min(self._open_since or since, since)
        self._publish()

    def close(self) -> None:
        if since := self._open_since:
            self._open_since = None
            self.add(since, datetime.now(UTC))

    def add(self, since: datetime, until: datetime) -> None:
        if self._open_since:
            self.open(since)
            return
        self._ended.append((since, until + _LAG))
        self._publish()

    def follow(self, policy: Policy) -> None:
        """A rule that is ignored leaves no record of what it would have refused."""
        now = datetime.now(UTC)
        refusing = refusing_rules(policy.resolved())
        self._lowered |= dict.fromkeys(self._refusing - refusing, now)
        self._refusing = refusing
        if restored := [self._lowered.pop(name) for name in refusing & self._lowered.keys()]:
            self.add(min(restored), now)

    async def run(self, review: GapReview) -> None:
        while True:
            await asyncio.sleep(0.5)
            if due := [each for each in self._ended if each[1] < datetime.now(UTC)]:
                # One listing serves them all, however often something flaps.
                await review.record(min(e[0] for e in due), max(e[1] for e in due))
                for each in due:
                    self._ended.remove(each)
                self._publish()

    def _publish(self) -> None:
        starts = filter(None, (self._open_since, *(since for since, _ in self._ended)))
        self._journal.gap_since = min(starts, default=None)
