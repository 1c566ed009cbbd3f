"""What `--from` can name: log files or standard input, a database, or the cluster."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.keys import PublicKeys
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.examination import Examination, Examined, examine
from webhook.audit.reading.from_cluster import download, published_keys
from webhook.audit.reading.lines import MAX_LINE_BYTES, Entry, LogReader
from webhook.audit.record import Omitted, Store, timestamp
from webhook.audit.trust import Trust
from webhook.cluster.api import Api
from webhook.core.model.errors import InputError
from webhook.core.model.text import counted, listed

CLUSTER = "cluster"
_SQLITE_HEAD = b"SQLite format 3\0"
# It runs a question against the cluster, with the API client and our namespace as its arguments.
Ask = Callable[[Callable[[Api, str], Awaitable[Any]]], Any]


class Source(ABC):
    """Each reading is afresh, and closes the one before."""

    # Whether a later reading can have more records.
    can_grow = True
    # In words. A database's URL can hold a password.
    place = "a database"

    def __init__(self) -> None:
        self._reader = LogReader()
        self._archive: Archive | None = None
        # What could not be had. A command goes on without it, and then exits with 2.
        self.errors: list[str] = []
        self._notices: list[str] = []

    @abstractmethod
    def archive(self) -> Archive:
        """The records, to be searched."""

    @abstractmethod
    def examined(self, keys: PublicKeys | None, *, partial: bool) -> Examined:
        """The same, and verified. `partial` accepts a log whose start was rotated away."""

    def trust(self, keys: PublicKeys | None, *, partial: bool) -> Trust:
        return self.examined(keys, partial=partial).trust

    def in_chain_order(self) -> Iterator[Entry]:
        return self.archive().in_chain_order()

    def published_keys(self) -> PublicKeys | None:
        return None

    @property
    def version(self) -> object:
        """It stays the same only for as long as the records do."""
        return object()

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    @property
    def notices(self) -> list[str]:
        skipped = f"Skipped {counted(self.skipped, 'line')} with no whole audit record."
        if overlong := self._reader.overlong:
            skipped += f" {overlong} of them had more than the limit of {MAX_LINE_BYTES >> 20} MiB."
        return [*([skipped] if self.skipped else []), *self.errors, *self._notices]

    def nothing_found(self) -> InputError:
        return InputError("\n".join(["No audit record was found.", *self.notices]))

    def close(self) -> None:
        if self._archive is not None:
            self._archive.close()

    def _open(self, database: Database) -> Archive:
        self.close()
        self._reader, self._notices, self._archive = LogReader(), [], Archive(database)
        return self._archive

    def _load(self, entries: Iterable[Entry]) -> Archive:
        """Into a scratch database."""
        archive = self._open(database := Database(None))
        database.prepare()
        read, _ = add_all(database, entries)
        if not read:
            raise self.nothing_found()
        return archive

    def _read_logs(self, files: Iterable[object]) -> Iterator[Entry]:
        for each in files:
            yield from self._reader.read_file(str(each))

    def _note_a_late_start(self, archive: Archive) -> None:
        if start := archive.latest_start():
            self._notices.append(
                f"One log starts only at {timestamp(start)}. A Pod that it replaced may be missing."
            )


class Logs(Source):
    """They are verified as they stand, since loading them would hide a repeat or a swap."""

    def __init__(self, files: list[str]) -> None:
        super().__init__()
        self._files = files
        self.can_grow = "-" not in files
        self.place = listed(["standard input" if each == "-" else each for each in files])

    def in_chain_order(self) -> Iterator[Entry]:
        return self._read_logs(self._files)

    def archive(self, entries: Iterable[Entry] | None = None) -> Archive:
        archive = self._load(entries or self.in_chain_order())
        self._note_a_late_start(archive)
        return archive

    def examined(self, keys: PublicKeys | None, *, partial: bool) -> Examined:
        examination = Examination(keys, may_start_late=partial)
        return examination.finish(self.archive(map(examination.add, self.in_chain_order())), [])

    def trust(self, keys: PublicKeys | None, *, partial: bool) -> Trust:
        """For a log of any length, since nothing is loaded."""
        examination = Examination(keys, may_start_late=partial)
        for entry in self.in_chain_order():
            examination.add(entry)
        return examination.trust([])

    @property
    def version(self) -> object:
        try:
            stats = [Path(name).stat() for name in self._files] if self.can_grow else []
        except OSError:
            return object()
        return [(each.st_size, each.st_mtime_ns) for each in stats]


class InDatabase(Source):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url

    def archive(self) -> Archive:
        archive = self._open(database := Database(self._url, writes=False))
        database.open_to_read()
        return archive

    def examined(self, keys: PublicKeys | None, *, partial: bool) -> Examined:
        return examine(self.archive(), keys, Store.DATABASE, may_start_late=partial)

    def in_chain_order(self) -> Iterator[Entry]:
        """Without a note on a missing record. In a saved copy, it would excuse the loss."""
        streams = self.trust(None, partial=False).streams
        missing = {each.stream: [one.seq or 0 for one in each.problems] for each in streams}
        for line, record in super().in_chain_order():
            if not isinstance(record, Omitted) or not any(
                record.first_seq <= seq <= record.last_seq for seq in missing.get(record.stream, ())
            ):
                yield line, record


class InCluster(Source):
    """Its ConfigMaps and its replicas' logs, and any saved logs beside them."""

    def __init__(self, ask: Ask, files: list[str]) -> None:
        super().__init__()
        self._ask = ask
        self._files = files
        self._damage: list[str] = []
        self._store: Store | None = None

    def archive(self) -> Archive:
        archive = self._load(self._entries())
        self._notices += self._damage
        if self._store is None:
            self._note_a_late_start(archive)
        return archive

    def examined(self, keys: PublicKeys | None, *, partial: bool) -> Examined:
        archive = self.archive()
        return examine(archive, keys, self._store, may_start_late=True, damage=self._damage)

    def published_keys(self) -> PublicKeys | None:
        keys: PublicKeys | None = self._ask(published_keys)
        return keys

    def _entries(self) -> Iterator[Entry]:
        """The store's come first, so that a log's copy of a record hides no change to them."""
        with tempfile.TemporaryDirectory(prefix="cvk-guard-") as folder:
            found = self._ask(lambda api, namespace: download(api, namespace, Path(folder)))
            self.errors, self._notices, self._damage = found.errors, found.notices, []
            self.place = f"the cluster at {found.host}"
            self._store = Store.CLUSTER if found.chunks or found.heads else None
            yield from found.heads
            for chunk in found.chunks:
                yield from chunk.entries(self._damage)
            yield from self._read_logs((*found.logs, *self._files))


def source_named(names: Sequence[str], ask: Ask) -> Source:
    if url := next(filter(None, map(_database_url, names)), None):
        if len(names) > 1:
            raise InputError("A database must be the only --from.")
        return InDatabase(url)
    files = [name for name in dict.fromkeys(names) if name != CLUSTER]
    return InCluster(ask, files) if CLUSTER in names else Logs(files)


def _database_url(name: str) -> str | None:
    if "://" in name:
        return name
    if name == CLUSTER or not Path(name).is_file():
        return None
    try:
        with open(name, "rb") as stream:
            return f"sqlite:///{name}" if stream.read(len(_SQLITE_HEAD)) == _SQLITE_HEAD else None
    except OSError:
        return None
