"""Adding records, and removing old ones. Both can be repeated, and run from several replicas."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql, sqlite

from webhook.adapters.audit.lines import Entry
from webhook.adapters.audit.record import DecisionRecord, PolicyRecord, decode_record
from webhook.adapters.audit.store.schema import ANCHORS, POLICIES, RECORDS
from webhook.core.model.objects import Json
from webhook.core.util.text import printable, shown

BATCH_RECORDS = 500
_NO_DECISION = dict.fromkeys(("id", "username", "namespace", "kind", "outcome", "rules", "dry_run"))


def milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def insert(connection: sql.Connection, entries: Iterable[Entry]) -> int:
    """How many were new. What retention has removed does not come back."""
    anchors = {row.stream: row.seq for row in connection.execute(sql.select(ANCHORS))}
    records: list[Json] = []
    policies: list[Json] = []
    for line, record in entries:
        # A record from before chains is a stream by itself.
        stream = shown(record.stream) if record.stream else hashlib.sha256(line).hexdigest()
        key = {"stream": stream, "seq": record.seq or 0}
        key["time"] = milliseconds(datetime.fromisoformat(record.time))
        if isinstance(record, PolicyRecord):
            policies.append({"digest": shown(record.policy_digest), "line": line.decode()})
        if (record.seq or 0) <= anchors.get(stream, -1):
            continue
        records.append({**key, **_NO_DECISION, "line": line.decode()})
        if isinstance(record, DecisionRecord):
            records[-1] |= columns_of(record)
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


def _insert_new(connection: sql.Connection, table: sql.Table) -> sql.Insert:
    if connection.dialect.name == "postgresql":
        return postgresql.insert(table).on_conflict_do_nothing()
    return sqlite.insert(table).on_conflict_do_nothing()


def prune(connection: sql.Connection, before: datetime) -> int:
    """Remove the start of each stream and never its middle, and note where the cut is."""
    cut_off, removed = milliseconds(before), 0
    seq, time = RECORDS.c.seq, RECORDS.c.time
    old = sql.select(RECORDS.c.stream).where(time < cut_off).distinct().order_by(RECORDS.c.stream)
    for stream in connection.scalars(old).all():
        of_stream = sql.select(seq, RECORDS.c.line).where(RECORDS.c.stream == stream)
        kept = connection.execute(of_stream.where(time >= cut_off).order_by(seq).limit(1)).first()
        going = of_stream.where(seq < kept.seq) if kept else of_stream
        last = connection.execute(going.order_by(seq.desc()).limit(1)).first()
        if last is None:
            continue
        for table in (ANCHORS, RECORDS):
            deleting = table.delete().where(table.c.stream == stream, table.c.seq <= last.seq)
            count = connection.execute(deleting).rowcount
        removed += count
        if last_hash := decode_record(last.line).hash:
            anchor = {"stream": stream, "seq": last.seq, "hash": last_hash}
            connection.execute(_insert_new(connection, ANCHORS), anchor)
    return removed
