"""The routes of both ports: `/mutate` and `/validate`, and `/healthz`, `/readyz` and `/metrics`."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import generate_latest

from webhook.core.model.limits import MAX_REVIEW_BYTES
from webhook.core.model.request import Phase
from webhook.server.http import wire
from webhook.server.http.admission import Admission
from webhook.server.http.wire import Call, Reply, error_reply
from webhook.server.logs import frames_of
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

_ROUTES = {f"/{phase}": phase for phase in Phase}


async def route(admission: Admission, http: web.BaseRequest) -> web.Response:
    if http.path not in _ROUTES:
        reply = admission.bad_request("no-such-route", 404, "Use /mutate or /validate.")
    elif http.method != "POST":
        reply = admission.bad_request("no-such-route", 405, "Use POST.")
    else:
        reply = await _answer(admission, await _call_of(http))
        # Under load, the other waiting reviews are then judged before any answer is sent. A system
        # call between two of them would leave the processor's caches cold for each.
        await asyncio.sleep(0)
    headers = {"Content-Type": reply.content_type}
    return web.Response(status=reply.status, body=reply.body, headers=headers)


async def _answer(admission: Admission, call: Call) -> Reply:
    try:
        return await admission.answer(call)
    except Exception as error:
        # aiohttp would log the error's text, which may quote the object.
        log.error("Answering a review crashed with %s:\n%s", type(error).__name__, frames_of(error))
        return error_reply(500, "cvk-guard failed.")


async def _call_of(http: web.BaseRequest) -> Call:
    head = _ROUTES[http.path], http.query.get("timeout", ""), http.headers
    is_too_large = (http.content_length or 0) > MAX_REVIEW_BYTES
    body = bytearray()
    try:
        async for chunk in http.content.iter_any():
            body += chunk
            if len(body) > (wire.UID_WINDOW if is_too_large else MAX_REVIEW_BYTES):
                return Call(*head, bytes(body), "too-large")
    except (ConnectionError, web.RequestPayloadError):
        return Call(*head, b"", "incomplete")
    return Call(*head, bytes(body))


@dataclass(frozen=True)
class Health:
    why_unready: Callable[[], str | None]
    metrics: Metrics

    async def handle(self, http: web.BaseRequest) -> web.Response:
        match http.path:
            case "/healthz":
                return web.Response(text="ok\n")
            case "/readyz":
                reason = self.why_unready()
                return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")
            case "/metrics":
                headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
                return web.Response(body=generate_latest(self.metrics.registry), headers=headers)
        return web.Response(status=404, text="Use /healthz, /readyz or /metrics.\n")
