"""Fetching what the engine names under `Needs`."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from webhook.cluster.api import Api, ApiError
from webhook.cluster.listing import list_objects
from webhook.core.kube.cvk_objects import FLEET_POLICY_LABEL, is_fleet_policy, read_fleet_policy
from webhook.core.model.errors import FieldError
from webhook.core.model.readings import Fetched, Needs, Reading
from webhook.devices.access import Access
from webhook.devices.credentials import Credentials
from webhook.devices.reader import Reader

# For one device, when a whole fleet is read.
DEVICE_SECONDS = 5.0


class Fetcher:
    def __init__(
        self, api: Api, access: Access, on_read: Callable[[Reading], None] = lambda _: None
    ) -> None:
        self._api = api
        self._access = access
        self.reader = Reader(access, Credentials(api).login, on_read)

    async def fetch(self, needs: Needs, seconds: float) -> Fetched:
        """Returns within `seconds`, whatever the devices do."""
        # A lone device's own deadline comes first, so that its silence is called a timeout.
        each = seconds * 0.9 if needs.afresh else DEVICE_SECONDS
        reading = self.reader.read_all(
            needs.devices, each, seconds_in_all=seconds, afresh=needs.afresh
        )
        if not needs.fleet_policy:
            return Fetched(await reading)
        readings, fetched = await asyncio.gather(reading, self.fleet_policy(seconds))
        return replace(fetched, readings=readings)

    async def fleet_policy(self, seconds: float) -> Fetched:
        namespace = self._access.cvk_namespace
        if namespace is None:
            return Fetched(no_fleet_policy="the chart's devices.cvkNamespace is not set")
        path = f"/api/v1/namespaces/{namespace}/configmaps" if namespace else "/api/v1/configmaps"
        query = {"labelSelector": "=".join(FLEET_POLICY_LABEL)}
        try:
            async with asyncio.timeout(seconds):
                listed = await list_objects(self._api, path, query)
        except (ApiError, TimeoutError) as error:
            why = str(error) if isinstance(error, ApiError) else "no usable answer came in time"
            return _failed(f"{why}. Is devices.cvkNamespace (--cvk-namespace) right?")
        return fleet_policy_among(listed)


def fleet_policy_among(config_maps: Iterable[Any]) -> Fetched:
    found = [each for each in config_maps if is_fleet_policy(each)]
    if not found:
        return Fetched(no_fleet_policy="CVK's topology-policy ConfigMap was not found")
    if len(found) > 1:
        return _failed("there are several topology-policy ConfigMaps; give --cvk-namespace")
    try:
        return Fetched(fleet_policy=read_fleet_policy(found[0]))
    except FieldError as error:
        return _failed(f"in CVK's topology-policy ConfigMap, {error}".removesuffix("."))


def _failed(why: str) -> Fetched:
    return Fetched(no_fleet_policy=why, fleet_policy_failed=True)
