"""`cvk-guard audit attest`."""

import time
from datetime import UTC, datetime, timedelta

import click

from webhook.audit.attest import attestation
from webhook.audit.attest.report import attestation_report
from webhook.audit.reading.examination import Examined
from webhook.audit.reading.filters import parse_since, parse_until
from webhook.audit.reading.sources import Logs, Source
from webhook.audit.record import State
from webhook.cli.audit_source import keys_for, with_keys, with_source
from webhook.cli.common import REFUSED, echo_json, formats_option

# A replica that runs signs something within the first, and has checked a moment within the second.
_NEXT_HEAD, _LONGEST_WAIT = timedelta(seconds=30), 60


@click.command(short_help="Show that the guard was on, and the records are whole.")
@with_source
@click.option(
    "--since",
    type=parse_since,
    metavar="TIME",
    help="A date, a time, or how long ago.  [default: the start of the records]",
)
@click.option(
    "--until",
    type=parse_until,
    metavar="TIME",
    help="A date includes the whole day.  [default: now; for a file with no --since, its end]",
)
@with_keys
@formats_option("markdown", "html")
def attest(
    source: Source,
    since: datetime | None,
    until: datetime | None,
    public_key: str | None,
    partial: bool,
    output: str,
) -> None:
    """Say when the guard was on, off or weaker, what slipped in, and who changed or bypassed what.

    The exit status is 0 only if it was on throughout, nothing slipped in, and the records are
    whole and signed.
    """

    if until and until > datetime.now(UTC):
        click.echo("--until is in the future, so the period ends now.", err=True)
    # A saved copy can say nothing of the time since it was saved.
    ends_with_the_records = isinstance(source, Logs) and not (since or until)
    until = min(filter(None, (until, datetime.now(UTC))))
    if since and since >= until:
        raise click.UsageError("--since must be in the past, and earlier than --until.")
    keys = keys_for(source, public_key)
    found = source.examined(keys, partial=partial)
    if source.can_grow and not ends_with_the_records and _is_awaited(found, until):
        click.echo("Waiting for the replicas to check the end of the period.", err=True)
        deadline = time.monotonic() + _LONGEST_WAIT
        while _is_awaited(found, until) and time.monotonic() < deadline:
            time.sleep(1)
            found = source.examined(keys, partial=partial)
    result = attestation.attest(found, since, None if ends_with_the_records else until)
    if output == "json":
        echo_json(result)
    else:
        # A terminal gets the notices on standard error.
        notices = [] if output == "text" else source.notices
        attestation_report(result, source.place, notices).echo(output)
    if not result.ok:
        raise SystemExit(REFUSED)


def _is_awaited(found: Examined, until: datetime) -> bool:
    """Any replica that runs may yet record trouble, or something that slipped in."""
    for each in found.trust.streams:
        is_fresh = each.signed_until and each.signed_until > datetime.now(UTC) - _NEXT_HEAD
        runs = is_fresh and not each.closed and (each.serving_since or until) < until
        is_blind = any(e.state is State.BLIND for e in found.history.statuses[each.stream][-1:])
        is_behind = each.checked_until is None or each.checked_until < until
        if runs and each.is_checking and is_behind and not is_blind:
            return True
    return False
