"""Reading a cluster once, for a command."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TypeVar

from webhook.cli.common import Kubeconfig
from webhook.cli.output.results import Report, Result
from webhook.cli.self_service import SelfService
from webhook.cluster.api import CALL_SECONDS, Api, ApiError
from webhook.cluster.cache import Cache
from webhook.cluster.connection import connect
from webhook.cluster.listing import list_custom
from webhook.core.kube.kinds import WORKLOAD_RESOURCES
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError
from webhook.core.model.text import listed
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.stored import CustomObjects
from webhook.devices.access import Access
from webhook.devices.fetch import Fetcher

T = TypeVar("T")


def read_cluster(kubeconfig: Kubeconfig, keeps_whole: bool = False) -> Snapshot:
    """What the caller may not list is missing from the snapshot, with the reason."""
    return with_cluster(kubeconfig, partial(snapshot_from, keeps_whole=keeps_whole))


def by_dry_runs(
    kubeconfig: Kubeconfig,
    policy: Policy,
    left_out: str,
    ask: Callable[[SelfService], Awaitable[list[Result]]],
) -> Report:
    async def report(api: Api) -> Report:
        service = SelfService(api, policy, left_out)
        return Report(await ask(service), service.errors, lists_clean_ones=True)

    return with_cluster(kubeconfig, report)


def with_cluster(kubeconfig: Kubeconfig, read: Callable[[Api], Awaitable[T]], hint: str = "") -> T:
    async def run() -> T:
        async with reached(kubeconfig, hint) as api:
            return await read(api)

    return asyncio.run(run())


async def read_for_a_scan(api: Api, policy: Policy) -> tuple[Snapshot, CustomObjects]:
    return await asyncio.gather(
        snapshot_from(api, keeps_whole=True), list_custom(api, policy.kinds, keeps_whole=True)
    )


def unlisted_for_a_scan(snapshot: Snapshot, custom: CustomObjects) -> list[str]:
    """Without these, results are absent and not merely unchecked."""
    errors = unlisted(snapshot, (ResourceKind.NODES, *WORKLOAD_RESOURCES))
    return errors + [f"Cannot list {name}: {why}" for name, why in custom.unlisted.items()]


async def snapshot_from(api: Api, *, keeps_whole: bool = False) -> Snapshot:
    cache = Cache(api, keeps_whole=keeps_whole)
    # In whichever namespace CVK is.
    fetcher = Fetcher(api, Access(cvk_namespace=""))
    _, fetched = await asyncio.gather(cache.load_once(), fetcher.fleet_policy(CALL_SECONDS))
    cache.snapshot.fleet_policy = fetched.fleet_policy
    cache.snapshot.no_fleet_policy = fetched.no_fleet_policy
    return cache.snapshot


@asynccontextmanager
async def reached(kubeconfig: Kubeconfig, hint: str = "") -> AsyncIterator[Api]:
    """A cluster that answers. `hint` follows the error when there is none."""
    async with AsyncExitStack() as stack:
        try:
            api = await stack.enter_async_context(connect(kubeconfig.file, kubeconfig.context))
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
