"""Reading devices on demand, and gently: a switch's control plane is small."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from msgspec.structs import replace

from webhook.core.model.cvk import Device
from webhook.core.model.readings import OUT_OF_TIME, Reading
from webhook.core.model.text import shown
from webhook.devices import iosxe
from webhook.devices.access import Access
from webhook.devices.credentials import Login, ReadError

log = logging.getLogger(__name__)

# By `spec.driver`. Another platform needs one function, and a line here.
DRIVERS: dict[str, Callable[[Login], AsyncIterator[Reading]]] = {"XE": iosxe.read}

AT_ONCE = 128
CACHE_SECONDS = 10.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 30.0
# Devices lock an account after a few failed logins, and CVK may use the same one.
REJECTED_SECONDS = 600.0

_LATE = Reading(failure="there was no time to read it", cause=OUT_OF_TIME)


@dataclass(frozen=True)
class _Last:
    reading: Reading
    started: float
    # Of what it was read with. A change to any of that is worth a new try at once.
    login: Hashable
    failures: int
    paused_until: float


class Reader:
    def __init__(
        self,
        access: Access,
        login: Callable[[Device], Awaitable[Login]],
        on_read: Callable[[Reading], None] = lambda _: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._access = access
        self._login = login
        self._on_read = on_read
        self._clock = clock
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._last: dict[tuple[str, str], _Last] = {}

    async def read_all(
        self,
        devices: Iterable[Device],
        seconds_each: float,
        *,
        seconds_in_all: float | None = None,
        afresh: bool = False,
        on_done: Callable[[], None] = lambda: None,
    ) -> dict[tuple[str, str], Reading]:
        now = self._clock()
        self._last = {
            key: last for key, last in self._last.items() if now - last.started < REJECTED_SECONDS
        }
        not_before = now if afresh else now - CACHE_SECONDS
        tasks = {
            each.key: asyncio.create_task(self._read(each, seconds_each, not_before))
            for each in devices
        }
        for task in tasks.values():
            task.add_done_callback(lambda _: on_done())
        try:
            if tasks:
                await asyncio.wait(tasks.values(), timeout=seconds_in_all)
            return {key: task.result() if task.done() else _LATE for key, task in tasks.items()}
        finally:
            for task in tasks.values():
                task.cancel()

    async def _read(self, device: Device, seconds: float, not_before: float) -> Reading:
        if not device.driver:
            return Reading(not_read="its CiscoDevice is not known")
        if device.driver not in DRIVERS:
            return Reading(not_read=f"only the driver XE is read, not {shown(device.driver)}")
        if obstacle := self._access.obstacle(device):
            return Reading(not_read=obstacle)
        address = device.connection.address, device.connection.port
        async with self._turns.setdefault(address, asyncio.Lock()), self._slots:
            return await self._in_turn(device, seconds, not_before)

    async def _in_turn(self, device: Device, seconds: float, not_before: float) -> Reading:
        started, now = self._clock(), datetime.now(UTC)
        last, used, reading = self._last.get(device.key), None, Reading()
        try:
            async with asyncio.timeout(seconds):
                login = await self._login(device)
                used = login.connection, login.tls, hashlib.sha256(login.password).digest()
                if last and last.login != used:
                    last = None
                if last and (known := _still_holds(last, started, not_before)):
                    return known
                async for so_far in DRIVERS[device.driver](login):
                    reading = so_far
        except asyncio.CancelledError:
            self._on_read(replace(_LATE, seconds=self._clock() - started))
            raise
        except TimeoutError:
            who = "it" if used else "the API server, asked for its Secret,"
            failure = f"{who} timed out, with no whole answer in {seconds:.1f} s"
            reading = replace(reading, failure=failure, cause="timeout")
        except ReadError as error:
            reading = replace(reading, failure=str(error), cause=error.cause)
        except Exception as error:
            # Its text may quote the reply.
            log.error("Reading %s crashed with %s.", shown(device.title), type(error).__name__)
            reading = Reading(failure=f"cvk-guard crashed ({type(error).__name__})", cause="crash")
        reading = replace(reading, time=now, seconds=round(self._clock() - started, 3))
        if used:
            failures = (last.failures + 1 if last else 1) if reading.failure else 0
            pause = _pause(reading, failures)
            self._last[device.key] = _Last(reading, started, used, failures, self._clock() + pause)
        self._on_read(reading)
        return reading


def _still_holds(last: _Last, now: float, not_before: float) -> Reading | None:
    if not last.reading.failure:
        return last.reading if last.started >= not_before else None
    if now >= last.paused_until:
        return None
    wait = f"not tried again for {last.paused_until - now:.0f} s, unless its settings change"
    return replace(last.reading, failure=f"{last.reading.failure} ({wait})")


def _pause(reading: Reading, failures: int) -> float:
    if reading.cause == "unauthorized":
        return REJECTED_SECONDS
    doubled = FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 10)
    return min(LONGEST_PAUSE_SECONDS, doubled) if failures else 0
