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
from webhook.audit.record import Note, Omitted
from webhook.core.model.text import shown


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
            runs = _runs_accounted_for(connection, stream)
        add_all(database, (each for each in offered if not _is_within(each[1], runs)))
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


def _runs_accounted_for(connection: sql.Connection, stream: str) -> list[tuple[int, int]]:
    """The first and last of each run that is stored, has a note, or was removed by retention."""
    seq = RECORDS.c.seq
    # Records in a row are all as far ahead of their rank.
    ahead = (seq - sql.func.row_number().over(order_by=seq)).label("ahead")
    ranked = sql.select(seq, ahead).where(RECORDS.c.stream == stream).subquery()
    queries = (
        sql.select(sql.func.min(ranked.c.seq), sql.func.max(ranked.c.seq)).group_by(ranked.c.ahead),
        sql.select(NOTES.c.first_seq, NOTES.c.last_seq).filter_by(stream=stream, type="omitted"),
        sql.select(sql.literal(0), ANCHORS.c.seq).where(ANCHORS.c.stream == stream),
    )
    runs = [(0, 0)]
    for first, last in sorted(tuple(row) for each in queries for row in connection.execute(each)):
        if first <= runs[-1][1] + 1:
            runs[-1] = runs[-1][0], max(runs[-1][1], last)
        else:
            runs.append((first, last))
    return runs


def _is_within(note: Omitted, runs: list[tuple[int, int]]) -> bool:
    _, last = runs[bisect_right(runs, note.first_seq, key=itemgetter(0)) - 1]
    return note.last_seq <= last
