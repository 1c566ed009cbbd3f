"""`cvk-guard serve` as a local process, standing in for a Pod of the chart's Deployment."""

import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from webhook.lab.processes import LOOPBACK, Child, Workspace, free_ports, wait_for


@dataclass(frozen=True)
class Server:
    child: Child
    host: str
    port: int
    health_port: int

    def get(self, path: str) -> tuple[int, str]:
        with closing(HTTPConnection(self.host, self.health_port, timeout=30)) as link:
            link.request("GET", path)
            response = link.getresponse()
            return response.status, response.read().decode()

    def is_ready(self) -> bool:
        return self.get("/readyz")[0] == 200

    def wait_until_ready(self) -> "Server":
        wait_for("cvk-guard to be ready", self.is_ready, self.child)
        return self


def start_server(
    workspace: Workspace,
    *arguments: str,
    address: tuple[str, int] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Server:
    spare_port, health_port = free_ports(2)
    host, port = address or (LOOPBACK, spare_port)
    listen = [f"--host={host}", f"--port={port}", f"--health-port={health_port}"]
    # These come last, so they win over the chart's, which listen on every address.
    command = [sys.executable, "-m", "webhook", "serve", *arguments, *listen]
    return Server(workspace.start("cvk-guard", command, environment), host, port, health_port)
