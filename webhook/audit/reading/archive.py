"""An auditor's questions, put to the store. A log is loaded into a scratch one first."""

from collections.abc import Generator, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from weakref import WeakSet

import msgspec
import sqlalchemy as sql

from webhook.audit.chain import is_intact
from webhook.audit.database import rows
from webhook.audit.database.connection import Database
from webhook.audit.database.schema import ANCHORS, NOTES, POLICIES, RECORDS, RETENTION
from webhook.audit.reading.filters import Filter
from webhook.audit.reading.lines import Entry, exact_entry
from webhook.audit.record import (
    AnyRecord,
    DecisionRecord,
    Omission,
    Omitted,
    PolicyRecord,
    decode_record,
)
from webhook.core.model.errors import InputError
from webhook.core.model.findings import OTHER_IDS
from webhook.core.model.paths import value_at
from webhook.core.model.text import shown
from webhook.core.policy.compiled import digest_of

_SHORTEST_ID = 6
_MOST_FAULTS = 10


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._open_queries: WeakSet[Generator[Any, None, None]] = WeakSet()
        # Both are filled by `in_chain_order`. Retention leaves what was in force at its cut.
        self.faults: list[str] = []
        self.context: list[AnyRecord] = []

    def span(self) -> tuple[datetime, datetime] | None:
        """From the first record, or from the last that has aged out, to the last record or head."""
        ends = (
            sql.select(end(RECORDS.c.time)).scalar_subquery()
            for end in (sql.func.min, sql.func.max)
        )
        [(first, last)] = self._rows(sql.select(*ends))
        if first is None:
            return None
        heads = (row.time for row in self._notes(NOTES.c.type == "head"))
        start = max(filter(None, (_moment(first), self.horizon())))
        return start, max(start, _moment(max([last, *heads])))

    def horizon(self) -> datetime | None:
        """Records from before it have been removed to make room, or by retention."""
        cuts = [_moment(row.time) for row in self._notes(NOTES.c.type == RETENTION)]
        cuts += [each.moment for each in self.omissions(Omission.AGED_OUT)]
        return max(cuts, default=None)

    def omissions(self, reason: Omission) -> list[Omitted]:
        """Those whose records the store has not had from elsewhere."""
        same = RECORDS.c.stream == NOTES.c.stream
        within = RECORDS.c.seq.between(NOTES.c.first_seq, NOTES.c.last_seq)
        present = sql.select(sql.func.count()).where(same, within).scalar_subquery()
        is_lacking = present <= NOTES.c.last_seq - NOTES.c.first_seq
        found = self._notes(NOTES.c.line.contains(f'"{reason}"'), is_lacking)
        entries = filter(None, (exact_entry(row.line.encode()) for row in found))
        return [e for _, e in entries if isinstance(e, Omitted) and reason in e.reasons]

    def decisions(
        self, wanted: Filter, *, newest_first: bool = True
    ) -> Iterator[tuple[bytes, DecisionRecord]]:
        order = [each.desc() if newest_first else each for each in (RECORDS.c.time, RECORDS.c.seq)]
        for line, record in self._entries(_matching(wanted).order_by(*order)):
            if isinstance(record, DecisionRecord) and wanted.fits_findings(record.all_findings):
                yield line, record

    def with_id(self, decision_id: str) -> list[tuple[bytes, DecisionRecord]]:
        """Those with this id, or else with one that starts so, however it was pasted."""
        # A refusal ends with "Decision <id>", and an Event with a full stop too.
        pasted = decision_id.rstrip().rpartition(" ")[2].strip("\"'`.,\u201c\u201d\u2018\u2019")
        column, wanted = RECORDS.c.id, rows.indexable(pasted.lower())
        tests = [column == rows.indexable(each) for each in (decision_id, pasted, wanted)]
        if len(wanted) >= _SHORTEST_ID:
            tests.append(
                column.between(wanted, wanted + "z") & column.startswith(wanted, autoescape=True)
            )
        for test in tests:
            entries = self._entries(sql.select(RECORDS.c.line).where(test).limit(20))
            if found := [
                (line, each) for line, each in entries if isinstance(each, DecisionRecord)
            ]:
                return found
        return []

    def policies(self, digest: str | None = None) -> list[tuple[bytes, PolicyRecord]]:
        """Only those that are what their digest says."""
        query = sql.select(POLICIES)
        query = query if digest is None else query.where(POLICIES.c.digest == shown(digest))
        return list(filter(None, map(_sound_policy, self._rows(query))))

    def exception_names(self) -> set[str]:
        given = (value_at(policy.spec, ("exceptions",)) or () for _, policy in self.policies())
        return {str(value_at(each, ("name",))) for listed in given for each in listed}

    def rule_ids(self) -> set[str]:
        """What a finding can be of. Asking the records themselves would read the whole index."""
        named = [policy.spec.get("rules") for _, policy in self.policies()]
        # The end of a log may have no policy, but a decision names each rule of its own.
        named += [record.rules for _, record in islice(self.decisions(Filter(dry_runs=True)), 1)]
        return set(OTHER_IDS).union(*(each for each in named if isinstance(each, dict)))

    def instead_of_unmatched(self, wanted: Filter) -> Iterator[tuple[str, str, set[str]]]:
        """Each of the filter's names that no decision has, by its key, with those that occur."""
        for key, column, value in _named_columns(wanted):
            if not list(self._rows(sql.select(column).where(column == value).limit(1))):
                query = sql.select(column).where(column.is_not(None)).distinct()
                yield key, getattr(wanted, key), {row[0] for row in self._rows(query)}

    def in_chain_order(self) -> Iterator[Entry]:
        """What the chain cannot show goes to `faults`: rows that would mislead a search."""
        for row in self._rows(sql.select(POLICIES)):
            if _sound_policy(row) is None:
                self._fault(f"The stored policy {shown(row.digest)} does not match its digest.")
        for row in self._notes(NOTES.c.type != RETENTION):
            if entry := exact_entry(row.line.encode()):
                yield entry
            else:
                self._fault(f"A note on stream {shown(row.stream)} is damaged.")
        cuts = self.anchors()
        for row in self._rows(sql.select(RECORDS).order_by(RECORDS.c.stream, RECORDS.c.seq)):
            entry = exact_entry(row.line.encode())
            if entry is None or not _is_filed_right(row, entry[1]):
                problem = "is filed so that a search would miss it" if entry else "is damaged"
                self._fault(f"Record {row.seq} of stream {shown(row.stream)} {problem}.")
            elif row.id is None and row.seq <= cuts.get(row.stream, (-1,))[0]:
                if not is_intact(entry[0]):
                    self._fault(f"Record {row.seq} of stream {shown(row.stream)} is altered.")
                self.context.append(entry[1])
                continue
            if entry is not None:
                yield entry

    def _notes(self, *tests: sql.ColumnElement[bool]) -> list[Any]:
        query = sql.select(NOTES).where(*tests).order_by(*NOTES.primary_key.columns)
        return list(self._rows(query)) if self._database.has_notes else []

    def _fault(self, fault: str) -> None:
        if len(self.faults) < _MOST_FAULTS:
            self.faults.append(fault)

    def latest_start(self) -> datetime | None:
        """Of the youngest stream, when there are several."""
        query = sql.select(sql.func.min(RECORDS.c.time)).group_by(RECORDS.c.stream)
        starts = [row[0] for row in self._rows(query.where(RECORDS.c.seq > 0))]
        return _moment(max(starts)) if len(starts) > 1 else None

    def close(self) -> None:
        """A query that its reader left, as under `| head`, must end before its database does."""
        for query in list(self._open_queries):
            query.close()
        self._database.close()

    def anchors(self) -> dict[str, tuple[int, str]]:
        return {row.stream: (row.seq, row.hash) for row in self._rows(sql.select(ANCHORS))}

    def _entries(self, query: sql.Select[Any]) -> Iterator[Entry]:
        for row in self._rows(query):
            try:
                yield row.line.encode(), decode_record(row.line)
            except msgspec.MsgspecError:
                raise InputError("A stored record is damaged. `audit verify` names it.") from None

    def _rows(self, query: sql.Select[Any]) -> Iterator[Any]:
        def fetch() -> Generator[Any, None, None]:
            with self._database.transaction() as connection:
                yield from connection.execute(query.execution_options(yield_per=rows.BATCH_RECORDS))

        self._open_queries.add(fetching := fetch())
        return fetching


def _named_columns(wanted: Filter) -> list[tuple[str, sql.ColumnElement[str], str]]:
    named = (
        ("user", RECORDS.c.username, wanted.user),
        ("namespace", RECORDS.c.namespace, wanted.namespace),
        ("kind", RECORDS.c.kind, wanted.kind and wanted.kind.lower()),
    )
    return [(key, column, rows.indexable(value)) for key, column, value in named if value]


def _matching(wanted: Filter) -> sql.Select[Any]:
    time, dry_run = RECORDS.c.time, RECORDS.c.dry_run
    tests = [dry_run.is_not(None) if wanted.dry_runs else dry_run == sql.false()]
    tests += [column == value for _, column, value in _named_columns(wanted)]
    if wanted.outcome:
        tests.append(RECORDS.c.outcome == wanted.outcome)
    for rule in filter(None, (wanted.rule, wanted.refused_by)):
        tests.append(RECORDS.c.rules.contains(f" {rows.indexable(rule)} ", autoescape=True))
    # These three only narrow the search. `Filter.fits_findings` decides.
    if wanted.exception:
        tests.append(RECORDS.c.line.contains('"exception"'))
    if wanted.override:
        tests.append(RECORDS.c.line.contains('"override'))
    if wanted.would_refuse:
        tests.append(RECORDS.c.line.contains('"loweredFrom"'))
    if wanted.since:
        tests.append(time >= rows.milliseconds(wanted.since))
    if wanted.until:
        tests.append(time <= rows.milliseconds(wanted.until))
    return sql.select(RECORDS.c.line).where(*tests)


def _sound_policy(row: Any) -> tuple[bytes, PolicyRecord] | None:
    line, record = exact_entry(row.line.encode()) or (b"", None)
    if not isinstance(record, PolicyRecord):
        return None
    return (line, record) if row.digest == record.policy_digest == digest_of(record.spec) else None


def _is_filed_right(row: Any, record: AnyRecord) -> bool:
    columns = rows.columns_of(record) if isinstance(record, DecisionRecord) else {}
    columns["time"] = rows.milliseconds(record.moment)
    return all(getattr(row, name) == value for name, value in columns.items())


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
