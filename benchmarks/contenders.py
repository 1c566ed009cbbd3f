"""The servers that the benchmarks compare, each over TLS with the same certificate."""

import json
import socket
import ssl
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPSConnection
from pathlib import Path

from benchmarks.load import pin
from webhook.core.model.objects import Json
from webhook.lab.control_plane import ControlPlane
from webhook.lab.processes import LOOPBACK, Child, Workspace, free_ports, wait_for
from webhook.lab.programs import cache_folder, installed
from webhook.lab.server import Server, start_server
from webhook.tls import folder

_RIVALS = Path(__file__).parent / "rivals"


@dataclass(frozen=True)
class Contender:
    child: Child
    port: int
    path: str


class Stage:
    def __init__(self, workspace: Workspace, plane: ControlPlane, core: int) -> None:
        self._workspace = workspace
        self._plane = plane
        self._core = core
        self.certificates = workspace.folder / "certificates"
        folder.generate(self.certificates, [LOOPBACK])
        self.tls = ssl.create_default_context(cafile=self.certificates / folder.CA_CERT)
        plane.client().call("POST", "/api/v1/namespaces", {"metadata": {"name": "cvk-guard"}})
        [self._collector] = free_ports(1)
        workspace.start(
            "collector", [sys.executable, str(_RIVALS / "floor.py"), str(self._collector)]
        )

    def guard(self, *flags: str) -> tuple[Server, float]:
        """With metrics, the audit log, signing, tracing and the scan on; and its time to ready."""
        started = time.monotonic()
        server = start_server(
            self._workspace,
            f"--cert-dir={self.certificates}",
            f"--kubeconfig={self._plane.kubeconfig()}",
            "--cache-wait=10m",
            *flags,
            environment={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{LOOPBACK}:{self._collector}"},
        )
        pin(server.child.process.pid, self._core)
        wait_for("cvk-guard", server.is_ready, server.child, timeout=600)
        return server, time.monotonic() - started

    def opa(self, *, logs_decisions: bool) -> Contender:
        program = installed(cache_folder() / "opa", ["opa=1.17.0"]) / "bin" / "opa"
        [port] = free_ports(1)
        command = [
            *(str(program), "run", "--server", f"--addr=https://{LOOPBACK}:{port}"),
            *("--skip-version-check", "--log-level=error", str(_RIVALS / "placement.rego")),
            f"--tls-cert-file={self.certificates / folder.TLS_CERT}",
            f"--tls-private-key-file={self.certificates / folder.TLS_KEY}",
            *(["--set=decision_logs.console=true"] if logs_decisions else []),
        ]
        return self._start("opa", command, port, "/")

    def floor(self) -> Contender:
        [port] = free_ports(1)
        command = [sys.executable, str(_RIVALS / "floor.py"), str(port), str(self.certificates)]
        return self._start("floor", command, port, "/")

    def _start(self, name: str, command: list[str], port: int, path: str) -> Contender:
        # Pinned from the start, so that Go sizes its scheduler for one core.
        child = self._workspace.start(name, ["taskset", "-c", str(self._core), *command])
        wait_for(name, lambda: _listens(port), child)
        return Contender(child, port, path)

    def answers(self, contender: Contender, bodies: Iterable[bytes]) -> Iterator[Json]:
        with closing(HTTPSConnection(LOOPBACK, contender.port, context=self.tls)) as link:
            for body in bodies:
                link.request("POST", contender.path, body, {"Content-Type": "application/json"})
                yield json.load(link.getresponse())["response"]


def contender_of(server: Server) -> Contender:
    return Contender(server.child, server.port, "/validate?timeout=5s")


def _listens(port: int) -> bool:
    socket.create_connection((LOOPBACK, port)).close()
    return True
