"""A proxy in front of the real API server that breaks watches on request."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from webhook.lab.processes import LOOPBACK, free_ports

GONE = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}


class FaultyProxy:
    def __init__(self, client, session):
        self._client = client
        self._session = session
        self._streams = {}
        # An HTTP status to answer with, or None.
        self.status = None

    def silence_watches(self):
        """Open watches stay open for ever, and deliver nothing more."""
        self._streams = dict.fromkeys(self._streams, "silent")

    async def end_watches(self, last_event=None):
        """Whatever happens from now on never reaches them."""
        self.silence_watches()
        for response in list(self._streams):
            with suppress(ConnectionError):
                await response.write_eof(
                    json.dumps(last_event).encode() + b"\n" if last_event else b""
                )

    async def handle(self, request):
        if self.status:
            body = {"message": f"fault {self.status}"}
            return web.json_response(body, status=self.status, headers={"Retry-After": "1"})
        url = f"https://{LOOPBACK}:{self._client.port}{request.raw_path}"
        headers = {"Authorization": f"Bearer {self._client.token}"}
        async with self._session.get(url, headers=headers, ssl=self._client.tls) as upstream:
            response = web.StreamResponse(status=upstream.status)
            response.force_close()
            await response.prepare(request)
            if "watch" in request.query:
                self._streams[response] = "open"
            try:
                async for chunk in upstream.content.iter_any():
                    if self._streams.get(response) != "silent":
                        await response.write(chunk)
                if self._streams.get(response) == "silent":
                    await asyncio.Event().wait()
            finally:
                self._streams.pop(response, None)
            return response


@asynccontextmanager
async def faulty_proxy(client, folder):
    """The proxy, and a kubeconfig that leads to it."""
    async with aiohttp.ClientSession() as session:
        proxy = FaultyProxy(client, session)
        runner = web.ServerRunner(
            web.Server(proxy.handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await runner.setup()
        [port] = free_ports(1)
        await web.TCPSite(runner, LOOPBACK, port).start()
        config = {
            "clusters": [{"name": "a", "cluster": {"server": f"http://{LOOPBACK}:{port}"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        try:
            yield proxy, str(folder / "kubeconfig")
        finally:
            await runner.cleanup()
