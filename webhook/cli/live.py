"""Reading a cluster once, for a command."""

import asyncio

from webhook.cluster.api import ApiError, connect
from webhook.cluster.cache import Cache
from webhook.model.errors import InputError
from webhook.model.snapshot import Snapshot


def read_cluster(kubeconfig: str | None, hint: str = "") -> Snapshot:
    """What the caller may not list is missing from the snapshot, with the reason."""
    try:
        return asyncio.run(_read(kubeconfig))
    except InputError as error:
        raise InputError(f"{error}\n{hint}".strip()) from None


async def _read(kubeconfig: str | None) -> Snapshot:
    async with connect(kubeconfig) as api:
        try:
            await api.call("GET", "/api")
        except ApiError as error:
            raise InputError(f"Cannot use the cluster at {api.host}: {error}") from None
        cache = Cache(api)
        await cache.load_once()
        return cache.snapshot
