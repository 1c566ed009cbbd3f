"""Simulated IOS-XE devices: RESTCONF over real TLS and Basic auth, on loopback."""

import asyncio
import base64
import json
import socket
import ssl
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from webhook.lab.device_replies import (
    CONFIGURATION_TREE,
    OPERATIONAL_TREE,
    PLANTED_SECRET,
    SimulatedApp,
    replies_for,
)
from webhook.lab.processes import LOOPBACK
from webhook.tls import folder

T = TypeVar("T")
USERNAME, PASSWORD = "netadmin", "lab-device-password"
_JSON = "application/yang-data+json"


@dataclass
class SimulatedDevice:
    apps: list[SimulatedApp] = field(default_factory=list)
    # More apps, asked for at each request.
    apps_of_pods: Callable[[], list[SimulatedApp]] = list
    iox_enabled: bool = True
    # By tree, a name from FAULTS, or `hang`, `drop` or `endless`.
    faults: dict[str, str] = field(default_factory=dict)
    delay_seconds: float = 0
    password: str = PASSWORD
    port: int = 0
    requests: list[str] = field(default_factory=list)
    open_requests: int = 0
    most_open_requests: int = 0


def _errors(status: int, tag: str, envelope: str = "ietf-restconf:errors") -> web.Response:
    error = {"error-type": "application", "error-tag": tag, "error-message": PLANTED_SECRET}
    return web.json_response({envelope: {"error": [error]}}, status=status, content_type=_JSON)


def _html(status: int) -> web.Response:
    page = f"<html><body><h1>{status}</h1>{PLANTED_SECRET}</body></html>"
    return web.Response(status=status, text=page, content_type="text/html")


def _raw(text: str) -> web.Response:
    return web.Response(text=text, content_type=_JSON)


# Each takes the tree's top key, and the reply that would have been right.
FAULTS: dict[str, Callable[[str, str], web.Response]] = {
    "empty-204": lambda *_: web.Response(status=204),
    "empty-200": lambda *_: _raw(""),
    "empty-object": lambda *_: _raw("{}"),
    "empty-container": lambda key, _: _raw(json.dumps({key: {}})),
    "401": lambda *_: _errors(401, "access-denied", "errors"),
    "404": lambda *_: _errors(404, "invalid-value"),
    "404-empty": lambda *_: web.Response(status=404),
    "500-in-use": lambda *_: _errors(500, "in-use"),
    "502-html": lambda *_: _html(502),
    "503-html": lambda *_: _html(503),
    "504-lock-denied": lambda *_: _errors(504, "lock-denied"),
    "200-html": lambda *_: _html(200),
    "200-errors": lambda *_: _errors(200, "in-use"),
    "errors-beside": lambda key, _: _raw(json.dumps({key: {}, "ietf-restconf:errors": {}})),
    "wrong-shape": lambda key, _: _raw(json.dumps({key: {"app": PLANTED_SECRET, "apps": [1]}})),
    "cut-off": lambda _, body: _raw(body[:-9]),
    "redirect": lambda *_: web.Response(status=307, headers={"Location": f"/{PLANTED_SECRET}"}),
    "oversized": lambda _, body: _raw(body + " " * 8 * 1024 * 1024),
}


class Simulator:
    """Serves any number of devices from one thread, each on a port of its own."""

    def __init__(self, certificates: Path) -> None:
        folder.generate(certificates, [LOOPBACK])
        self.ca_pem = (certificates / folder.CA_CERT).read_text()
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(certificates / folder.TLS_CERT, certificates / folder.TLS_KEY)
        self._devices: dict[int, SimulatedDevice] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = self._run(self._start())

    def add(self, device: SimulatedDevice, *, uses_tls: bool = True) -> SimulatedDevice:
        listening = socket.create_server((LOOPBACK, 0))
        device.port = listening.getsockname()[1]
        self._devices[device.port] = device
        site = web.SockSite(self._runner, listening, ssl_context=self._tls if uses_tls else None)
        self._run(site.start())
        return device

    def close(self) -> None:
        self._run(self._stop())
        self._run(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> web.ServerRunner:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        return runner

    async def _stop(self) -> None:
        server = self._runner.server
        for connection in server.connections if server else ():
            if connection.transport:
                connection.transport.abort()
        await self._runner.cleanup()
        # A transport closes its socket on a later turn of the loop.
        await asyncio.sleep(0.1)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        device = self._devices[http.get_extra_info("sockname")[1]]
        device.requests.append(f"{http.method} {http.path_qs}")
        device.open_requests += 1
        device.most_open_requests = max(device.most_open_requests, device.open_requests)
        try:
            await asyncio.sleep(device.delay_seconds)
            return await _answer(device, http)
        finally:
            device.open_requests -= 1


async def _answer(device: SimulatedDevice, http: web.BaseRequest) -> web.StreamResponse:
    login = base64.b64encode(f"{USERNAME}:{device.password}".encode()).decode()
    if http.headers.get("Authorization") != f"Basic {login}":
        return _errors(401, "access-denied")
    key = http.path.removeprefix("/restconf/data/")
    if http.method != "GET" or key not in (CONFIGURATION_TREE, OPERATIONAL_TREE):
        return _errors(404, "invalid-value")
    apps = device.apps + await asyncio.to_thread(device.apps_of_pods)
    body, fault = replies_for(apps, device.iox_enabled)[key], device.faults.get(key)
    if fault == "hang":
        await asyncio.Event().wait()
    if fault in ("drop", "endless"):
        response = web.StreamResponse()
        await response.prepare(http)
        await response.write(body[:-9].encode())
        while fault == "endless" and http.transport and not http.transport.is_closing():
            await response.write(b" " * 65536)
            await asyncio.sleep(0.001)
        if http.transport:
            http.transport.abort()
        return response
    return FAULTS[fault](key, body) if fault else _raw(body)
