"""`cvk-guard audit attest`."""

import time
from datetime import UTC, datetime, timedelta

import click

from webhook.audit.attest import attestation, timeline
from webhook.audit.attest.report import attestation_report
from webhook.audit.reading.filters import parse_since, parse_until
from webhook.audit.reading.sources import Source
from webhook.audit.trust import Examined
from webhook.cli.audit_source import keys_for, with_keys, with_source
from webhook.cli.common import REFUSED, echo_json, echo_report, formats_option

# A replica that runs signs something within this.
_NEXT_HEAD = timedelta(seconds=30)


@click.command(short_help="Show that the guard was on, and the records are whole.")
@with_source
@click.option(
    "--since",
    type=parse_since,
    metavar="TIME",
    help="A date, a time, or how long ago.  [default: the start of the records]",
)
@click.option(
    "--until", type=parse_until, metavar="TIME", help="A date counts whole.  [default: now]"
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

    The exit status is 0 only if it was on throughout, and the records are whole and signed.
    """

    if until and until > datetime.now(UTC):
        click.echo("--until is in the future, so the period ends now.", err=True)
    until = min(filter(None, (until, datetime.now(UTC))))
    if since and since >= until:
        raise click.UsageError("--since must be earlier than --until, and in the past.")
    keys = keys_for(source, public_key)
    found = source.examined(keys, partial=partial)
    if source.can_grow and _awaits_a_head(found, until):
        click.echo("Waiting for a replica to sign the end of the period.", err=True)
        while _awaits_a_head(found, until):
            time.sleep(1)
            found = source.examined(keys, partial=partial)
    starts = timeline.start_of(found.history, found.trust.streams), found.history.horizon
    since = since or max(filter(None, starts), default=None)
    if since is None or since >= until:
        since = until - timedelta(days=1)
    result = attestation.attest(found.archive, found.history, found.trust, since, until)
    if output == "json":
        echo_json(result)
    else:
        # A terminal gets the notices on standard error.
        notices = [] if output == "text" else source.notices
        echo_report(attestation_report(result, notices), output)
    if not result.ok:
        raise SystemExit(REFUSED)


def _awaits_a_head(found: Examined, until: datetime) -> bool:
    signed = [(each.signed_until, each) for each in found.trust.streams if each.signed_until]
    return not any(moment >= until for moment, _ in signed) and any(
        not each.closed and datetime.now(UTC) - _NEXT_HEAD < moment
        for moment, each in signed
        if found.history.statuses[each.stream]
    )
