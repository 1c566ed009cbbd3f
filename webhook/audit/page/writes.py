"""Decisions as the writes that people made: one apply is one row, whatever its phases."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from webhook.audit.reading.archive import Archive
from webhook.audit.reading.filters import Filter
from webhook.audit.record import OUTCOMES, DecisionRecord
from webhook.core.model.findings import Finding
from webhook.core.model.paths import value_at
from webhook.core.model.request import Phase

# The API server gives each phase an id of its own, so they are matched by who, what and when.
_BETWEEN_PHASES = timedelta(seconds=5)


@dataclass
class Write:
    # The last phase first.
    records: list[DecisionRecord]

    @property
    def record(self) -> DecisionRecord:
        return self.records[0]

    @property
    def outcome(self) -> str:
        return min((each.outcome for each in self.records), key=OUTCOMES.index)

    @property
    def findings(self) -> list[Finding]:
        return [finding for each in self.records for finding in each.findings]


def writes(archive: Archive, wanted: Filter) -> Iterator[Write]:
    """The newest first."""
    # A first phase that was allowed may belong to a write that was refused.
    wider = wanted if wanted.outcome == "refused" else replace(wanted, outcome=None)
    found = _joined(record for _, record in archive.decisions(wider))
    return (each for each in found if wanted.outcome in (None, each.outcome))


def _joined(records: Iterable[DecisionRecord]) -> Iterator[Write]:
    waiting: deque[tuple[datetime, Write, Sequence[object]]] = deque()
    unpaired: dict[object, Write] = {}
    for record in records:
        moment = record.moment
        while waiting and waiting[0][0] - moment > _BETWEEN_PHASES:
            _, done, keys = waiting.popleft()
            for key in keys:
                if unpaired.get(key) is done:
                    del unpaired[key]
            yield done
        caller = record.user, record.operation, record.kind, record.namespace, record.dry_run
        is_first = record.phase is Phase.MUTATE
        later = unpaired.get((caller, record.name)) if is_first and record.allowed else None
        if later and len(later.records) == 1:
            later.records.append(record)
            continue
        # In the first phase, a name that is to be generated is only its prefix.
        prefix = str(value_at(record.object, ("metadata", "generateName")) or record.name)
        names = () if is_first else (record.name, prefix)
        waiting.append((moment, write := Write([record]), keys := [(caller, e) for e in names]))
        unpaired |= dict.fromkeys(keys, write)
    yield from (write for _, write, _ in waiting)


@dataclass
class Tally:
    rows: int = 0
    decisions: int = 0
    # These four count refusals only.
    minutes: Counter[int] = field(default_factory=Counter)
    refused_by: Counter[str] = field(default_factory=Counter)
    namespace: Counter[str] = field(default_factory=Counter)
    user: Counter[str] = field(default_factory=Counter)

    def add(self, write: Write) -> None:
        record, count = write.record, write.record.count
        self.rows += 1
        self.decisions += count
        if not record.allowed:
            self.minutes[int(record.moment.timestamp() // 60)] += count
            self.refused_by.update(dict.fromkeys(record.refusing_rules, count))
            self.namespace[record.namespace] += count
            self.user[record.user.username] += count
