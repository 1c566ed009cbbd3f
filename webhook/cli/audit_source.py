"""What `--from` names: log files, standard input, a database, or the cluster."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from webhook.adapters.audit.lines import MAX_LINE_BYTES, Entry, LogReader
from webhook.adapters.audit.record import timestamp
from webhook.cli.common import BAD_INPUT, kubeconfig_option
from webhook.core.model.errors import InputError
from webhook.core.util.text import counted

if TYPE_CHECKING:
    from webhook.adapters.audit.keys import PublicKeys
    from webhook.adapters.audit.store.archive import Archive

CLUSTER = "cluster"
_SQLITE_HEAD = b"SQLite format 3\0"


class Source:
    def __init__(self, names: tuple[str, ...], kubeconfig: str | None, namespace: str) -> None:
        self._names = names
        self._kubeconfig = kubeconfig
        self.namespace = namespace
        self._reader = LogReader()
        self._keep = click.get_current_context().with_resource
        self._url = next(filter(None, map(database_url, names)), None)
        if self._url and len(names) > 1:
            raise click.UsageError("A database must be the only --from.")
        self.is_cluster = CLUSTER in names
        # Logs that could not be had. The command goes on without them, and then exits with 2.
        self.errors: list[str] = []
        # Of a database, once `in_chain_order` has been read to its end.
        self.faults: list[str] = []
        self._latest_start: datetime | None = None

    @property
    def skipped(self) -> int:
        return self._reader.skipped

    @property
    def notices(self) -> list[str]:
        skipped = f"Skipped {counted(self.skipped, 'line')} with no whole audit record."
        if overlong := self._reader.overlong:
            skipped += f" {overlong} of them had more than the limit of {MAX_LINE_BYTES >> 20} MiB."
        notices = [skipped, *self.errors] if self.skipped else list(self.errors)
        if self._latest_start:
            since = timestamp(self._latest_start)
            notices.append(
                f"One log starts only at {since}. A Pod that it replaced may be missing."
            )
        return notices

    def archive(self) -> "Archive":
        from webhook.adapters.audit.store.archive import Archive
        from webhook.adapters.audit.store.database import Database

        database = Database(self._url)
        archive: Archive = self._keep(closing(Archive(database)))
        if self._url:
            database.require_current()
        else:
            database.prepare()
            if not archive.add(self._log_entries())[0]:
                raise self.nothing_found()
            self._latest_start = archive.latest_start()
        return archive

    def in_chain_order(self) -> tuple[Iterator[Entry], dict[str, tuple[int, str]]]:
        """The records, and where retention has cut each stream."""
        if not self._url:
            return self._log_entries(), {}
        archive = self.archive()
        self.faults = archive.faults
        return archive.in_chain_order(), archive.anchors()

    def nothing_found(self) -> InputError:
        return InputError("\n".join(["No audit record was found.", *self.notices]))

    def published_keys(self) -> "PublicKeys | None":
        from webhook.adapters.audit.cluster_logs import published_keys

        keys: PublicKeys | None = self._ask(published_keys) if self.is_cluster else None
        return keys

    def _log_entries(self) -> Iterator[Entry]:
        files = [name for name in dict.fromkeys(self._names) if name != CLUSTER]
        if self.is_cluster:
            from webhook.adapters.audit.cluster_logs import download_logs

            folder = Path(self._keep(tempfile.TemporaryDirectory(prefix="cvk-guard-")))
            downloaded, self.errors = self._ask(download_logs, folder)
            files += map(str, downloaded)
        return chain.from_iterable(map(self._reader.of_file, files))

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
