"""What `--from` names: log files, standard input, a database, or the cluster."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from webhook.audit.reading.lines import MAX_LINE_BYTES, Entry, LogReader
from webhook.audit.record import Store, timestamp
from webhook.cli.common import BAD_INPUT, kubeconfig_option
from webhook.core.model.errors import InputError
from webhook.core.model.text import counted

if TYPE_CHECKING:
    from webhook.audit.keys import PublicKeys
    from webhook.audit.reading.archive import Archive
    from webhook.audit.trust import Examined, Trust

CLUSTER = "cluster"
_SQLITE_HEAD = b"SQLite format 3\0"


class Source:
    def __init__(self, names: tuple[str, ...], kubeconfig: str | None, namespace: str) -> None:
        self._files = [name for name in dict.fromkeys(names) if name != CLUSTER]
        self._kubeconfig = kubeconfig
        self.namespace = namespace
        self._reader = LogReader()
        # What the last reading holds open.
        self._held = click.get_current_context().with_resource(ExitStack())
        self._url = next(filter(None, map(database_url, names)), None)
        if self._url and len(names) > 1:
            raise click.UsageError("A database must be the only --from.")
        self.is_cluster = CLUSTER in names
        self.is_database = bool(self._url)
        self.can_grow = "-" not in names
        # What could not be had. The command goes on without it, and then exits with 2.
        self.errors: list[str] = []
        self._notices: list[str] = []
        self._damage: list[str] = []
        self._has_a_store = False

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    @property
    def notices(self) -> list[str]:
        skipped = f"Skipped {counted(self.skipped, 'line')} with no whole audit record."
        if overlong := self._reader.overlong:
            skipped += f" {overlong} of them had more than the limit of {MAX_LINE_BYTES >> 20} MiB."
        return [*([skipped] if self.skipped else []), *self.errors, *self._damage, *self._notices]

    def archive(self, on_log_entry: Callable[[Entry], None] = lambda _: None) -> "Archive":
        """Read afresh. The one before is closed."""
        from webhook.audit.database.connection import Database
        from webhook.audit.reading.archive import Archive

        def log_entries() -> Iterator[Entry]:
            for entry in self._cluster_entries() if self.is_cluster else self._of(self._files):
                on_log_entry(entry)
                yield entry

        self._held.close()
        self._reader, self._notices, self._damage = LogReader(), [], []
        database = Database(self._url)
        archive: Archive = self._held.enter_context(closing(Archive(database)))
        if self._url:
            database.open_to_read()
            return archive
        database.prepare()
        if not archive.add(log_entries())[0]:
            raise self.nothing_found()
        if not (self.is_cluster and self._has_a_store) and (start := archive.latest_start()):
            self._notices.append(
                f"One log starts only at {timestamp(start)}. A Pod that it replaced may be missing."
            )
        return archive

    def in_chain_order(self) -> Iterator[Entry]:
        is_logs = not (self._url or self.is_cluster)
        return self._of(self._files) if is_logs else self.archive().in_chain_order()

    def examined(self, keys: "PublicKeys | None", *, partial: bool) -> "Examined":
        """Logs are verified as they stand, since loading them would hide a repeat or a swap."""
        from webhook.audit.trust import Examination

        if not (self._url or self.is_cluster):
            examination = Examination(keys, may_start_late=partial)
            return examination.finish(self.archive(examination.add), [])
        archive = self.archive()
        store = Store.DATABASE if self._url else Store.CLUSTER if self._has_a_store else None
        examination = Examination(
            keys, archive.anchors(), may_start_late=partial or self.is_cluster, store=store
        )
        for entry in archive.in_chain_order():
            examination.add(entry)
        return examination.finish(archive, self._damage)

    def trust(self, keys: "PublicKeys | None", *, partial: bool) -> "Trust":
        """A log of any length, with nothing loaded."""
        from webhook.audit.trust import Examination

        if self._url or self.is_cluster:
            return self.examined(keys, partial=partial).trust
        examination = Examination(keys, may_start_late=partial)
        for entry in self.in_chain_order():
            examination.add(entry)
        return examination.trust([])

    @property
    def version(self) -> object:
        """It stays the same for as long as the records do."""
        if self._url or self.is_cluster:
            return object()
        try:
            stats = [Path(name).stat() for name in self._files if name != "-"]
        except OSError:
            return object()
        return [(each.st_size, each.st_mtime_ns) for each in stats] if self.can_grow else ()

    def nothing_found(self) -> InputError:
        return InputError("\n".join(["No audit record was found.", *self.notices]))

    def keys(self, file: str | None) -> "PublicKeys | None":
        from webhook.audit.keys import public_keys_in
        from webhook.audit.reading.from_cluster import published_keys
        from webhook.manifests.source import read_text

        if file:
            return public_keys_in(read_text(file), file)
        keys: PublicKeys | None = self._ask(published_keys) if self.is_cluster else None
        return keys

    def _of(self, files: Iterable[object]) -> Iterator[Entry]:
        return chain.from_iterable(self._reader.of_file(str(each)) for each in files)

    def _cluster_entries(self) -> Iterator[Entry]:
        """The store's come first, so that a log's copy of a record hides no change to them."""
        from webhook.audit.reading.from_cluster import download

        with tempfile.TemporaryDirectory(prefix="cvk-guard-") as folder:
            found = self._ask(download, Path(folder))
            self.errors, self._notices = found.errors, found.notices
            self._has_a_store = bool(found.segments or found.heads)
            yield from found.heads
            for segment in found.segments:
                yield from segment.entries(self._damage)
            yield from self._of((*found.logs, *self._files))

    def _ask(self, question: Callable[..., Any], *arguments: object) -> Any:
        import asyncio

        from webhook.cli.live import reached

        async def ask() -> Any:
            async with reached(self._kubeconfig, "Or give a log or a database with --from.") as api:
                return await question(api, self.namespace, *arguments)

        return asyncio.run(ask())


def database_url(name: str) -> str | None:
    if "://" in name:
        return name
    if name == CLUSTER or not Path(name).is_file():
        return None
    try:
        with open(name, "rb") as stream:
            return f"sqlite:///{name}" if stream.read(len(_SQLITE_HEAD)) == _SQLITE_HEAD else None
    except OSError:
        return None


def with_keys(command: Callable[..., None]) -> Callable[..., None]:
    key = click.option(
        "--public-key",
        metavar="FILE",
        help="PEM, or a copy of the keys' ConfigMap.  [default: with --from cluster, its own]",
    )
    partial = click.option(
        "--partial", is_flag=True, help="Accept logs whose start was rotated away."
    )
    return key(partial(command))


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command a `source`, and reports on it afterwards."""

    @click.option(
        "--from",
        "names",
        metavar="SOURCE",
        multiple=True,
        default=[CLUSTER],
        envvar="CVK_GUARD_AUDIT_FROM",
        show_envvar=True,
        help="A log file, -, a database URL, or cluster. Logs can be several.  [default: cluster]",
    )
    @click.option("--own-namespace", default="cvk-guard", help="Where cvk-guard is installed.")
    @kubeconfig_option
    @wraps(command)
    def run(
        names: tuple[str, ...], own_namespace: str, kubeconfig: str | None, **keys: Any
    ) -> None:
        source = Source(names, kubeconfig, own_namespace)
        try:
            command(source, **keys)
        except SystemExit:
            _report(source)
            raise
        _report(source)

    return run


def _report(source: Source) -> None:
    for notice in source.notices:
        click.echo(notice, err=True)
    if source.errors:
        raise SystemExit(BAD_INPUT)
