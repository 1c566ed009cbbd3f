"""`cvk-guard forecast`."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any

import click
from msgspec.structs import replace

from webhook.cli.common import REFUSED, echo_json, formats_option, namespace_name
from webhook.cli.fleet import FleetSource, fleet_options
from webhook.cli.output.forecast import OPTIONAL_CHECKS, ForecastResult
from webhook.cli.output.forecast_report import forecast_report
from webhook.core.forecast.campaign import CampaignPlay
from webhook.core.forecast.device import Forecaster
from webhook.core.forecast.fleet import Fleet
from webhook.core.forecast.progress import Progress, progress_of
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import AWAITING_ACTIVATION, BLOCK_IF_RUNNING, DRAIN, Budgets, DrainTerms
from webhook.core.model.errors import InputError
from webhook.core.model.text import did_you_mean, listed, quoted
from webhook.core.snapshot.state import Snapshot

_ENDS = "Succeeded", "Failed", "Cancelled", AWAITING_ACTIVATION


def _checks_named(text: str) -> frozenset[str]:
    names = frozenset(text.replace(",", " ").split())
    for each in names - OPTIONAL_CHECKS.keys():
        raise ValueError(f"{quoted(each)} is no such check. Use {listed(OPTIONAL_CHECKS, 'or')}.")
    return names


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
@click.option(
    "--allow-unchecked",
    type=_checks_named,
    default="",
    metavar="A,B",
    help=f"Exit with 0 although these were not checked: {listed(OPTIONAL_CHECKS)}.",
)
@click.option(
    "--watch", is_flag=True, help="Follow the rollout, and print each change until it ends."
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
    allow_unchecked: frozenset[str],
    watch: bool,
    output: str,
    **flags: Any,
) -> None:
    """Say what would happen to each DEVICE's workloads in an upgrade. This stores nothing.

    With no DEVICE, selector or rollout, it takes each device of the fleet by itself. A rollout, and
    under Drain a selector, is played as one campaign. The exit status is 0 only if everything
    was checked, and all completes.
    """
    tried: dict[str, Any] = {} if max_pods is None else {"max_pods": max_pods}
    if drain_namespaces:
        tried["namespaces"] = tuple(",".join(drain_namespaces).replace(",", " ").split())
    if tried and workloads == BLOCK_IF_RUNNING:
        raise click.UsageError("--drain-namespaces and --max-pods need --workloads Drain.")

    def terms_for(fleet: Fleet) -> DrainTerms | None:
        terms = fleet.rollout.drain if fleet.rollout and workloads != BLOCK_IF_RUNNING else None
        return replace(terms or DrainTerms(), **tried) if tried or workloads == DRAIN else terms

    def result_for(fleet: Fleet) -> ForecastResult:
        terms, planned, now = terms_for(fleet), fleet.rollout, datetime.now(UTC)
        progress = progress_of(planned, fleet.targets, fleet.snapshot) if planned else Progress()
        forecaster = Forecaster(fleet.snapshot, fleet.fetched, terms, now, progress=progress)
        campaign = None
        if planned or max_unavailable or (flags["selector"] and terms):
            budgets = planned.budgets if planned else Budgets()
            if max_unavailable:
                budgets = Budgets(max_unavailable, max_unavailable, budgets.domains)
            campaign, forecasts = CampaignPlay(forecaster, fleet.targets, planned, budgets).run()
            asked = {each.key for each in fleet.devices}
            forecasts = [each for each in forecasts if (each.namespace, each.name) in asked]
        else:
            forecasts = forecaster.forecasts(fleet.devices)
        _require_namespaces(workload_namespaces, fleet.snapshot)
        policy = BLOCK_IF_RUNNING if terms is None else DRAIN
        return ForecastResult(
            fleet, forecasts, campaign, policy, workload_namespaces, allow_unchecked, now
        )

    if watch and (not rollout or flags["state_paths"] or output != "text"):
        raise click.UsageError("--watch needs --rollout and a cluster, and prints only text.")
    source = FleetSource(
        flags, rollout, lambda each: not no_dry_run and terms_for(each) is not None
    )
    if watch and source.selection.manifest:
        raise click.UsageError(
            "--watch needs the name of a rollout in the cluster, and not a file."
        )
    if watch:
        is_good = asyncio.run(_watch(source, result_for))
    else:
        is_good = (result := result_for(source.fleet())).is_a_go
        if output == "json":
            echo_json(result.as_json())
        else:
            forecast_report(result, output).echo(output)
    if not is_good:
        raise SystemExit(REFUSED)


async def _watch(source: FleetSource, result_for: Callable[[Fleet], ForecastResult]) -> bool:
    """Whether the campaign has succeeded."""
    said, phase = "", ""
    async with aclosing(source.follow()) as fleets:
        async for fleet in fleets:
            started, result = time.monotonic(), result_for(fleet)
            if (text := forecast_report(result, "text").render("text")) != said:
                click.clear()
                click.echo(f"== {result.now:%H:%M:%S} UTC\n{(said := text)}")
            assert fleet.rollout is not None
            if (phase := fleet.rollout.phase) in _ENDS:
                break
            # A long search must leave the watches time to be read.
            await asyncio.sleep(time.monotonic() - started)
    return phase in ("Succeeded", AWAITING_ACTIVATION)


def _require_namespaces(asked: tuple[str, ...], snapshot: Snapshot) -> None:
    """With a mistyped one, there would seem to be nothing to fix."""
    known = {name for _, name in snapshot.records[ResourceKind.NAMESPACES]}
    for name in asked if known else ():
        if name not in known and not snapshot.from_files:
            raise InputError(f"There is no namespace {name}.{did_you_mean(name, known)}")
