"""The options that `forecast` and `devices` share, and the fleet that they stand for."""

import asyncio
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import click

from webhook.cli.common import (
    device_options,
    kubeconfig_option,
    namespace_name,
    policy_option,
    state_option,
    take_access,
)
from webhook.cli.installed import Chosen, choose_policy
from webhook.cli.live import reached, snapshot_from
from webhook.cluster.dry_run import dry_runs
from webhook.core.forecast.fleet import Fleet, Selection, select_fleet
from webhook.core.kube.cvk_objects import read_rollout
from webhook.core.kube.selectors import parse_selector
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import ROLLOUT, Rollout
from webhook.core.model.errors import FieldError, InputError, MissingStateError
from webhook.core.model.readings import Fetched, Reading
from webhook.core.model.text import did_you_mean
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot
from webhook.devices.access import Access
from webhook.devices.fetch import DEVICE_SECONDS, Fetcher, fleet_policy_among
from webhook.manifests.objects import read_strictly
from webhook.manifests.policy_file import load_policy
from webhook.manifests.source import STDIN
from webhook.manifests.state import dumped_state

_Select = Callable[[Snapshot, Fetched], Fleet]


def fleet_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options: tuple[Callable[[Any], Any], ...] = (
        click.argument("names", metavar="[DEVICE]...", nargs=-1),
        click.option(
            "-n", "--namespace", type=namespace_name, help="Of the devices.", metavar="NAME"
        ),
        click.option(
            "-l",
            "--selector",
            type=parse_selector,
            metavar="LABELS",
            help="Pick CiscoDevices by their labels, as kubectl does.",
        ),
        state_option,
        click.option(
            "--timeout",
            type=click.FloatRange(0.1, 600),
            default=DEVICE_SECONDS,
            show_default=True,
            help="Seconds to wait for each device.",
        ),
        device_options,
        policy_option,
        kubeconfig_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def fleet_from(
    flags: dict[str, Any],
    rollout: str | None = None,
    wants_dry_runs: Callable[[Fleet], bool] = lambda _: False,
) -> Fleet:
    access, file = take_access(flags), flags["policy_file"]
    if flags["state_paths"]:
        chosen = Chosen(load_policy(file), "default", access.cvk_namespace)
    else:
        hint = "Or give a dump with --state."
        chosen = choose_policy(flags["kubeconfig"], file, None, access.cvk_namespace, hint)
    policy, namespace = chosen.policy, flags["namespace"] or chosen.namespace
    access = replace(access, cvk_namespace=chosen.cvk_namespace or "")
    selection = Selection(
        namespace=flags["namespace"],
        rollout=rollout,
        manifest=_rollout_in(rollout, namespace) if rollout else None,
        names=flags["names"],
        selector=flags["selector"],
    )

    def select(snapshot: Snapshot, fetched: Fetched) -> Fleet:
        _warn_of_empty_namespaces(access, snapshot)
        fleet = select_fleet(selection, snapshot, fetched, policy.devices)
        if not (fleet.devices or (fleet.rollout and not fleet.targets)):
            raise InputError("No device was found that matches.")
        return fleet

    try:
        if flags["state_paths"]:
            return _from_files(flags, policy, select)
        return asyncio.run(_from_cluster(flags, access, select, wants_dry_runs))
    except MissingStateError as error:
        raise InputError(f"Cannot find the devices: {error}.") from None


def _from_files(flags: dict[str, Any], policy: Policy, select: _Select) -> Fleet:
    manifests = read_strictly(flags["state_paths"])
    snapshot = dumped_state(manifests, flags["namespace"] or "default", policy, datetime.now(UTC))
    if not snapshot.records[ResourceKind.PODS]:
        click.echo("The state has no Pod, so every device is taken to have none.", err=True)
    config_maps = (each.body for each in manifests if each.kind == "ConfigMap")
    fleet = select(snapshot, fleet_policy_among(config_maps))
    unread = Reading(not_read="--state reads no device")
    return fleet.with_fetched(
        readings={each.key: unread for each in fleet.targets}, no_dry_run="--state asks no cluster"
    )


async def _from_cluster(
    flags: dict[str, Any], access: Access, select: _Select, wants_dry_runs: Callable[[Fleet], bool]
) -> Fleet:
    async with reached(flags["kubeconfig"]) as api:
        fetcher = Fetcher(api, access)
        fleet = select(await snapshot_from(api), await fetcher.fleet_policy(30))
        with click.progressbar(
            length=len(fleet.targets),
            label="Reading devices",
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
        ) as bar:
            readings, answers = await asyncio.gather(
                fetcher.reader.read_all(
                    fleet.targets, flags["timeout"], on_done=lambda: bar.update(1)
                ),
                dry_runs(api, fleet.replica_sets() if wants_dry_runs(fleet) else ()),
            )
        return fleet.with_fetched(readings=readings, dry_runs=answers, no_dry_run="--no-dry-run")


def _rollout_in(given: str, namespace: str) -> tuple[str, Rollout] | None:
    """None when it is a name. A stored one has no such ending, and is no file."""
    if not (given == STDIN or given.endswith((".yaml", ".yml", ".json")) or os.path.isfile(given)):
        return None
    found = [each for each in read_strictly([given]) if (each.group, each.kind) == ROLLOUT]
    if len(found) != 1:
        raise InputError(f"{given} must hold one {ROLLOUT[1]}, and has {len(found)}.")
    try:
        return found[0].metadata("namespace") or namespace, read_rollout(found[0].body)
    except FieldError as error:
        raise found[0].error_at(error) from None


def _warn_of_empty_namespaces(access: Access, snapshot: Snapshot) -> None:
    """With a mistyped one, no device is read, and each would look clear."""
    known = {namespace for namespace, _ in snapshot.records[ResourceKind.DEVICES]}
    for name in sorted(access.namespaces - known) if known else ():
        hint = did_you_mean(name, known)
        click.echo(f"--device-namespace {name} has no CiscoDevice.{hint}", err=True)
