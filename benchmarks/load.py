"""Load from `wrk`, on one core, against a server that is pinned to another."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from webhook.lab.processes import LOOPBACK

CONNECTIONS = 32

_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('\\n{"per_second": %f, "p99_ms": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_ms: float
    errors: int


def keep_a_core_free() -> int:
    """Move this process, and all that it starts from now on, off the core that it returns."""
    *others, last = sorted(os.sched_getaffinity(0))
    if not others or not shutil.which("wrk"):
        raise SystemExit("This benchmark needs two cores, and the program wrk.")
    os.sched_setaffinity(0, others)
    return last


def pin(pid: int, core: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def megabytes(pid: int, field: str) -> float:
    """`VmRSS` is the resident memory now, and `VmHWM` the most so far."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def core_ticks(core: int) -> Counter[str]:
    """So far. `stolen` is time that the host gave to another machine while this one had work."""
    line = Path("/proc/stat").read_text().split(f"\ncpu{core} ")[1]
    user, nice, system, idle, waiting, irq, soft_irq, stolen = map(int, line.split()[:8])
    return Counter(busy=user + nice + system + irq + soft_irq, idle=idle + waiting, stolen=stolen)


def save(bodies: Iterable[bytes], file: Path) -> Path:
    file.write_bytes(b"".join(body + b"\n" for body in bodies))
    return file


def run_wrk(port: int, path: str, bodies: Path, seconds: int) -> Load:
    script = bodies.with_name("wrk.lua")
    script.write_text(_SCRIPT)
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=5s", "-s", str(script)]
    command = ["wrk", *flags, f"https://{LOOPBACK}:{port}{path}", "--", str(bodies)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Load(**json.loads(output.rpartition("\n")[2]))
