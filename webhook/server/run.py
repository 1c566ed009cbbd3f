"""Putting the server together, and taking it down again."""

import asyncio
import logging
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from webhook.audit.log import AuditLog
from webhook.manifest.policy_file import load_policy
from webhook.model.errors import InputError
from webhook.model.snapshot import Snapshot
from webhook.server.admission import Admission
from webhook.server.health import health_application
from webhook.server.metrics import Metrics
from webhook.tls.folder import TLS_CERT, TLS_KEY, read_file
from webhook.tls.serving import ServingCertificate

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str
    port: int
    health_port: int
    cert_dir: Path
    policy: str | None
    own_namespace: str


async def serve(options: Options) -> None:
    policy = load_policy(options.policy, options.own_namespace)
    certificate = ServingCertificate()
    certificate.load(read_file(options.cert_dir / TLS_CERT), read_file(options.cert_dir / TLS_KEY))
    metrics, audit, snapshot = Metrics(), AuditLog(sys.stdout.fileno()), Snapshot()
    metrics.total("audit_dropped", "Audit records lost.", lambda: audit.dropped)
    admission = Admission(lambda: policy, lambda: snapshot, audit, metrics).application()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        _listening(admission, options.host, options.port, certificate.context),
        _listening(health_application(lambda: None, metrics), options.host, options.health_port),
    ):
        log.info("Serving on %s:%d with policy %s.", options.host, options.port, policy.digest)
        await stop.wait()
    audit.close()


@asynccontextmanager
async def _listening(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}."
            ) from None
        yield
    finally:
        await runner.cleanup()
