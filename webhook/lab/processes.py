"""Child processes that cannot outlive us, and waiting for what they do."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from webhook.core.model.errors import InputError


class LabError(InputError):
    """The lab did not come up, or did not reach a state that was waited for."""


class ProgramsUnavailableError(LabError):
    """The control plane's programs are not here, and cannot be installed."""


T = TypeVar("T")

LOOPBACK = "127.0.0.1"

# Leads the children's process group. Its input closes however we end, `kill -9` included.
_WATCHDOG = 'read _; rm -rf "$0"; kill -s KILL 0'


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    output: Path
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
            raise LabError(f"{self.name} exited with status {self.process.returncode}:\n{tail}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Workspace:
    """A scratch folder and the processes that run in it. Closing it removes both."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cvk-guard-lab-"))
        self.children: list[Child] = []
        self.on_close: list[Callable[[], None]] = []
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, self.folder], stdin=subprocess.PIPE, process_group=0
        )

    def start(
        self, name: str, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> Child:
        stem = self.folder / f"{name}-{len(self.children)}"
        output, log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with output.open("wb") as stdout, log.open("wb") as stderr:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env={**clean_environment(), **(environment or {})},
                process_group=self._watchdog.pid,
            )
        self.children.append(Child(name, process, output, log))
        return self.children[-1]

    def close(self) -> None:
        for child in self.children:
            child.kill()
        for each in self.on_close:
            each()
        self._watchdog.communicate()


def clean_environment() -> dict[str, str]:
    """Ours, less anything that could send a child to a proxy or to the user's real cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy")
        and not name.startswith(("KUBE", "HELM_", "ETCD_", "CVK_GUARD_", "OTEL_"))
    }


def free_ports(count: int) -> list[int]:
    return [_reserved_port() for _ in range(count)]


def _reserved_port() -> int:
    """Left in TIME_WAIT, so that for a minute only a program that names it can get it."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address) as client:
            listener.accept()[0].close()
            client.recv(1)
    return int(address[1])


def wait_for(what: str, probe: Callable[[], T | None], *children: Child, timeout: float = 60) -> T:
    """The probe's first true result. A refused connection counts as "not yet"."""
    started = time.monotonic()
    while (waited := time.monotonic() - started) < timeout:
        for child in children:
            child.check_alive()
        with suppress(ConnectionError):
            if result := probe():
                return result
        # Probes take processor time from what they wait for.
        time.sleep(min(0.05 + waited / 20, 0.3))
    raise LabError(f"Waited {timeout:.0f} s for {what}.")
