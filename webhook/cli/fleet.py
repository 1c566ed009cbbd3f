"""The options that `forecast` and `devices` share, and the fleet that they stand for."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import click

from webhook.adapters.devices.access import Access
from webhook.adapters.devices.fetch import DEVICE_SECONDS, Fetcher, fleet_policy_among
from webhook.adapters.manifests.objects import read_strictly
from webhook.adapters.manifests.policy_file import load_policy
from webhook.adapters.manifests.state import dumped_state
from webhook.cli.common import (
    kubeconfig_option,
    namespace_name,
    output_option,
    policy_option,
    state_option,
)
from webhook.cli.device_options import F, device_options, take_access
from webhook.cli.live import reached, snapshot_from
from webhook.core.cvk.fleet import Fleet, Selection, select_fleet
from webhook.core.kube.selector_text import parse_selector
from webhook.core.model.errors import InputError, MissingStateError
from webhook.core.model.readings import Fetched, Reading
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot
from webhook.core.util.text import did_you_mean

_Select = Callable[[Snapshot, Fetched], Fleet]


def fleet_options(command: F) -> F:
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
        output_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def fleet_from(flags: dict[str, Any], rollout: str | None = None) -> Fleet:
    access, policy = take_access(flags), load_policy(flags["policy_file"])
    access = replace(access, cvk_namespace=access.cvk_namespace or "")
    selection = Selection(
        namespace=flags["namespace"],
        rollout=rollout,
        names=flags["names"],
        selector=flags["selector"],
    )

    def select(snapshot: Snapshot, fetched: Fetched) -> Fleet:
        _warn_of_empty_namespaces(access, snapshot)
        fleet = select_fleet(selection, snapshot, fetched, policy.devices)
        if not fleet.devices:
            raise InputError("No device was found that matches.")
        return fleet

    try:
        if flags["state_paths"]:
            return _from_files(flags, policy, select)
        return asyncio.run(_from_cluster(flags, access, select))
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
    return fleet.with_readings({each.key: unread for each in fleet.devices})


async def _from_cluster(flags: dict[str, Any], access: Access, select: _Select) -> Fleet:
    async with reached(flags["kubeconfig"], "Or give a dump with --state.") as api:
        fetcher = Fetcher(api, access)
        fleet = select(await snapshot_from(api), await fetcher.fleet_policy(30))
        with click.progressbar(
            length=len(fleet.devices),
            label="Reading devices",
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
        ) as bar:
            return fleet.with_readings(
                await fetcher.reader.read_all(
                    fleet.devices, flags["timeout"], on_done=lambda: bar.update(1)
                )
            )


def _warn_of_empty_namespaces(access: Access, snapshot: Snapshot) -> None:
    """With a mistyped one, no device is read, and each would look clear."""
    known = {namespace for namespace, _ in snapshot.records[ResourceKind.DEVICES]}
    for name in sorted(access.namespaces - known) if known else ():
        hint = did_you_mean(name, known)
        click.echo(f"--device-namespace {name} has no CiscoDevice.{hint}", err=True)
