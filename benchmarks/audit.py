"""The audit commands on a database of a million records, each timed as a whole process."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from benchmarks.fleet import deployment
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.keys import SigningKey
from webhook.audit.reading.lines import Entry
from webhook.audit.record import DecisionRecord, decode_record, timestamp
from webhook.audit.writing.capture import decision_record
from webhook.audit.writing.journal import Journal
from webhook.core import engine
from webhook.core.model.request import Request, User
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot, Source

_PLACEMENTS: tuple[dict[str, object], ...] = (
    {"nodeName": "sw-1"},
    {"schedulerName": "other"},
    {"tolerations": [{"operator": "Exists"}]},
    {},
)
_FILTERS = (
    "--user=user-7 --outcome=refused --since=90d",
    "--rule=node-name --namespace=team-3",
    "--kind=Deployment --outcome=warned --user=user-8 --namespace=team-3",
    "--rule=scheduler-name --outcome=allowed",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    count = parser.parse_args().records
    with tempfile.TemporaryDirectory() as folder:
        key, key_file = SigningKey(), Path(folder) / "public.pem"
        key_file.write_text(key.public_pem)
        for size in (count // 100, count):
            file = Path(folder) / f"{size}.db"
            database = Database(f"sqlite:///{file}")
            database.prepare()
            add_all(database, entries(size, key))
            database.close()
            print(f"{size} records, {file.stat().st_size / 1e6:.0f} MB", flush=True)
            commands = [f"list {each}" for each in _FILTERS] + [f"show {_id_of(size // 2)}"]
            for command in (
                # The first run may read from the disk, and the second from the page cache.
                *(each for each in commands for _ in range(2)),
                f"verify --public-key={key_file}",
                "export",
                "export -o csv",
            ):
                _measure(command, file)


def entries(count: int, key: SigningKey) -> Iterator[Entry]:
    """A year of decisions by 200 users in 20 namespaces, through the server's own journal."""
    lines: list[bytes] = []
    journal, policy, choose = Journal(lines.append), Policy(), random.Random(1)
    journal.set_policy(policy)
    journal.set_key(key)
    samples, start = list(_samples(policy)), datetime.now(UTC) - timedelta(days=365)
    for number in range(count):
        record = replace(
            choose.choice(samples),
            id=_id_of(number),
            time=timestamp(start + timedelta(days=365 * number / count)),
            user=User(f"user-{choose.randrange(200)}"),
            namespace=f"team-{choose.randrange(20)}",
        )
        journal.write(record)
        if number == count - 1:
            journal.close()
        yield from ((line.rstrip(), decode_record(line)) for line in lines)
        lines.clear()


def _samples(policy: Policy) -> Iterator[DecisionRecord]:
    snapshot, now = Snapshot(Source.CLUSTER), datetime.now(UTC)
    for placement in _PLACEMENTS:
        request = Request(group="apps", kind="Deployment", object=deployment(1, **placement))
        decision = engine.review(request, policy, snapshot, now)
        yield decision_record(request, decision, policy, snapshot, now)


def _id_of(number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def _measure(command: str, file: Path) -> None:
    started = time.monotonic()
    arguments = [sys.executable, "-m", "webhook", "audit", *command.split(), f"--from={file}"]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    peak = 0
    # A child's own high-water mark, since rusage would start from ours.
    while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.01)
    seconds = time.monotonic() - started
    if process.wait():
        raise SystemExit(f"audit {command} failed.")
    print(f"  {seconds:6.2f} s {peak * 1024 / 1e6:4.0f} MB  {command}", flush=True)


if __name__ == "__main__":
    main()
