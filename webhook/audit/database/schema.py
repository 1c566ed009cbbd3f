"""The tables, and the migrations that lead to them.

A row keeps its record's exact line, so that the chain can be verified. The other columns only
find it.
"""

from collections.abc import Callable

import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Connection, Index, Integer, Table, Text

from webhook.core.model.errors import InputError

_METADATA = sql.MetaData()
_OTHER_FILTERS = ("namespace", "kind", "outcome", "rules", "dry_run")
_MIGRATION_LOCK = 0x63766B67

VERSIONS = Table("cvk_guard_schema", _METADATA, Column("version", Integer, primary_key=True))
RECORDS = Table(
    "cvk_guard_records",
    _METADATA,
    Column("stream", Text, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    # Milliseconds since 1970.
    Column("time", BigInteger, nullable=False),
    # These are null for a record that is no decision.
    Column("id", Text, index=True),
    *(Column(name, Text) for name in ("username", "namespace", "kind", "outcome")),
    # Those with a finding, each between spaces.
    Column("rules", Text),
    Column("dry_run", Boolean),
    Column("line", Text, nullable=False),
    # Each has every column that can be searched, so that no search reads the wide rows for nothing.
    Index("cvk_guard_by_time", "time", "seq", "username", *_OTHER_FILTERS),
    Index("cvk_guard_by_user", "username", "time", "seq", *_OTHER_FILTERS),
)
# Retention leaves these, since later decisions still refer to them.
POLICIES = Table(
    "cvk_guard_policies",
    _METADATA,
    Column("digest", Text, primary_key=True),
    Column("line", Text, nullable=False),
)
# The last record that retention removed from each stream. Verifying starts from there.
ANCHORS = Table(
    "cvk_guard_anchors",
    _METADATA,
    Column("stream", Text, primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
)
# Each stream's latest head, the notes on what the cluster's store left out, and retention's time.
NOTES = Table(
    "cvk_guard_notes",
    _METADATA,
    Column("stream", Text, primary_key=True),
    Column("type", Text, primary_key=True),
    Column("first_seq", BigInteger, primary_key=True),
    Column("last_seq", BigInteger, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("line", Text, nullable=False),
)
RETENTION = "retention"


def _first_tables(connection: Connection) -> None:
    _METADATA.create_all(connection, [RECORDS, POLICIES, ANCHORS])


# Append only. When one changes a table, the steps above it get their own copy of the old one.
MIGRATIONS: list[Callable[[Connection], None]] = [_first_tables, NOTES.create]


def version_of(connection: Connection) -> int:
    if not sql.inspect(connection).has_table(VERSIONS.name):
        return 0
    version = connection.scalar(sql.select(sql.func.max(VERSIONS.c.version))) or 0
    if version > len(MIGRATIONS):
        raise InputError(f"The audit database has version {version}, from a newer cvk-guard.")
    return version


def migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Replicas start together.
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    current = version_of(connection)
    VERSIONS.create(connection, checkfirst=True)
    for version, step in enumerate(MIGRATIONS[current:], current + 1):
        step(connection)
        connection.execute(VERSIONS.insert().values(version=version))
