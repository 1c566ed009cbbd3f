"""Following the other replicas' heads: to vouch that they ran, and to find a time when none did."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from webhook.audit.configmaps.segments import notes_in
from webhook.audit.configmaps.writer import ClusterWriter
from webhook.audit.record import Head, WitnessRecord, now_as_timestamp
from webhook.audit.writing.journal import Journal
from webhook.cluster.named import Notifier
from webhook.server.jobs.gaps import Gaps

# A stream whose head is this old has ended, though it did not say so.
_ENDED = timedelta(minutes=2)


class Peers:
    def __init__(
        self, journal: Journal, writer: ClusterWriter, gaps: Gaps, on_end: Callable[[], None]
    ) -> None:
        self._journal = journal
        self._writer = writer
        self._gaps = gaps
        self._on_end = on_end
        self._notifier = Notifier()
        writer.heads.object.notifiers.append(self._notifier)
        self._heads: dict[str, Head] = {}
        self._witnessed: dict[str, Head] = {}
        self._retired: dict[str, Head] = {}
        self._answers_by: float | None = None
        self._knows_the_past = False

    async def run(self) -> None:
        while True:
            await self._notifier.wait(1)
            if self._writer.heads.object.problem is None:
                lines = self._read()
                if self._journal.key and (started := self._journal.serving_since):
                    self._look_back(started)
                    self._witness(lines)

    def _read(self) -> dict[str, list[bytes]]:
        lines: dict[str, list[bytes]] = defaultdict(list)
        for line, note in notes_in(self._writer.heads.object.raw):
            if note.stream and note.stream != self._journal.chain.stream:
                lines[note.stream].append(line)
                if isinstance(note, Head):
                    earlier = self._heads.get(note.stream)
                    if note.serving_since and not (earlier and earlier.serving_since):
                        self._writer.publish_soon()
                    self._heads[note.stream] = note
        if self._knows_the_past:
            for known in (self._heads, self._witnessed, self._retired):
                for stream in known.keys() - lines.keys():
                    del known[stream]
        return lines

    def _look_back(self, started: datetime) -> None:
        if self._knows_the_past:
            return
        # A replica answers a new one's start with its next write.
        wait = 2 * self._writer.flush_seconds + 1
        self._answers_by = self._answers_by or time.monotonic() + wait
        earlier = [e for e in self._heads.values() if e.serving_since and e.serving_since < started]
        if last := max(earlier, key=lambda each: each.moment, default=None):
            may_still_run = not all(each.closed or _has_ended(each) for each in earlier)
            if last.moment < started and may_still_run and time.monotonic() < self._answers_by:
                return
            if last.moment < started:
                self._gaps.add(last.moment, started)
        self._knows_the_past = True

    def _witness(self, lines: dict[str, list[bytes]]) -> None:
        for stream in lines.keys() & self._heads.keys():
            head = self._heads[stream]
            is_over = self._knows_the_past and (head.closed or _has_ended(head))
            is_news = (
                self._retired.get(stream) != head if is_over else stream not in self._witnessed
            )
            if is_news and head.last_seq:
                self._witnessed[stream] = head
                self._journal.write(WitnessRecord(time=now_as_timestamp(), head=head))
            if is_news and is_over:
                self._retired[stream] = head
                self._writer.retire(stream, lines[stream])
                if head.gap_since:
                    self._gaps.add(head.gap_since, datetime.now(UTC))
                self._on_end()


def _has_ended(head: Head) -> bool:
    return datetime.now(UTC) - head.moment > _ENDED
