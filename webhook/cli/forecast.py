"""`cvk-guard forecast`."""

from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from webhook.cli.common import REFUSED, echo_json, echo_report, formats_option, namespace_name
from webhook.cli.fleet import fleet_from, fleet_options
from webhook.cli.output.forecast import ForecastResult
from webhook.core.forecast.campaign import CampaignPlay
from webhook.core.forecast.device import Forecaster
from webhook.core.forecast.fleet import Fleet
from webhook.core.model.cvk import BLOCK_IF_RUNNING, DRAIN, Budgets, DrainTerms


@click.command(short_help="Say whether an upgrade would complete, and what is in its way.")
@click.option(
    "--rollout", metavar="NAME|FILE", help="Play this campaign, stored or not yet applied."
)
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
@click.option(
    "--max-unavailable",
    type=click.IntRange(1, 100),
    help="Play the devices as one campaign, with this many out at once.",
)
@click.option(
    "--workload-namespace",
    "workload_namespaces",
    type=namespace_name,
    metavar="NAME",
    multiple=True,
    help="List only this namespace's workloads, and the devices that they hold up. Repeatable.",
)
@click.option(
    "--no-dry-run", is_flag=True, help="Do not try each replacement Pod on the API server."
)
@fleet_options
@formats_option("markdown", "html")
def forecast(
    rollout: str | None,
    workloads: str | None,
    drain_namespaces: tuple[str, ...],
    max_pods: int | None,
    max_unavailable: int | None,
    workload_namespaces: tuple[str, ...],
    no_dry_run: bool,
    output: str,
    **flags: Any,
) -> None:
    """Say what would happen to each DEVICE's workloads in an upgrade. This stores nothing.

    With no DEVICE, selector or rollout, it takes each device of the fleet by itself. A rollout, and
    under Drain a selector, is played as one campaign. The exit status is 0 only if all completes.
    """
    tried: dict[str, Any] = {} if max_pods is None else {"max_pods": max_pods}
    if drain_namespaces:
        tried["namespaces"] = tuple(",".join(drain_namespaces).replace(",", " ").split())
    if tried and workloads == BLOCK_IF_RUNNING:
        raise click.UsageError("--drain-namespaces and --max-pods need --workloads Drain.")

    def terms_for(fleet: Fleet) -> DrainTerms | None:
        terms = fleet.rollout.drain if fleet.rollout and workloads != BLOCK_IF_RUNNING else None
        return replace(terms or DrainTerms(), **tried) if tried or workloads == DRAIN else terms

    fleet = fleet_from(flags, rollout, lambda each: not no_dry_run and terms_for(each) is not None)
    terms = terms_for(fleet)
    forecaster = Forecaster(fleet.snapshot, fleet.fetched, terms, datetime.now(UTC))
    campaign = None
    if fleet.rollout or max_unavailable or (flags["selector"] and terms):
        budgets = fleet.rollout.budgets if fleet.rollout else Budgets()
        if max_unavailable:
            budgets = Budgets(max_unavailable, max_unavailable, budgets.domains)
        campaign, forecasts = CampaignPlay(forecaster, fleet.targets, fleet.rollout, budgets).run()
        asked = {each.key for each in fleet.devices}
        forecasts = [each for each in forecasts if (each.namespace, each.name) in asked]
    else:
        forecasts = forecaster.forecasts(fleet.devices)

    policy = BLOCK_IF_RUNNING if terms is None else DRAIN
    result = ForecastResult(fleet, forecasts, campaign, policy, workload_namespaces)
    if output == "json":
        echo_json(result.as_json())
    else:
        most_names = 10 if output == "text" else len(forecasts)
        echo_report(result.as_report(forecaster.now, most_names), output)
    if not result.completes:
        raise SystemExit(REFUSED)
