"""An aiohttp handler that reads the body and allows. With no certificates, it is the OTLP sink."""

import asyncio
import ssl
import sys

import uvloop
from aiohttp import web


async def serve(port: int, certificates: str | None) -> None:
    tls = None
    if certificates:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(f"{certificates}/tls.crt", f"{certificates}/tls.key")
    answer = b'{"response":{"allowed":true}}' if tls else b""

    async def handle(request: web.BaseRequest) -> web.Response:
        while await request.content.readany():
            pass
        return web.Response(body=answer, content_type="application/json")

    server = web.Server(handle, access_log=None)
    await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, ssl=tls)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None))
