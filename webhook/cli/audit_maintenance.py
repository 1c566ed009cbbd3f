"""`cvk-guard audit verify`, `import` and `prune`: keeping the records whole."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime

import click

from webhook.audit.chain import is_intact
from webhook.audit.database import rows
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_lacking
from webhook.audit.reading.filters import parse_since
from webhook.audit.reading.lines import Entry
from webhook.audit.reading.sources import Source
from webhook.audit.record import Note
from webhook.cli.audit_source import keys_for, with_keys, with_source
from webhook.cli.common import REFUSED, echo_json, output_option
from webhook.cli.output.audit import stream_lines
from webhook.core.model.text import counted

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
@with_keys
@output_option
def verify(source: Source, public_key: str | None, partial: bool, output: str) -> None:
    """Name each record that is altered, missing or reordered, and each stream that is cut off."""
    trust = source.trust(keys_for(source, public_key), partial=partial)
    streams, broken = trust.streams, len(trust.problems)
    if not (streams or broken):
        raise source.nothing_found()
    if output == "json":
        result = {"ok": not broken, "signaturesChecked": trust.has_keys, "streams": streams}
        absent = [each.stream for each in trust.absent]
        echo_json({**result, "faults": trust.faults, "absent": absent, "skipped": source.skipped})
    else:
        lines = (line for each in streams for line in stream_lines(each, trust))
        click.echo("\n".join([*lines, *trust.faults, *trust.notices]))
        records = counted(sum(each.records for each in streams), "record")
        verdict = counted(broken, "problem") if broken else "intact"
        click.echo(f"{records} in {counted(len(streams), 'stream')}: {verdict}.")
        if not trust.has_keys:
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

    altered = 0

    def sound(entries: Iterable[Entry]) -> Iterator[Entry]:
        nonlocal altered
        for line, record in entries:
            if record.stream and not isinstance(record, Note) and not is_intact(line):
                altered += 1
            else:
                yield line, record

    with closing(Database(audit_db)) as database:
        database.prepare()
        read, added = add_lacking(database, sound(source.in_chain_order()))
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

    with closing(Database(audit_db)) as database:
        database.open_to_read()
        database.prepare()
        with database.transaction() as connection:
            removed = rows.prune(connection, before)
    if output == "json":
        echo_json({"removed": removed})
    else:
        click.echo(f"Removed {counted(removed, 'record')}.")
