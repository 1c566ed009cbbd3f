"""Picking devices and gathering what is known of them, for `forecast` and `devices`."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import click
import msgspec

from webhook.adapters.devices.fetch import DEVICE_SECONDS, Fetcher, fleet_policy_among
from webhook.adapters.manifests.objects import read_strictly
from webhook.adapters.manifests.policy_file import load_policy
from webhook.adapters.manifests.state import snapshot_of
from webhook.cli.common import (
    kubeconfig_option,
    namespace_name,
    output_option,
    policy_option,
    state_option,
)
from webhook.cli.device_options import F, device_options, take_access
from webhook.cli.live import reached, snapshot_from
from webhook.core.cvk.campaign import targets_of
from webhook.core.kube.selector_text import parse_selector
from webhook.core.kube.selectors import selects
from webhook.core.model.cvk import DEVICE_NAMESPACE, Device, Rollout
from webhook.core.model.errors import InputError, MissingStateError
from webhook.core.model.objects import LabelSelector
from webhook.core.model.readings import Fetched, Reading
from webhook.core.scheduling.devices import is_device
from webhook.core.snapshot.state import ResourceKind, Snapshot
from webhook.core.util.text import did_you_mean, quoted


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


@dataclass(frozen=True)
class Fleet:
    snapshot: Snapshot
    devices: list[Device]
    fetched: Fetched
    rollout: Rollout | None


class FleetQuery:
    def __init__(self, flags: dict[str, Any], rollout: str | None = None) -> None:
        access = take_access(flags)
        self._access = replace(access, cvk_namespace=access.cvk_namespace or "")
        self._flags = flags
        self._rollout = rollout
        self._policy = load_policy(flags["policy_file"])
        self._namespace: str | None = flags["namespace"]

    def run(self) -> Fleet:
        try:
            return self._from_files() if self._flags["state_paths"] else asyncio.run(self._live())
        except MissingStateError as error:
            raise InputError(f"Cannot find the devices: {error}.") from None

    def _from_files(self) -> Fleet:
        manifests = read_strictly(self._flags["state_paths"])
        namespace, now = self._namespace or "default", datetime.now(UTC)
        snapshot = snapshot_of(manifests, namespace, self._policy, now, as_stored=True)
        # A dump with none of a kind more likely left it out than proves that there is none.
        for plural in (ResourceKind.REPLICA_SETS, ResourceKind.DEPLOYMENTS):
            if not snapshot.records[plural]:
                snapshot.missing[plural] = "none is among the manifests"
        if not snapshot.records[ResourceKind.PODS]:
            click.echo("The state has no Pod, so every device is taken to have none.", err=True)
        policy = fleet_policy_among(each.body for each in manifests if each.kind == "ConfigMap")
        fleet = self._pick(snapshot, policy)
        readings = {each.key: Reading(not_read="--state reads no device") for each in fleet.devices}
        return replace(fleet, fetched=msgspec.structs.replace(policy, readings=readings))

    async def _live(self) -> Fleet:
        async with reached(self._flags["kubeconfig"], "Or give a dump with --state.") as api:
            fetcher, seconds = Fetcher(api, self._access), self._flags["timeout"]
            fleet = self._pick(await snapshot_from(api), await fetcher.fleet_policy(30))
            with click.progressbar(
                length=len(fleet.devices),
                label="Reading devices",
                file=sys.stderr,
                hidden=not sys.stderr.isatty(),
            ) as bar:
                readings = await fetcher.reader.read_all(
                    fleet.devices, seconds, on_done=lambda: bar.update(1)
                )
        return replace(fleet, fetched=msgspec.structs.replace(fleet.fetched, readings=readings))

    def _pick(self, snapshot: Snapshot, fetched: Fetched) -> Fleet:
        self._warn_of_empty_namespaces(snapshot)
        rollout = None
        if self._rollout is None:
            devices = self._all_devices(snapshot)
        else:
            snapshot.require(ResourceKind.ROLLOUTS)
            rollouts = snapshot.records[ResourceKind.ROLLOUTS]
            unread = [key for plural, key in snapshot.reduced if plural is ResourceKind.ROLLOUTS]
            key = self._one_key("rollout", self._rollout, list({*rollouts, *unread}))
            rollout = snapshot.lookup(ResourceKind.ROLLOUTS, key, "rollout")
            devices = targets_of(rollouts[key], key[0], snapshot, fetched.fleet_policy)
        if names := self._flags["names"]:
            known = {each.key: each for each in devices}
            keys = dict.fromkeys(self._one_key("device", name, list(known)) for name in names)
            devices = [known[key] for key in keys]
        selector: LabelSelector = self._flags["selector"] or LabelSelector()
        devices = [each for each in devices if selects(selector, each.labels)]
        if not devices:
            raise InputError("No device was found that matches.")
        return Fleet(snapshot, devices, fetched, rollout)

    def _warn_of_empty_namespaces(self, snapshot: Snapshot) -> None:
        """With a mistyped one, no device is read, and each would look clear."""
        known = {namespace for namespace, _ in snapshot.records[ResourceKind.DEVICES]}
        for name in sorted(self._access.namespaces - known) if known else ():
            hint = did_you_mean(name, known)
            click.echo(f"--device-namespace {name} has no CiscoDevice.{hint}", err=True)

    def _all_devices(self, snapshot: Snapshot) -> list[Device]:
        """A device Node whose CiscoDevice is not known stands for itself."""
        snapshot.require(ResourceKind.DEVICES)
        devices: list[Device] = list(snapshot.records[ResourceKind.DEVICES].values())
        taken = {each.node for each in devices}
        devices += [
            Device(node.annotations.get(DEVICE_NAMESPACE, ""), name, name, labels=node.labels)
            for (_, name), node in snapshot.records[ResourceKind.NODES].items()
            if name not in taken and is_device(node, self._policy.devices)
        ]
        within = [each for each in devices if self._namespace in (None, each.namespace)]
        return sorted(within, key=lambda each: each.key)

    def _one_key(self, noun: str, given: str, keys: list[tuple[str, str]]) -> tuple[str, str]:
        namespace, _, name = given.rpartition("/")
        keys = [key for key in keys if (namespace or self._namespace) in (None, key[0])]
        found = [key for key in keys if key[1] == name]
        if len(found) > 1:
            raise InputError(f"Several namespaces have a {noun} {quoted(name)}. Give --namespace.")
        if not found:
            hint = did_you_mean(name, (key[1] for key in keys))
            raise InputError(f"There is no {noun} {quoted(given)}.{hint}")
        return found[0]
