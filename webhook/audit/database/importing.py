"""Filling a database from a log or from the cluster's store."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter

import sqlalchemy as sql

from webhook.audit.database import rows
from webhook.audit.database.connection import Database
from webhook.audit.database.schema import ANCHORS, NOTES, RECORDS
from webhook.audit.reading.lines import Entry
from webhook.audit.record import Note, Omission, Omitted
from webhook.core.model.text import shown

# The first and the last record of each.
Runs = list[tuple[int, int]]


def add_all(database: Database, entries: Iterable[Entry]) -> tuple[int, int]:
    """How many were read, and how many of them were new."""
    remaining, read, added = iter(entries), 0, 0
    while batch := list(islice(remaining, rows.BATCH_RECORDS)):
        with database.transaction() as connection:
            read, added = read + len(batch), added + rows.insert(connection, batch)
    return read, added


def add_lacking(database: Database, entries: Iterable[Entry]) -> tuple[int, int]:
    """The same, without a note on records that are there. It would excuse their deletion."""
    notes: dict[str, list[tuple[bytes, Omitted]]] = defaultdict(list)

    def others() -> Iterator[Entry]:
        for line, record in entries:
            if isinstance(record, Omitted):
                notes[shown(record.stream)].append((line, record))
            else:
                yield line, record

    read, added = add_all(database, others())
    for stream, offered in notes.items():
        with database.transaction() as connection:
            stored, noted = _stored_runs(connection, stream), _noted_runs(connection, stream)
        runs = _joined(stored), _joined(stored + noted)
        add_all(database, (each for each in offered if _is_needed(each[1], *runs)))
        read += len(offered)
    return read, added


def lacks_any(database: Database, entries: list[Entry]) -> bool:
    """Far cheaper than adding what is there already."""
    numbers: dict[str, set[int]] = defaultdict(set)
    for _, record in entries:
        if not isinstance(record, Note):
            numbers[shown(record.stream or "")].add(record.seq or 0)
    with database.transaction() as connection:
        for stream, wanted in numbers.items():
            near = RECORDS.c.stream == stream, RECORDS.c.seq.between(min(wanted), max(wanted))
            if wanted - set(connection.scalars(sql.select(RECORDS.c.seq).where(*near))):
                return True
    return False


def _stored_runs(connection: sql.Connection, stream: str) -> Runs:
    """With the start that retention has removed."""
    seq = RECORDS.c.seq
    # Records in a row are all as far ahead of their rank.
    ahead = (seq - sql.func.row_number().over(order_by=seq)).label("ahead")
    ranked = sql.select(seq, ahead).where(RECORDS.c.stream == stream).subquery()
    ends = sql.select(sql.func.min(ranked.c.seq), sql.func.max(ranked.c.seq))
    cut = connection.scalar(sql.select(ANCHORS.c.seq).where(ANCHORS.c.stream == stream))
    found = connection.execute(ends.group_by(ranked.c.ahead))
    return [(0, cut or 0), *((first, last) for first, last in found)]


def _noted_runs(connection: sql.Connection, stream: str) -> Runs:
    ends = sql.select(NOTES.c.first_seq, NOTES.c.last_seq)
    found = connection.execute(ends.filter_by(stream=stream, type="omitted"))
    return [(first, last) for first, last in found]


def _joined(runs: Runs) -> Runs:
    joined = [(0, 0)]
    for first, last in sorted(runs, key=itemgetter(0)):
        if first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined


def _is_needed(note: Omitted, stored: Runs, stored_or_noted: Runs) -> bool:
    """A note on dry runs alone always stands in for them, which a wider one may not."""
    runs = stored if note.reasons.keys() <= {Omission.DRY_RUN} else stored_or_noted
    _, last = runs[bisect_right(runs, note.first_seq, key=itemgetter(0)) - 1]
    return note.last_seq > last
