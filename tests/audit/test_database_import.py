"""The cluster's signed notes, in a database. They must not excuse a record that was deleted."""

import asyncio
import gzip
import sqlite3
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.build import SCRATCH, workload
from tests.command import cvk_guard
from tests.outside import Postgres
from tests.records import Log
from webhook.audit.configmaps.chunks import Chunk
from webhook.audit.configmaps.thinning import aged_out, thinned
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.reading.lines import LogReader
from webhook.audit.record import Omission, Store, WitnessRecord, decode_record
from webhook.server.jobs.audit_import import import_when_asked

BOTH = Store.DATABASE, Store.CLUSTER
DRY_RUN, ADVICE, REFUSAL = 4, 5, 6


def stream(stores, key=None):
    log = Log(key=key)
    log.journal.stores = stores
    log.add(workload(nodeName="sw-1"), namespace="first")
    log.add(workload(nodeName="sw-1"), dry_run=True)
    log.add(workload(volumes=SCRATCH))
    log.add(workload(nodeName="sw-1"), namespace="noisy")
    log.add(workload(nodeName="sw-1"), namespace="last")
    log.journal.close()
    log.lines.append(log.journal.head())
    return log


def entries(lines):
    return list(LogReader().read_lines(lines))


def in_the_cluster(log, *reasons):
    """As it keeps the stream, once it has made room for each of these reasons."""

    def why_not(record):
        kind = {
            DRY_RUN: Omission.DRY_RUN,
            ADVICE: Omission.ADVICE,
            REFUSAL: Omission.OVER_SHARE,
        }.get(record.seq)
        return kind if kind in (Omission.DRY_RUN, *reasons) else None

    keys = log.key.public_keys, log.key
    kept = list(thinned(entries(log.lines[:-1]), *keys, why_not))
    if Omission.AGED_OUT in reasons:
        kept = list(aged_out(entries(kept), *keys))
    return [*kept, log.lines[-1]]


class Stored:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "audit.db"
        self.url = f"sqlite:///{self.file}"

    def imports(self, lines):
        (self.folder / "lines").write_bytes(b"".join(lines))
        done = cvk_guard("audit", "import", "--from", self.folder / "lines", "--audit-db", self.url)
        assert done.returncode == 0, done

    def is_given(self, lines):
        """As by someone who can write to the database."""
        with closing(Database(self.url)) as database:
            database.prepare()
            add_all(database, entries(lines))

    def execute(self, statement):
        with closing(sqlite3.connect(self.file)) as connection, connection:
            assert connection.execute(statement).rowcount

    def verify(self, log, source=None):
        (self.folder / "key.pem").write_text(log.key.public_pem)
        result = cvk_guard(
            "audit", "verify", "--from", source or self.url, "--public-key", self.folder / "key.pem"
        )
        return result.returncode, result.stdout

    def warnings(self):
        return cvk_guard("audit", "list", "--from", self.url, "--since=2020-01-01").stderr


@pytest.fixture
def stored(tmp_path):
    return Stored(tmp_path)


@pytest.mark.parametrize(
    ("seq", "reasons"),
    [
        (DRY_RUN, ()),
        (ADVICE, (Omission.ADVICE,)),
        (REFUSAL, (Omission.OVER_SHARE,)),
        (REFUSAL, (Omission.AGED_OUT,)),
    ],
)
def test_an_import_brings_no_note_on_what_the_database_has(stored, seq, reasons):
    log = stream(BOTH)
    stored.imports(log.lines)
    stored.imports(in_the_cluster(log, *reasons))
    assert stored.verify(log)[0] == 0
    stored.execute(f"delete from cvk_guard_records where seq = {seq}")
    status, text = stored.verify(log)
    assert (status, f"Record {seq} is missing" in text) == (1, True), text


@pytest.mark.parametrize(
    ("stores", "reason"),
    [(BOTH, Omission.OVER_SHARE), (BOTH, Omission.AGED_OUT), ((Store.CLUSTER,), Omission.AGED_OUT)],
)
@pytest.mark.parametrize(("rows", "problem"), [("=", "missing"), (">=", "cut-off")])
def test_a_note_that_is_put_there_excuses_no_deleted_refusal(stored, stores, reason, rows, problem):
    log = stream(stores)
    stored.is_given([*log.lines, *in_the_cluster(log, reason)])
    assert stored.verify(log)[0] == 0
    stored.execute(f"delete from cvk_guard_records where seq {rows} {REFUSAL}")
    status, text = stored.verify(log)
    assert (status, problem in text) == (1, True), text
    saved = stored.folder / "export"
    saved.write_text(cvk_guard("audit", "export", "--all", "--from", stored.url).stdout)
    assert stored.verify(log, saved)[0] == 1


def test_nor_does_it_once_the_head_that_names_the_database_is_gone(stored):
    log = stream(BOTH)
    stored.is_given([*log.lines, *in_the_cluster(log, Omission.OVER_SHARE)])
    stored.execute(f"delete from cvk_guard_records where seq = {REFUSAL}")
    stored.execute("delete from cvk_guard_notes where type = 'head'")
    assert f"Record {REFUSAL} is missing" in stored.verify(log)[1]


def test_nor_does_another_streams_note_excuse_a_removed_stream(stored):
    gone = stream(BOTH)
    log = Log(key=gone.key)
    log.journal.write(WitnessRecord(time=log.journal.time(), head=decode_record(gone.lines[-1])))
    log.journal.close()
    note = list(aged_out(entries(log.lines), log.key.public_keys, log.key))
    stored.is_given([*log.lines, *note])
    status, text = stored.verify(log)
    assert (status, "removed" in text) == (1, True), text


@pytest.mark.parametrize("reason", [Omission.ADVICE, Omission.OVER_SHARE, Omission.AGED_OUT])
def test_what_the_cluster_lets_go_later_casts_no_doubt_on_the_database(stored, reason):
    log = stream((Store.CLUSTER,))
    stored.imports(in_the_cluster(log))
    before = stored.warnings(), stored.verify(log)
    stored.imports(in_the_cluster(log, reason))
    assert (stored.warnings(), stored.verify(log)) == before


@pytest.mark.parametrize(
    ("stores", "reasons"),
    [
        (BOTH, ()),
        (BOTH, (Omission.ADVICE,)),
        (BOTH, (Omission.OVER_SHARE, Omission.AGED_OUT)),
        ((Store.CLUSTER,), (Omission.OVER_SHARE,)),
    ],
)
def test_a_new_database_takes_the_notes_with_the_records(stored, stores, reasons):
    log = stream(stores)
    stored.imports(in_the_cluster(log, *reasons))
    status, text = stored.verify(log)
    assert (status, "signed notes stand in" in text) == (0, True), text


@pytest.mark.parametrize("first", [(), (Omission.AGED_OUT,)])
def test_the_cluster_fills_the_end_that_an_outage_lost(stored, first):
    log = stream(BOTH)
    stored.imports(log.lines[: DRY_RUN - 1])
    stored.imports(in_the_cluster(log, *first))
    stored.imports(in_the_cluster(log))
    status, text = stored.verify(log)
    assert (status, "stand in for 1 of them" in text) == (0, True), text


def test_a_database_that_took_two_notes_on_one_start_stays_intact(stored):
    """The second replaces the first, and does not name the policy that the first one kept."""
    log = stream((Store.CLUSTER,))
    keys = log.key.public_keys, log.key
    stored.is_given([*aged_out(entries(log.lines[:2]), *keys), *log.lines[2:]])
    stored.is_given(aged_out(entries(log.lines), *keys))
    status, text = stored.verify(log)
    assert (status, "stand in for 1 of them" in text) == (0, True), text


def test_a_replica_imports_no_note_of_a_stream_that_still_writes_to_the_database():
    running, killed, without = (Log() for _ in range(3))
    now, heads, chunks = running.journal.now(), {}, []
    for log, stores, minutes in ((running, BOTH, 0), (killed, BOTH, 3), (without, BOTH[1:], 0)):
        log.journal.stores = stores
        log.journal.now = lambda minutes=minutes: now - timedelta(minutes=minutes)
        log.add(workload(nodeName="sw-1"))
        log.add(workload(nodeName="sw-1"), dry_run=True)
        log.journal.sign()
        log.lines.append(log.journal.head())
        *kept, head = in_the_cluster(log)
        heads[log.journal.chain.stream] = head.decode()
        chunks.append(Chunk("", "", [gzip.compress(b"".join(kept))]))
    store = SimpleNamespace(
        heads=SimpleNamespace(read=AsyncMock(return_value={"data": heads})),
        chunks=SimpleNamespace(read_all=AsyncMock(return_value=chunks)),
    )
    only_once = SimpleNamespace(wait=AsyncMock(side_effect=EOFError))
    with closing(Postgres()) as postgres:
        with pytest.raises(EOFError):
            asyncio.run(import_when_asked(postgres.url, store, only_once, lambda: now))
        noted = postgres.query("select distinct stream from cvk_guard_notes where type = 'omitted'")
        refusals = postgres.query("select count(*) from cvk_guard_records where id is not null")
    assert refusals == [(3,)]
    assert sorted(noted) == sorted((each.journal.chain.stream,) for each in (killed, without))
