"""`/healthz`, `/readyz` and `/metrics`, over plain HTTP on a port of their own."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import generate_latest

from webhook.server.metrics import Metrics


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
