"""Adding records, and removing old ones. Both can be repeated, and run from several replicas."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from operator import itemgetter

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from webhook.audit.database.schema import ANCHORS, NOTES, POLICIES, RECORDS, RETENTION
from webhook.audit.reading.lines import Entry
from webhook.audit.record import DecisionRecord, Note, Omitted, PolicyRecord, decode_record
from webhook.core.model.objects import Json
from webhook.core.model.text import printable, shown

BATCH_RECORDS = 500
_NO_DECISION = dict.fromkeys(("id", "username", "namespace", "kind", "outcome", "rules", "dry_run"))


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def insert(connection: sql.Connection, entries: Iterable[Entry]) -> int:
    """How many were new. What retention has removed does not come back."""
    anchors = {row.stream: row.seq for row in connection.execute(sql.select(ANCHORS))}
    records: list[Json] = []
    policies: list[Json] = []
    notes: list[Json] = []
    for line, record in entries:
        if isinstance(record, Note):
            first_seq = record.first_seq if isinstance(record, Omitted) else 0
            position = shown(record.stream), record.type_name, first_seq, record.last_seq
            notes.append(_note_row(*position, record.moment, line.decode()))
            continue
        # A record from before chains is a stream by itself.
        stream = shown(record.stream) if record.stream else hashlib.sha256(line).hexdigest()
        key = {"stream": stream, "seq": record.seq or 0}
        key["time"] = milliseconds(record.moment)
        if isinstance(record, PolicyRecord):
            policies.append({"digest": shown(record.policy_digest), "line": line.decode()})
        if (record.seq or 0) <= anchors.get(stream, -1):
            continue
        records.append({**key, **_NO_DECISION, "line": line.decode()})
        if isinstance(record, DecisionRecord):
            records[-1] |= columns_of(record)
    _put_notes(connection, notes)
    if policies:
        connection.execute(_insert_new(connection, POLICIES), policies)
    if not records:
        return 0
    added = connection.execute(_insert_new(connection, RECORDS).returning(RECORDS.c.seq), records)
    return len(added.all())


def columns_of(record: DecisionRecord) -> Json:
    return {
        "id": indexable(record.id),
        "username": indexable(record.user.username),
        "namespace": indexable(record.namespace),
        "kind": indexable(record.kind.lower()),
        "outcome": record.outcome,
        "rules": f" {indexable(' '.join(record.found_rules), 1500)} ",
        "dry_run": record.dry_run,
    }


def indexable(text: str, most_bytes: int = 300) -> str:
    """PostgreSQL takes no NUL, and no more than 2,700 bytes in one entry of an index."""
    return printable(text[:most_bytes]).encode()[:most_bytes].decode(errors="ignore")


def _insert(connection: sql.Connection, table: sql.Table) -> postgresql.Insert | sqlite.Insert:
    is_postgresql = connection.dialect.name == "postgresql"
    return postgresql.insert(table) if is_postgresql else sqlite.insert(table)


def _insert_new(connection: sql.Connection, table: sql.Table) -> sql.Insert:
    return _insert(connection, table).on_conflict_do_nothing()


def _note_row(stream: str, kind: str, first: int, last: int, moment: datetime, line: str) -> Json:
    values = stream, kind, first, last, milliseconds(moment), line
    return dict(zip(NOTES.c.keys(), values, strict=True))


def _put_notes(connection: sql.Connection, notes: list[Json]) -> None:
    """Each takes the place of an earlier one."""
    by_age = sorted(notes, key=itemgetter("last_seq", "time"))
    latest = {(each["stream"], each["type"], each["first_seq"]): each for each in by_age}
    if latest:
        adding = _insert(connection, NOTES)
        new, old = adding.excluded, NOTES.c
        replacing = adding.on_conflict_do_update(
            index_elements=NOTES.primary_key.columns,
            set_={name: new[name] for name in ("last_seq", "time", "line")},
            where=sql.tuple_(new.last_seq, new.time) > sql.tuple_(old.last_seq, old.time),
        )
        connection.execute(replacing, [latest[key] for key in sorted(latest)])


def _is_of_type(name: str) -> sql.ColumnElement[bool]:
    """For a record that is no decision."""
    return RECORDS.c.id.is_(None) & RECORDS.c.line.regexp_match(f'^\\{{ *"type": *"{name}"')


def prune(connection: sql.Connection, before: datetime) -> int:
    """Remove the start of each stream and never its middle, and note where the cut is."""
    cut_off, removed = milliseconds(before), 0
    seq, time = RECORDS.c.seq, RECORDS.c.time
    old = sql.select(RECORDS.c.stream).where(time < cut_off).distinct().order_by(RECORDS.c.stream)
    for stream in connection.scalars(old).all():
        read_stream = sql.select(seq, RECORDS.c.line).where(RECORDS.c.stream == stream)
        kept = connection.execute(read_stream.where(time >= cut_off).order_by(seq).limit(1)).first()
        going = read_stream.where(seq < kept.seq) if kept else read_stream
        last = connection.execute(going.order_by(seq.desc()).limit(1)).first()
        if last is None:
            continue
        context = _context_of(connection, stream, last.seq, cut_off)
        of_it = RECORDS.c.stream == stream, seq <= last.seq, seq.not_in(context)
        removed += connection.execute(RECORDS.delete().where(*of_it)).rowcount
        anchored = ANCHORS.c.stream == stream, ANCHORS.c.seq <= last.seq
        connection.execute(ANCHORS.delete().where(*anchored))
        if not isinstance(record := decode_record(last.line), Note) and record.hash:
            anchor = {"stream": stream, "seq": last.seq, "hash": record.hash}
            connection.execute(_insert_new(connection, ANCHORS), anchor)
    if removed:
        _put_notes(connection, [_note_row("", RETENTION, 0, 0, before, "")])
    still_kept = sql.select(RECORDS.c.stream).where(RECORDS.c.stream == NOTES.c.stream).exists()
    stale = NOTES.c.time < cut_off, NOTES.c.type != RETENTION, ~still_kept
    connection.execute(NOTES.delete().where(*stale))
    return removed


def _context_of(connection: sql.Connection, stream: str, up_to: int, cut_off: int) -> list[int]:
    """The status and the policy that were in force at the cut, if the stream ran past it."""
    head = sql.select(NOTES.c.time).where(NOTES.c.stream == stream, NOTES.c.type == "head")
    if (connection.scalar(head) or 0) < cut_off:
        return []
    last = sql.select(sql.func.max(RECORDS.c.seq))
    last = last.where(RECORDS.c.stream == stream, RECORDS.c.seq <= up_to)
    found = (connection.scalar(last.where(_is_of_type(name))) for name in ("status", "policy"))
    return list(filter(None, found))
