"""`cvk-guard audit verify`, `import` and `prune`: keeping the records whole."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime

import click

from webhook.adapters.audit.filters import parse_since
from webhook.adapters.audit.lines import Entry
from webhook.cli.audit_source import Source, with_source
from webhook.cli.common import REFUSED, output_option
from webhook.cli.output.audit import stream_line
from webhook.cli.output.formats import echo_json
from webhook.core.util.text import counted

_database_option = click.option(
    "--audit-db",
    metavar="URL",
    required=True,
    envvar="CVK_GUARD_AUDIT_DB",
    show_envvar=True,
    help="sqlite:///FILE or postgresql://...",
)


@click.command(short_help="Check that no record was altered, removed or moved.")
@with_source
@click.option(
    "--public-key",
    metavar="FILE",
    help="PEM, or a saved copy of the keys' ConfigMap.  [default: with --from cluster, its own]",
)
@click.option("--partial", is_flag=True, help="Accept logs whose start was rotated away.")
@output_option
def verify(source: Source, public_key: str | None, partial: bool, output: str) -> None:
    """Name the first altered, missing or reordered record of each process's stream."""
    from webhook.adapters.audit.keys import public_keys_in
    from webhook.adapters.audit.verify import Verifier
    from webhook.adapters.manifests.source import read_text

    keys = (
        public_keys_in(read_text(public_key), public_key) if public_key else source.published_keys()
    )
    entries, anchors = source.in_chain_order()
    verifier = Verifier(keys, anchors, may_start_late=partial or source.is_cluster)
    for entry in entries:
        verifier.add(entry)
    streams = verifier.finish()
    if not streams:
        raise source.nothing_found()
    broken = sum(each.problem is not None for each in streams) + len(source.faults)
    if output == "json":
        result = {"ok": not broken, "signaturesChecked": keys is not None, "streams": streams}
        echo_json({**result, "faults": source.faults, "skipped": source.skipped})
    else:
        click.echo(
            "\n".join([*(stream_line(each, keys is not None) for each in streams), *source.faults])
        )
        records = counted(sum(each.records for each in streams), "record")
        verdict = counted(broken, "problem") if broken else "intact"
        click.echo(f"{records} in {counted(len(streams), 'stream')}: {verdict}.")
        if keys is None:
            click.echo(
                "With no public key, only the chain was checked: a chain that was rewritten "
                "whole would pass. Give --public-key."
            )
    if broken:
        raise SystemExit(REFUSED)


@click.command("import", short_help="Fill a database from logs.")
@with_source
@_database_option
@output_option
def import_records(source: Source, audit_db: str, output: str) -> None:
    """Add the records that the database lacks. One that fails its own hash is left out."""
    from webhook.adapters.audit.chain import is_intact
    from webhook.adapters.audit.store.archive import Archive
    from webhook.adapters.audit.store.database import Database

    altered = 0

    def sound(entries: Iterable[Entry]) -> Iterator[Entry]:
        nonlocal altered
        for line, record in entries:
            if record.stream and not is_intact(line):
                altered += 1
            else:
                yield line, record

    with closing(Database(audit_db)) as database:
        database.prepare()
        read, added = Archive(database).add(sound(source.in_chain_order()[0]))
    if not read + altered:
        raise source.nothing_found()
    if output == "json":
        echo_json({"read": read, "added": added, "altered": altered, "skipped": source.skipped})
    else:
        left_out = f" Left out {counted(altered, 'altered record')}." if altered else ""
        click.echo(f"Read {counted(read, 'record')}, and added {added}.{left_out}")
    if altered:
        raise SystemExit(REFUSED)


def _long_ago(text: str) -> datetime:
    if text.endswith(("m", "s")):
        raise ValueError("m is minutes and s is seconds. Give days, as in 180d, or a date.")
    return parse_since(text)


@click.command(short_help="Remove old records from a database.")
@_database_option
@click.option("--before", type=_long_ago, required=True, metavar="TIME", help="Such as 400d.")
@output_option
def prune(audit_db: str, before: datetime, output: str) -> None:
    """Remove the start of each stream, so that the rest can still be verified."""
    from webhook.adapters.audit.store import rows
    from webhook.adapters.audit.store.database import Database

    with closing(Database(audit_db)) as database:
        database.require_current()
        with database.transaction() as connection:
            removed = rows.prune(connection, before)
    if output == "json":
        echo_json({"removed": removed})
    else:
        click.echo(f"Removed {counted(removed, 'record')}.")
