"""`cvk-guard forecast`."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from webhook.cli.common import REFUSED
from webhook.cli.fleet import fleet_from, fleet_options
from webhook.cli.output.forecast import forecast_lines
from webhook.cli.output.formats import echo_json
from webhook.core.cvk import campaign
from webhook.core.cvk.forecast import Forecaster
from webhook.core.model.cvk import BLOCK_IF_RUNNING, DRAIN, DrainTerms
from webhook.core.util.text import counted

_VERDICTS = ("clear", "blocked", "unknown")


@click.command(short_help="List everything that would block an upgrade.")
@click.option("--rollout", metavar="NAME", help="Take the devices and terms of this campaign.")
@click.option(
    "--workloads",
    type=click.Choice([BLOCK_IF_RUNNING, DRAIN]),
    help=f"The workload policy.  [default: the rollout's, or {BLOCK_IF_RUNNING}]",
)
@click.option(
    "--drain-namespaces",
    metavar="A,B",
    multiple=True,
    help="Try Drain with these.  [default: all that CVK's administrator allows]",
)
@click.option("--max-pods", type=click.IntRange(1), help="Try Drain with this cap per device.")
@fleet_options
def forecast(
    rollout: str | None,
    workloads: str | None,
    drain_namespaces: tuple[str, ...],
    max_pods: int | None,
    **flags: Any,
) -> None:
    """List every blocker of each DEVICE's upgrade, with its owner and its fix. This only reads.

    With no DEVICE, selector or rollout, it covers the fleet. The exit status is 1 unless every
    device is clear.
    """
    tried: dict[str, Any] = {} if max_pods is None else {"max_pods": max_pods}
    if drain_namespaces:
        tried["namespaces"] = tuple(",".join(drain_namespaces).replace(",", " ").split())
    if tried and workloads == BLOCK_IF_RUNNING:
        raise click.UsageError("--drain-namespaces and --max-pods need --workloads Drain.")
    fleet = fleet_from(flags, rollout)
    terms = fleet.rollout.drain if fleet.rollout and workloads != BLOCK_IF_RUNNING else None
    if tried or workloads == DRAIN:
        terms = replace(terms or DrainTerms(), **tried)
    common = campaign.of_targets(fleet.rollout, fleet.devices) if fleet.rollout else ()
    forecaster = Forecaster(fleet.snapshot, fleet.fetched, terms, datetime.now(UTC))
    forecasts = forecaster.forecasts(fleet.devices, common)

    policy = BLOCK_IF_RUNNING if terms is None else DRAIN
    counts = Counter(each.verdict for each in forecasts)
    summary = {verdict: counts[verdict] for verdict in _VERDICTS}  # type: ignore[index]
    if flags["output"] == "json":
        echo_json({"workloads": policy, "devices": forecasts, "summary": summary})
    else:
        totals = ", ".join(f"{count} {verdict}" for verdict, count in summary.items())
        click.echo("\n".join(forecast_lines(forecasts)))
        click.echo(f"\n{counted(len(forecasts), 'device')} under {policy}: {totals}.")
    if summary["clear"] < len(forecasts):
        raise SystemExit(REFUSED)
