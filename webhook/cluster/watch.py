"""The one list-then-watch loop."""

import asyncio
import logging
import random
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol

import aiohttp
import msgspec
from msgspec import Raw

from webhook.cluster.api import Api, ApiError, Query, malformed_reply
from webhook.cluster.listing import Listing, TimeSlice
from webhook.core.kube.bounded_json import decode_envelope, decode_object
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json, Record
from webhook.core.model.paths import value_at
from webhook.core.snapshot.state import Key

log = logging.getLogger(__name__)

_ANY_VERSION = "1"


class Sink(Protocol):
    """Where a watcher puts what it sees."""

    def put(self, key: Key, raw: Json, left_out: tuple[Excess, ...]) -> None:
        """`left_out` are the fields that `raw` lacks, because they are past a limit."""

    def remove(self, key: Key) -> None: ...

    def keys(self) -> list[Key]: ...

    def set_problem(self, problem: str | None) -> None:
        """Why the content may be out of date, or None when it is current."""


@dataclass(frozen=True)
class Timing:
    # The server ends each watch after this long, which proves that the connection lives.
    watch_seconds: int = 50
    # A watch that outlasts that by this much has gone silent.
    grace_seconds: float = 10
    first_retry: float = 0.2
    longest_retry: float = 4
    # How often to look for a CRD that is not installed.
    absent_seconds: float = 15


class _Event(Record, frozen=True):
    type: str
    object: Raw


class Watcher:
    def __init__(
        self,
        api: Api,
        path: str,
        sink: Sink,
        *,
        field_selector: str = "",
        may_be_absent: bool = False,
        timing: Timing = Timing(),
    ) -> None:
        self._api = api
        self._path = path
        self._sink = sink
        self._query: Query = {"fieldSelector": field_selector} if field_selector else {}
        self._may_be_absent = may_be_absent
        self._timing = timing
        self._version = ""
        self._floor = _ANY_VERSION
        self._problem: str | None = None
        self._time_slice = TimeSlice()
        # True from a 404 until a watch is open.
        self.was_absent = False
        self.was_forbidden = False

    async def run(self) -> None:
        """Keep the sink equal to the cluster, until cancelled."""
        retry = self._timing.first_retry
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list(self._freshness())
                await self._watch()
                wait = 0.0
            except (ApiError, msgspec.MsgspecError) as error:
                wait = await self._on_failure(error)
            except Exception as error:
                # Until it is started again and has listed anew, what it holds may be stale.
                self._version = ""
                self._sink.set_problem(f"their watch failed ({type(error).__name__})")
                raise
            # Only a connection that lasted shows health. Anything else must not spin.
            if time.monotonic() - started > self._timing.longest_retry:
                retry = self._timing.first_retry
                if not wait and self._version:
                    continue
            await asyncio.sleep(max(wait, retry * random.uniform(0.5, 1)))
            retry = min(retry * 2, self._timing.longest_retry)

    def _freshness(self) -> Query:
        """Lets the API server page through its cache, which is several times faster than etcd.

        The watch then brings whatever that cache lacked. A lone object is cheap to read afresh.
        """
        # Never go back in time; but ask so only once, in case etcd itself has been restored.
        floor, self._floor = self._floor, _ANY_VERSION
        cached = {"resourceVersion": floor, "resourceVersionMatch": "NotOlderThan"}
        return {} if self._query else cached

    async def list_once(self) -> None:
        """For a command, which reports the sink's problem by itself."""
        try:
            await self._list({})
            self._sink.set_problem(None)
        except (ApiError, msgspec.MsgspecError) as error:
            await self._on_failure(error, quietly=True)

    async def _on_failure(self, error: Exception, *, quietly: bool = False) -> float:
        """How long to wait at least."""
        failure = error if isinstance(error, ApiError) else malformed_reply()
        self.was_forbidden = failure.status == 403
        # Throttling loses no event. After anything else, only a new list is sure to be right.
        if failure.status != 429:
            self._floor, self._version = self._version or self._floor, ""
        if failure.status == 404 and self._may_be_absent:
            self.was_absent = True
            await self._keep_only(set())
            self._sink.set_problem(None)
            return self._timing.absent_seconds
        problem = "a new list is under way" if failure.status == 410 else str(failure)
        if self._problem is None and failure.status != 410 and not quietly:
            log.warning("Cannot follow %s: %s", self._path, problem)
            self._problem = problem
        self._sink.set_problem(problem)
        return failure.retry_after

    async def _list(self, freshness: Query) -> None:
        seen: set[Key] = set()
        listing = Listing(self._api, self._path, self._query)
        async for raw, left_out in listing.objects(freshness):
            seen.add(key := _key(raw))
            self._sink.put(key, raw, left_out)
        await self._keep_only(seen)
        self._version = listing.version

    async def _keep_only(self, seen: set[Key]) -> None:
        """A list updates the sink in place, so a relist needs no second copy of it."""
        for key in self._sink.keys():  # noqa: SIM118
            if key not in seen:
                self._sink.remove(key)
            await self._time_slice.yield_if_over()

    async def _watch(self) -> None:
        seconds = self._timing.watch_seconds
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        deadline = seconds + self._timing.grace_seconds
        async with self._api.open("GET", self._path, query, deadline=deadline) as response:
            if self._problem is not None:
                log.info("Following %s again.", self._path)
            self._problem, self.was_absent, self.was_forbidden = None, False, False
            self._sink.set_problem(None)
            async for line in _lines(response):
                self._on_event(decode_envelope(line, _Event))
                await self._time_slice.yield_if_over()

    def _on_event(self, event: _Event) -> None:
        raw, left_out = decode_object(bytes(event.object))
        match event.type:
            case "ERROR":
                raise ApiError(raw.get("code", 0), str(raw.get("message")))
            case "ADDED" | "MODIFIED":
                self._sink.put(_key(raw), raw, left_out)
            case "DELETED":
                self._sink.remove(_key(raw))
        self._version = _metadata(raw, "resourceVersion")


def _key(raw: Json) -> Key:
    return sys.intern(value_at(raw, ("metadata", "namespace")) or ""), _metadata(raw, "name")


def _metadata(raw: Json, key: str) -> str:
    if not isinstance(value := value_at(raw, ("metadata", key)), str):
        raise malformed_reply()
    return value


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Lines of any length. aiohttp's own line reader has a limit that a large object passes."""
    start: list[bytes] = []
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, start = b"".join((*start, end)), []
            yield line
        start.append(rest)
