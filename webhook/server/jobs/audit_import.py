"""Filling the database from the cluster's store: at the start, and when another stream ends."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime

from webhook.audit.configmaps.chunks import Chunk, notes_in
from webhook.audit.configmaps.writer import ClusterWriter
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_lacking, lacks_any
from webhook.audit.reading.lines import Entry
from webhook.audit.record import Head, Note, Store
from webhook.cluster.api import ApiError
from webhook.cluster.named import Notifier
from webhook.core.model.errors import InputError
from webhook.server.jobs.peers import has_ended

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10


async def import_when_asked(
    url: str, store: ClusterWriter, asked: Notifier, now: Callable[[], datetime]
) -> None:
    has_failed = False
    while True:
        try:
            heads = list(notes_in(await store.heads.read()))
            chunks = await store.chunks.read_all()
            # Read last, to include a replica that started during the reading.
            running = await _still_writing(store, now())
            if added := await asyncio.to_thread(_import, url, heads, chunks, running):
                log.info("Added %d records from the cluster to the audit database.", added)
            has_failed = False
        except (ApiError, InputError) as error:
            if not has_failed:
                log.error("Cannot add the cluster's audit records to the database yet: %s", error)
            has_failed = True
        await asked.wait(_RETRY_SECONDS if has_failed else None)


async def _still_writing(store: ClusterWriter, now: datetime) -> set[str]:
    """A note of one of these streams could reach the database ahead of the record itself."""
    return {
        each.stream
        for _, each in notes_in(await store.heads.read())
        if isinstance(each, Head) and Store.DATABASE in each.stores and not has_ended(each, now)
    }


def _import(url: str, heads: list[Entry], chunks: list[Chunk], running: set[str]) -> int:
    def entries(database: Database) -> Iterator[Entry]:
        for chunk in chunks:
            damage: list[str] = []
            found = list(chunk.entries(damage))
            is_new = lacks_any(database, found)
            yield from (each for each in found if is_new or isinstance(each[1], Note))
            for each in damage:
                log.error("%s Some of its records are not in the database.", each)
        yield from heads

    def is_wanted(entry: Entry) -> bool:
        return not (isinstance(entry[1], Note) and entry[1].stream in running)

    with closing(Database(url)) as database:
        database.prepare()
        return add_lacking(database, filter(is_wanted, entries(database)))[1]
