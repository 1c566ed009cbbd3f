"""Reading a cluster once, for a command."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from webhook.adapters.cluster.api import Api, ApiError, connect
from webhook.adapters.cluster.cache import Cache
from webhook.core.model.errors import InputError
from webhook.core.snapshot.state import Snapshot
from webhook.core.util.text import listed


def read_cluster(kubeconfig: str | None, hint: str = "", *, keeps_whole: bool = False) -> Snapshot:
    """What the caller may not list is missing from the snapshot, with the reason."""

    async def read() -> Snapshot:
        async with reached(kubeconfig, hint) as api:
            return await snapshot_from(api, keeps_whole=keeps_whole)

    return asyncio.run(read())


async def snapshot_from(api: Api, *, keeps_whole: bool = False) -> Snapshot:
    cache = Cache(api, keeps_whole=keeps_whole)
    await cache.load_once()
    return cache.snapshot


@asynccontextmanager
async def reached(kubeconfig: str | None, hint: str = "") -> AsyncIterator[Api]:
    """A cluster that answers. `hint` follows the error when there is none."""
    async with AsyncExitStack() as stack:
        try:
            api = await stack.enter_async_context(connect(kubeconfig))
            try:
                await api.call("GET", "/api")
            except ApiError as error:
                raise InputError(f"Cannot use the cluster at {api.host}: {error}") from None
        except InputError as error:
            raise InputError(f"{error}\n{hint}".strip()) from None
        yield api


def unlisted(snapshot: Snapshot, needed: Iterable[str]) -> list[str]:
    """An error, or none. Parts that fail together mostly fail for one cause."""
    plurals = [plural for plural in needed if plural in snapshot.missing]
    if not plurals:
        return []
    also = f" (nor {listed(plurals[1:], 'or')})" if plurals[1:] else ""
    return [f"Cannot list {plurals[0]}: {snapshot.missing[plurals[0]]}{also}"]
