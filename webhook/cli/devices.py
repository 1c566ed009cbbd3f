"""`cvk-guard devices`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from webhook.cli.common import REFUSED, echo_json, output_option
from webhook.cli.fleet import FleetSource, fleet_options
from webhook.core.cvk.apps import sort_apps, state_of
from webhook.core.cvk.readiness import to_verify
from webhook.core.forecast.fleet import Fleet
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import Device
from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.model.text import shown
from webhook.report import table


@click.command(short_help="Show what each device reports.")
@fleet_options
@output_option
def devices(**flags: Any) -> None:
    """Show each DEVICE's apps and free resources, and what to verify before scheduling there.

    This only reads. The exit status is 1 if the state of a device is unknown.
    """
    fleet = FleetSource(flags).fleet()
    for plural in (ResourceKind.PODS, ResourceKind.NODES):
        if why := fleet.snapshot.missing.get(plural):
            raise InputError(f"Cannot list {plural}: {why}")
    entries = [_entry(each, fleet) for each in fleet.devices]
    if flags["output"] == "json":
        echo_json({"devices": entries})
    else:
        click.echo("\n".join(device_lines(entries)))
    if any(entry["state"] == "unknown" for entry in entries):
        raise SystemExit(REFUSED)


_HEAD = ("DEVICE", "STATE", "AGE", "FREE CPU UNITS", "FREE MB", "FREE DISK MB", "REASON")


def _entry(device: Device, fleet: Fleet) -> Json:
    reading, node = fleet.fetched.reading_of(device), fleet.snapshot.nodes.get(device.node)
    apps = sort_apps(reading, fleet.snapshot.pods_on(device.node))
    state, reason = state_of(reading, apps)
    age = (datetime.now(UTC) - reading.time).total_seconds() if reading.time else None
    return {
        "name": device.name,
        "namespace": device.namespace,
        "node": device.node,
        "driver": device.driver,
        "state": state,
        "reason": reason,
        "ageSeconds": None if age is None else round(age, 1),
        "ioxEnabled": reading.iox_enabled,
        "resources": reading.resources,
        "apps": [
            {
                "id": each.app.id,
                "state": each.app.state or None,
                "ownership": each.ownership,
                "pod": f"{each.pod.namespace}/{each.pod.name}"
                if each.pod
                else each.app.pod or None,
            }
            for each in apps
        ],
        "verify": list(to_verify(device, node, fleet.fetched.fleet_policy)),
    }


def device_lines(entries: list[Json]) -> Iterator[str]:
    yield from table([_HEAD, *map(_row, entries)])
    for entry in entries:
        if entry["apps"] or entry["verify"]:
            yield "\n" + click.style(_title(entry), bold=True)
        apps = [
            (f"  {app['id']}", app["state"] or "-", app["ownership"], shown(app["pod"] or ""))
            for app in entry["apps"]
        ]
        yield from table(apps)
        yield from (f"  to look into: {each}" for each in entry["verify"])


def _row(entry: Json) -> tuple[str, ...]:
    rooms = map(entry["resources"].get, ("cpuUnits", "memoryMb", "storageMb"))
    free = (f"{room.free}/{room.total}" if room else "-" for room in rooms)
    age = "-" if entry["ageSeconds"] is None else f"{entry['ageSeconds']:.0f}s"
    return _title(entry), entry["state"], age, *free, entry["reason"]


def _title(entry: Json) -> str:
    return shown(f"{entry['namespace']}/{entry['name']}".lstrip("/"))
