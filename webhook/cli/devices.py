"""`cvk-guard devices`."""

from typing import Any

import click

from webhook.cli.common import REFUSED, output_option
from webhook.cli.fleet import fleet_from, fleet_options
from webhook.cli.output.devices import device_entry, device_lines
from webhook.cli.output.formats import echo_json
from webhook.core.model.errors import InputError
from webhook.core.model.resource_kinds import ResourceKind


@click.command(short_help="Show what each device reports.")
@fleet_options
@output_option
def devices(**flags: Any) -> None:
    """Show each DEVICE's apps and free resources, and what to verify before scheduling there.

    This only reads. The exit status is 1 if the state of a device is unknown.
    """
    fleet = fleet_from(flags)
    for plural in (ResourceKind.PODS, ResourceKind.NODES):
        if why := fleet.snapshot.missing.get(plural):
            raise InputError(f"Cannot list {plural}: {why}")
    pods = fleet.snapshot.pods_on(each.node for each in fleet.devices)
    entries = [device_entry(each, pods[each.node], fleet) for each in fleet.devices]
    if flags["output"] == "json":
        echo_json({"devices": entries})
    else:
        click.echo("\n".join(device_lines(entries)))
    if any(entry["state"] == "unknown" for entry in entries):
        raise SystemExit(REFUSED)
