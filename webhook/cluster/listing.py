"""Listing a resource in pages of bounded size, whatever its objects hold."""

import asyncio
import time
from collections.abc import AsyncIterator

import msgspec
from msgspec import Raw

from webhook.cluster.api import Api, ApiError, Query, malformed_reply
from webhook.core.kube.bounded_json import decode_envelope, decode_object
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json, Record
from webhook.core.model.paths import value_at
from webhook.core.policy.workload_kinds import WorkloadKinds
from webhook.core.snapshot.stored import CustomObjects

PAGE_SIZE = 500
# A larger page is asked for again with fewer objects, down to one.
MAX_PAGE_BYTES = 12 * 1024 * 1024
# The same, for a page that takes the slow way because one of its objects is nested too deep.
_MAX_SLOW_PAGE_BYTES = 1024 * 1024
# The longest that a list or a burst of events keeps a review waiting.
SLICE_SECONDS = 0.002


class _ListMeta(Record, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Page(Record, frozen=True):
    metadata: _ListMeta
    items: list[Raw] | None = None


class TimeSlice:
    def __init__(self) -> None:
        self._ends = 0.0

    async def yield_if_over(self) -> None:
        if time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + SLICE_SECONDS


class Listing:
    def __init__(self, api: Api, path: str, query: Query) -> None:
        self._api = api
        self._path = path
        self._query = query
        self._page_size = PAGE_SIZE
        # Known once every object has been read.
        self.version = ""

    async def objects(self, freshness: Query) -> AsyncIterator[tuple[Json, tuple[Excess, ...]]]:
        """Each with the fields that it lacks. Raises ApiError."""
        time_slice = TimeSlice()
        fetch = asyncio.create_task(self._page(freshness))
        try:
            while True:
                page = await fetch
                # The API server writes the next page while we read this one.
                if token := page.metadata.next_page:
                    fetch = asyncio.create_task(self._page({"continue": token}))
                for item in page.items or ():
                    yield decode_object(bytes(item))
                    await time_slice.yield_if_over()
                if not token:
                    break
        except msgspec.MsgspecError:
            raise malformed_reply() from None
        finally:
            fetch.cancel()
        self.version = page.metadata.resource_version

    async def _page(self, position: Query) -> _Page:
        while (page := await self._page_if_small(position)) is None:
            self._page_size = max(1, self._page_size // 8)
        return page

    async def _page_if_small(self, position: Query) -> _Page | None:
        query, may_shrink = (
            {**self._query, **position, "limit": self._page_size},
            self._page_size > 1,
        )
        body = bytearray()
        async with self._api.open("GET", self._path, query) as response:
            async for chunk in response.content.iter_any():
                body += chunk
                if may_shrink and len(body) > MAX_PAGE_BYTES:
                    return None
        if len(body) < _MAX_SLOW_PAGE_BYTES // 2:
            self._page_size = min(PAGE_SIZE, 2 * self._page_size)
        try:
            return msgspec.json.decode(body, type=_Page)
        except (RecursionError, msgspec.DecodeError):
            if may_shrink and len(body) > _MAX_SLOW_PAGE_BYTES:
                return None
        return decode_envelope(bytes(body), _Page)


async def list_objects(api: Api, path: str, query: Query) -> list[Json]:
    """For a short list. Raises ApiError."""
    return [raw async for raw, _ in Listing(api, path, query).objects({})]


async def list_custom(
    api: Api, kinds: WorkloadKinds, *, keeps_whole: bool = False
) -> CustomObjects:
    found = CustomObjects(keeps_whole)
    for (group, name), (row, *_) in kinds.custom.items():
        try:
            if root := await served_at(api, group, row.plural):
                async for raw, left_out in Listing(api, f"{root}/{row.plural}", {}).objects({}):
                    found.add(kinds.find(group, name, raw) or row, raw, left_out)
        except ApiError as error:
            found.unlisted[f"{row.plural}.{group}"] = str(error)
    return found


async def served_at(api: Api, group: str, plural: str) -> str | None:
    """Discovery gives a group's versions best first, and not each has every resource."""
    for version in value_at(await api.find(f"/apis/{group}"), ("versions",)) or ():
        root = f"/apis/{version['groupVersion']}"
        resources = value_at(await api.find(root), ("resources",)) or ()
        if any(each["name"] == plural for each in resources):
            return root
    return None
