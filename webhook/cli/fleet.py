"""The options that `forecast` and `devices` share, and the fleet that they stand for."""

import asyncio
import math
import os
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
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
from webhook.cli.live import reached, snapshot_from, unlisted
from webhook.cluster.api import CALL_SECONDS, Api
from webhook.cluster.cache import Cache
from webhook.cluster.dry_run import dry_runs, schema_error
from webhook.cluster.readings import read_by_the_server
from webhook.core.forecast.fleet import Fleet, Selection, all_devices, select_fleet
from webhook.core.kube.rollouts import read_rollout
from webhook.core.kube.selectors import parse_selector
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import ROLLOUT, Device, Rollout
from webhook.core.model.errors import FieldError, InputError, MissingStateError
from webhook.core.model.readings import Fetched, Reading
from webhook.core.model.text import did_you_mean, printable
from webhook.core.snapshot.state import Key, Snapshot
from webhook.devices.access import Access
from webhook.devices.fetch import DEVICE_SECONDS, Fetcher, fleet_policy_among
from webhook.manifests.objects import Manifest, read_strictly
from webhook.manifests.policy_file import load_policy
from webhook.manifests.source import STDIN
from webhook.manifests.state import dumped_state

_OF_A_CAMPAIGN = ResourceKind.ROLLOUTS, ResourceKind.DEVICES
_LOOK_SECONDS, _FRESH_SECONDS = 1, 60


def fleet_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options: tuple[Callable[[Any], Any], ...] = (
        click.argument("names", metavar="[DEVICE]...", nargs=-1),
        click.option(
            "-n",
            "--namespace",
            type=namespace_name,
            help="The namespace of the devices.",
            metavar="NAME",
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


class FleetSource:
    """From the flags above to a fleet: that of a dump, or of the cluster, once or as it changes."""

    def __init__(
        self,
        flags: dict[str, Any],
        rollout: str | None = None,
        wants_dry_runs: Callable[[Fleet], bool] = lambda _: False,
    ) -> None:
        access, file = take_access(flags), flags["policy_file"]
        if flags["state_paths"]:
            chosen = Chosen(load_policy(file), "default", access.cvk_namespace)
        else:
            hint = "Or give a dump with --state."
            chosen = choose_policy(flags["kubeconfig"], file, None, access.cvk_namespace, hint)
        self._flags, self._chosen, self._wants_dry_runs = flags, chosen, wants_dry_runs
        self._access = replace(access, cvk_namespace=chosen.cvk_namespace or "")
        namespace = flags["namespace"] or chosen.namespace
        self._file = _rollout_in(rollout) if rollout else None
        self.selection = Selection(
            namespace=flags["namespace"],
            rollout=rollout,
            manifest=_read(self._file, namespace) if self._file else None,
            names=flags["names"],
            selector=flags["selector"],
        )

    def fleet(self) -> Fleet:
        fleet = (
            self._from_files() if self._flags["state_paths"] else asyncio.run(self._from_cluster())
        )
        _warn_of_empty_namespaces(self._access, fleet.snapshot)
        return fleet

    async def follow(self) -> AsyncGenerator[Fleet, None]:
        """A device is read again when its Pods change, and everything after a while."""
        async with reached(self._flags["kubeconfig"]) as api, _followed(Cache(api)) as cache:
            fetcher, read_at = Fetcher(api, self._access), -math.inf
            known, pods_when_read = Fetched(), dict[Key, object]()
            while True:
                # A break in a watch must not end a night's watching.
                while pods_when_read and (lost := unlisted(cache.snapshot, _OF_A_CAMPAIGN)):
                    click.echo(f"{lost[0]}. Trying again.", err=True)
                    await asyncio.sleep(10 * _LOOK_SECONDS)
                if time.monotonic() > read_at + _FRESH_SECONDS:
                    known, read_at = await fetcher.fleet_policy(CALL_SECONDS), time.monotonic()
                    pods_when_read = {}
                fleet = self._select(cache.snapshot, known)
                pods = {
                    e.key: [pod.uid for pod in cache.snapshot.pods_on(e.node)]
                    for e in fleet.targets
                }
                changed = [e for e in fleet.targets if pods_when_read.get(e.key) != pods[e.key]]
                known = (await self._fetch(api, fetcher, fleet, changed, lambda: None)).fetched
                pods_when_read |= pods
                # The cluster has moved on while the devices were read.
                if unlisted(cache.snapshot, _OF_A_CAMPAIGN):
                    continue
                fleet = self._select(cache.snapshot, known)
                if all(
                    [pod.uid for pod in cache.snapshot.pods_on(e.node)] == pods.get(e.key)
                    for e in fleet.targets
                ):
                    yield fleet
                await asyncio.sleep(_LOOK_SECONDS)

    def _select(self, snapshot: Snapshot, fetched: Fetched) -> Fleet:
        try:
            fleet = select_fleet(self.selection, snapshot, fetched, self._chosen.policy.devices)
        except MissingStateError as error:
            raise InputError(f"Cannot find the devices: {error}.") from None
        if not (fleet.devices or (fleet.rollout and not fleet.targets)):
            if not all_devices(snapshot, self._chosen.policy.devices):
                where = "The state" if snapshot.from_files else "The cluster"
                raise InputError(f"{where} has no CiscoDevice, and no Node of a device.")
            raise InputError("No device was found that matches.")
        return fleet

    def _from_files(self) -> Fleet:
        manifests, namespace = read_strictly(self._flags["state_paths"]), self._flags["namespace"]
        snapshot = dumped_state(
            manifests, namespace or "default", self._chosen.policy, datetime.now(UTC)
        )
        if not snapshot.records[ResourceKind.PODS]:
            click.echo("The state has no Pod, so every device is taken to have none.", err=True)
        config_maps = (each.body for each in manifests if each.kind == "ConfigMap")
        fleet = self._select(snapshot, fleet_policy_among(config_maps))
        unread = Reading(not_read="--state reads no device")
        return fleet.with_fetched(
            readings={each.key: unread for each in fleet.targets},
            no_dry_run="--state asks no cluster",
        )

    async def _from_cluster(self) -> Fleet:
        async with reached(self._flags["kubeconfig"]) as api:
            if self._file and self.selection.manifest:
                await _require_valid(api, self._file, self.selection.manifest[0])
            fetcher = Fetcher(api, self._access)
            fleet = self._select(await snapshot_from(api), await fetcher.fleet_policy(CALL_SECONDS))
            with click.progressbar(
                length=len(fleet.targets),
                label="Reading devices",
                file=sys.stderr,
                hidden=not sys.stderr.isatty(),
            ) as bar:
                return await self._fetch(api, fetcher, fleet, fleet.targets, lambda: bar.update(1))

    async def _fetch(
        self,
        api: Api,
        fetcher: Fetcher,
        fleet: Fleet,
        devices: list[Device],
        on_done: Callable[[], None],
    ) -> Fleet:
        """With these devices read, and the dry runs that it lacks."""
        known = fleet.fetched
        asks_server = self._chosen.is_installed and not self._access.namespaces
        by_us = [each for each in devices if not (asks_server and each.driver)]
        by_server = [each for each in devices if asks_server and each.driver]
        untried = (
            fleet.replica_sets() - known.dry_runs.keys() if self._wants_dry_runs(fleet) else ()
        )
        ours, theirs, answers = await asyncio.gather(
            fetcher.reader.read_all(by_us, self._flags["timeout"], afresh=True, on_done=on_done),
            read_by_the_server(api, by_server, on_done),
            dry_runs(api, untried),
        )
        readings, answers = known.readings | ours | theirs, known.dry_runs | answers
        return fleet.with_fetched(readings=readings, dry_runs=answers, no_dry_run="--no-dry-run")


@asynccontextmanager
async def _followed(cache: Cache) -> AsyncIterator[Cache]:
    tasks = [asyncio.create_task(each.run()) for each in cache.watchers.values()]
    try:
        while cache.is_loading:  # noqa: ASYNC110 - several lists end it, and none has an event.
            await asyncio.sleep(0.05)
        yield cache
    finally:
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _rollout_in(given: str) -> Manifest | None:
    """None when it is a name. A stored one has no such ending, and is no file."""
    if not (given == STDIN or given.endswith((".yaml", ".yml", ".json")) or os.path.isfile(given)):
        return None
    found = [each for each in read_strictly([given]) if (each.group, each.kind) == ROLLOUT]
    if len(found) != 1:
        raise InputError(f"{given} must hold one {ROLLOUT[1]}, and has {len(found)}.")
    return found[0]


def _read(file: Manifest, namespace: str) -> tuple[str, Rollout]:
    try:
        return file.metadata("namespace") or namespace, read_rollout(file.body)
    except FieldError as error:
        raise file.error_at(error) from None


async def _require_valid(api: Api, file: Manifest, namespace: str) -> None:
    """Only the cluster has CVK's schema, and a campaign that it rejects is no go."""
    if why := await schema_error(api, namespace, ResourceKind.ROLLOUTS, file.body):
        raise InputError(f"{printable(file.file)}: the cluster would reject this campaign: {why}")


def _warn_of_empty_namespaces(access: Access, snapshot: Snapshot) -> None:
    """With a mistyped one, no device is read, and each would look clear."""
    known = {namespace for namespace, _ in snapshot.records[ResourceKind.DEVICES]}
    for name in sorted(access.namespaces - known) if known else ():
        hint = did_you_mean(name, known)
        click.echo(f"--device-namespace {name} has no CiscoDevice.{hint}", err=True)
