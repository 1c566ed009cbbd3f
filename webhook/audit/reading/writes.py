"""Decisions as the writes that people made: one apply is one row, whatever its phases."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from webhook.audit.reading.archive import Archive
from webhook.audit.reading.filters import Filter
from webhook.audit.record import OUTCOMES, DecisionRecord
from webhook.core.kube.kinds import DRAINABLE_KINDS
from webhook.core.model.findings import Finding
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.request import Phase

# The API server gives each phase an id of its own, so they are matched by who, what and when.
_BETWEEN_PHASES = timedelta(seconds=5)
_MOST_NEAR = 10_000


@dataclass
class Write:
    # The last phase first.
    entries: list[tuple[bytes, DecisionRecord]]

    @property
    def records(self) -> list[DecisionRecord]:
        return [record for _, record in self.entries]

    @property
    def record(self) -> DecisionRecord:
        return self.entries[0][1]

    @property
    def outcome(self) -> str:
        return min((each.outcome for each in self.records), key=OUTCOMES.index)

    @property
    def findings(self) -> list[Finding]:
        return [finding for each in self.records for finding in each.all_findings]

    @property
    def found_rules(self) -> list[str]:
        return list(dict.fromkeys(finding.rule for finding in self.findings))

    def lines(self, *, in_full: bool) -> list[bytes]:
        """A first phase says "allowed", so it is given only where that cannot mislead."""
        (last, _), *earlier = self.entries
        is_admitted = self.outcome in ("warned", "allowed")
        return [last, *(line for line, e in earlier if in_full or (is_admitted and e.findings))]

    @property
    def in_brief(self) -> Json:
        ids = [each.id for each in self.records]
        return {
            "id": self.record.id,
            "outcome": self.outcome,
            "rules": self.found_rules,
            "decisions": ids,
        }


def writes(archive: Archive, wanted: Filter, *, newest_first: bool = True) -> Iterator[Write]:
    """Each is whole, even where the filter fits only one of its phases."""
    if wanted.is_about_the_answer:
        found = _completed(archive, wanted, newest_first)
    else:
        found = _joined(archive, wanted, newest_first)
    for each in found:
        moment = each.record.moment
        is_within = (wanted.since or moment) <= moment <= (wanted.until or moment)
        if is_within and wanted.outcome in (None, each.outcome):
            yield each


def _completed(archive: Archive, wanted: Filter, newest_first: bool) -> Iterator[Write]:
    """A search by the answer finds single phases, so the other one is looked up."""
    near: dict[object, Write] = {}
    given: dict[object, None] = {}
    # The rule and the outcome can come from different phases.
    asked = replace(wanted, outcome=None) if wanted.rule else wanted
    for line, record in archive.decisions(asked, newest_first=newest_first):
        if wanted.outcome and not _could_end_as(wanted.outcome, record):
            continue
        if record.kind not in DRAINABLE_KINDS:
            yield Write([(line, record)])
            continue
        if _place(record) not in near:
            since, until = record.moment - _BETWEEN_PHASES, record.moment + _BETWEEN_PHASES
            about = Filter(
                since=since,
                until=until,
                user=record.user.username,
                namespace=record.namespace,
                dry_runs=True,
            )
            near = {
                _place(one): each
                for each in _joined(archive, about, newest_first)
                for one in each.records
                if since <= one.moment <= until
            }
        write = near.get(_place(record)) or Write([(line, record)])
        if _place(write.record) not in given:
            given[_place(write.record)] = None
            if len(given) > _MOST_NEAR:
                del given[next(iter(given))]
            yield write


def _could_end_as(outcome: str, record: DecisionRecord) -> bool:
    """A write has the worst outcome of its phases, and none follows a refusal."""
    if outcome == "refused" and record.phase is Phase.VALIDATE:
        return record.outcome == outcome
    return OUTCOMES.index(record.outcome) >= OUTCOMES.index(outcome)


def _place(record: DecisionRecord) -> object:
    return record.stream, record.seq, record.id


def _joined(archive: Archive, wanted: Filter, newest_first: bool) -> Iterator[Write]:
    """With those just outside the filter's range."""
    since, until = wanted.since, wanted.until
    wider = replace(
        wanted, since=since and since - _BETWEEN_PHASES, until=until and until + _BETWEEN_PHASES
    )
    waiting: deque[tuple[datetime, Write, list[object]]] = deque()
    unpaired: dict[object, Write] = {}
    for line, record in archive.decisions(wider, newest_first=newest_first):
        moment, keys = record.moment, _keys(record)
        while waiting and abs(waiting[0][0] - moment) > _BETWEEN_PHASES:
            _, done, its_keys = waiting.popleft()
            for key in its_keys:
                if unpaired.get(key) is done:
                    del unpaired[key]
            yield done
        comes_first = (record.phase is Phase.VALIDATE) == newest_first
        others = (unpaired[key] for key in keys if key in unpaired and not comes_first)
        if other := next((each for each in others if len(each.records) == 1), None):
            other.entries.insert(1 if newest_first else 0, (line, record))
            continue
        waiting.append((moment, write := Write([(line, record)]), keys))
        unpaired |= dict.fromkeys(keys if comes_first else (), write)
    yield from (write for _, write, _ in waiting)


def _keys(record: DecisionRecord) -> list[object]:
    """What it would share with its other phase. A refusal in the first has no second."""
    if record.phase is Phase.MUTATE and not record.allowed:
        return []
    caller = record.user, record.operation, record.kind, record.namespace, record.dry_run
    # In the first phase, a name that is to be generated is only its prefix.
    prefix = str(value_at(record.object, ("metadata", "generateName")) or record.name)
    return [(caller, record.name), (caller, prefix)]
