"""Following the other replicas' heads: to vouch that they ran, and to hear what they let in."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from webhook.audit.configmaps.chunks import notes_in
from webhook.audit.configmaps.writer import ClusterWriter
from webhook.audit.record import Head, WitnessRecord
from webhook.audit.writing.journal import Journal
from webhook.cluster.named import Notifier

# A stream whose head is this old has ended, though it did not say so.
_ENDED = timedelta(minutes=2)
# For a watch that lags, and for clocks that differ.
_MARGIN = timedelta(seconds=2)
_MOST_REMEMBERED = 50


def has_ended(head: Head, now: datetime) -> bool:
    return head.closed or now - head.moment > _ENDED


class Peers:
    def __init__(self, journal: Journal, writer: ClusterWriter, on_end: Callable[[], None]) -> None:
        self._journal = journal
        self._writer = writer
        self._on_end = on_end
        self._notifier = Notifier()
        writer.heads.notifiers.append(self._notifier)
        self._patience = timedelta(seconds=max(15, 10 * writer.flush_seconds))
        # The latest of each, also for a while after it has ended.
        self._heads: dict[str, Head] = {}
        self._witnessed: dict[str, Head] = {}
        self.is_informed = False

    @property
    def heads(self) -> Iterable[Head]:
        return self._heads.values()

    def have_checked(self, moment: datetime) -> bool:
        """Whether one of them has recorded all that slipped in up to then."""
        return any(each.checked_until and each.checked_until >= moment for each in self.heads)

    def may_yet_speak_of(self, moment: datetime, *, only_settled: bool) -> bool:
        """`only_settled` waits for `have_checked`, and so not for a replica that has just begun."""
        now = self._journal.now()
        running = [e for e in self.heads if not e.closed and now - e.moment < self._patience]
        if now - moment > self._patience:
            return False
        if only_settled:
            return any(each.checked_until for each in running)
        return any((each.looked_until or moment) < moment + _MARGIN for each in running)

    async def run(self) -> None:
        while True:
            await self._notifier.wait(1)
            if self._writer.heads.problem is None:
                lines = self._read()
                self.is_informed = True
                if self._journal.key and self._journal.serving_since:
                    self._witness(lines)

    def _read(self) -> dict[str, list[bytes]]:
        lines: dict[str, list[bytes]] = defaultdict(list)
        for line, note in notes_in(self._writer.heads.raw):
            if note.stream and note.stream != self._journal.chain.stream:
                lines[note.stream].append(line)
                if isinstance(note, Head):
                    self._heads[note.stream] = note
        for stream in [each for each in self._heads if each not in lines][:-_MOST_REMEMBERED]:
            del self._heads[stream]
        self._witnessed = {key: each for key, each in self._witnessed.items() if key in lines}
        return lines

    def _witness(self, lines: dict[str, list[bytes]]) -> None:
        for stream in lines.keys() & self._heads.keys():
            head, earlier = self._heads[stream], self._witnessed.get(stream)
            is_over = has_ended(head, self._journal.now())
            if head.last_seq and (earlier is None or (is_over and earlier != head)):
                self._witnessed[stream] = head
                said = replace(head, admitted=())
                self._journal.write(WitnessRecord(time=self._journal.time(), head=said))
            if is_over and self._writer.retire(stream, lines[stream]):
                self._on_end()
