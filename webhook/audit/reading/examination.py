"""One pass over a source, which verifies its records and gathers their history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import msgspec

from webhook.audit.attest.timeline import History
from webhook.audit.keys import PublicKeys
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.lines import Entry
from webhook.audit.record import Store
from webhook.audit.trust import ABSENCES, Trust
from webhook.audit.verify import Problem, Stream, Verifier

# A record can speak of the minutes before it was written.
_REACH = timedelta(minutes=10)


@dataclass(frozen=True)
class Examined:
    archive: Archive
    history: History
    trust: Trust

    def trust_during(self, since: datetime | None, until: datetime | None) -> Trust:
        """Without the records that are missing from other times."""

        def concerns(start: datetime | None, end: datetime) -> bool:
            return (not since or since <= end) and (
                not (start and until) or start - _REACH <= until
            )

        streams = []
        for each in self.trust.streams:
            problems = [
                problem
                for problem in each.problems
                # The dates of a stream that was altered say nothing.
                if any(one.kind not in ABSENCES for one in each.problems)
                or concerns(problem.after or each.serving_since, self._end_of(each, problem))
            ]
            streams.append(msgspec.structs.replace(each, problems=problems))
        absent = [each for each in self.trust.absent if concerns(each.serving_since, each.moment)]
        return replace(self.trust, streams=streams, absent=absent)

    def _end_of(self, stream: Stream, absence: Problem) -> datetime:
        """A lost record may have changed the status, so the doubt lasts until the next one."""
        for status in self.history.statuses[stream.stream]:
            if (status.seq or 0) > (absence.seq or 0) and stream.is_signed(status):
                return status.moment
        last = datetime.fromisoformat(stream.last_time)
        return max(last, stream.signed_until or last)


class Examination:
    def __init__(
        self,
        keys: PublicKeys | None,
        anchors: dict[str, tuple[int, str]] | None = None,
        *,
        may_start_late: bool,
        store: Store | None = None,
    ) -> None:
        self._has_keys, self._is_a_log = keys is not None, store is None
        self._verifier = Verifier(keys, anchors, may_start_late=may_start_late, store=store)
        self._history = History()

    def add(self, entry: Entry) -> Entry:
        self._verifier.add(entry)
        self._history.add(entry[1])
        return entry

    def trust(self, faults: list[str]) -> Trust:
        streams = self._verifier.finish()
        return Trust(streams, self._has_keys, faults, self._verifier.absent, self._is_a_log)

    def finish(self, archive: Archive, damage: Sequence[str]) -> Examined:
        for record in archive.context:
            self._history.add(record)
        self._history.sort()
        self._history.horizon = archive.horizon()
        return Examined(archive, self._history, self.trust([*archive.faults, *damage]))


def examine(
    archive: Archive,
    keys: PublicKeys | None,
    store: Store | None,
    *,
    may_start_late: bool,
    damage: Sequence[str] = (),
) -> Examined:
    examination = Examination(keys, archive.anchors(), may_start_late=may_start_late, store=store)
    for entry in archive.in_chain_order():
        examination.add(entry)
    return examination.finish(archive, damage)
