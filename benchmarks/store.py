"""The store in ConfigMaps: 100 days on a simulated clock, and what the real etcd has to write."""

import argparse
import asyncio
import base64
import itertools
import json
import random
import re
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any, cast
from urllib.request import urlopen

from msgspec.structs import replace

from benchmarks.fleet import deployment
from webhook.audit.configmaps.chunks import Chunks, notes_in
from webhook.audit.configmaps.writer import ClusterWriter
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.keys import SigningKey
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.coverage import left_out
from webhook.audit.reading.examination import examine
from webhook.audit.reading.filters import Filter
from webhook.audit.record import DecisionRecord, Store
from webhook.audit.writing.capture import decision_record
from webhook.audit.writing.journal import Journal
from webhook.audit.writing.recorder import Recorder
from webhook.cluster.api import Api
from webhook.core import engine
from webhook.core.cvk.label import DRAIN_SAFE
from webhook.core.model.objects import Json
from webhook.core.model.request import Phase, Request, User
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot, Source
from webhook.lab.client import RefusedError
from webhook.lab.cluster import Lab, running_lab
from webhook.lab.install import install, start_replica
from webhook.lab.processes import LOOPBACK
from webhook.lab.programs import find_programs

REFUSALS_A_DAY, DEPLOYS_A_DAY, RETRY_SECONDS = 200, 5000, 10
_FORBIDDEN: tuple[Json, ...] = (
    {"nodeName": "sw-1"},
    {"schedulerName": "other"},
    {"tolerations": [{"operator": "Exists"}]},
)


class ConfigMaps:
    """A stand-in for the API server, which would need hours for these writes."""

    def __init__(self) -> None:
        self.objects: dict[str, Json] = {}
        self.written = 0
        self._has_no_data = False

    def metadata_only(self) -> "ConfigMaps":
        other = ConfigMaps()
        other.objects, other._has_no_data = self.objects, True
        return other

    async def find(self, path: str) -> Json | None:
        return self.objects.get(path.rpartition("/")[2])

    async def call(self, method: str, path: str, _: object, body: Any, *__: object) -> None:
        if method == "PATCH":
            await self.merge(path, {"data": {body[1]["path"].rpartition("/")[2]: body[1]["value"]}})
        elif method == "DELETE":
            del self.objects[path.rpartition("/")[2]]
        else:
            await self.merge(f"{path}/{body['metadata']['name']}", body)

    async def merge(self, path: str, patch: Json) -> None:
        stored = self.objects.setdefault(path.rpartition("/")[2], {"metadata": {"name": "heads"}})
        for key, part in patch.items():
            stored[key] = {name: e for name, e in (stored.get(key, {}) | part).items() if e}
        self.written += 1
        stored["metadata"]["resourceVersion"] = str(self.written)

    @asynccontextmanager
    async def open(self, *_: object) -> AsyncIterator[Any]:
        async def body() -> AsyncIterator[bytes]:
            items = [
                {"metadata": e["metadata"]} if self._has_no_data else e
                for e in self.objects.values()
            ]
            yield json.dumps({"metadata": {}, "items": items}).encode()

        yield SimpleNamespace(content=SimpleNamespace(iter_any=body))


def _manifest(pick: random.Random, **placement: object) -> Json:
    manifest = deployment(pick.randrange(2000), **placement)
    manifest["metadata"]["uid"] = str(uuid.UUID(int=pick.getrandbits(128)))
    template = manifest["spec"]["template"]
    del template["metadata"]["labels"][DRAIN_SAFE]
    template["spec"]["containers"][0]["image"] = f"flash:app-{pick.getrandbits(28):x}.tar"
    return manifest


async def simulate(days: int) -> None:
    """In steps of one retry, in each of which both replicas store what they have."""
    pick, key, policy, snapshot = random.Random(1), SigningKey(), Policy(), Snapshot(Source.CLUSTER)
    api, start, seconds = ConfigMaps(), datetime(2027, 1, 1, tzinfo=UTC), 0.0
    replicas = []
    for _ in range(2):
        journal = Journal(now=lambda: start + timedelta(seconds=seconds))
        journal.stores = (Store.CLUSTER,)
        writer = ClusterWriter(cast(Api, api), "cvk-guard", journal, 3)
        recorder = Recorder(journal.write, lambda: seconds)
        recorder.counts_all = True
        journal.set_policy(policy)
        journal.set_key(key)
        replicas.append((journal, recorder, writer))
    sent: Counter[bool] = Counter()

    def records_of(manifest: Json) -> list[DecisionRecord]:
        namespace = manifest["metadata"]["namespace"]
        user = User(f"{namespace}-ci")
        request = Request(
            group="apps", kind="Deployment", namespace=namespace, user=user, object=manifest
        )
        first, second = engine.mutate(request, policy, snapshot, start)
        last = engine.review(second, policy, snapshot, start)
        phases = (replace(request, phase=Phase.MUTATE), first), (second, last)
        found = [each for each in phases if each[1].findings or each[1].patch]
        return [decision_record(*each, policy, snapshot, start) for each in found]

    def apply(records: list[DecisionRecord]) -> None:
        sent[all(each.allowed for each in records)] += 1
        for each in records:
            uid, now = str(uuid.UUID(int=pick.getrandbits(128))), replicas[0][0].time()
            pick.choice(replicas)[1].record(replace(each, id=uid, time=now))

    retried, most, steps = records_of(_manifest(pick, nodeName="sw-1")), 0, 86400 // RETRY_SECONDS
    for step in range(1, days * steps + 1):
        seconds = step * RETRY_SECONDS
        apply(retried)
        if pick.random() < DEPLOYS_A_DAY / steps:
            apply(records_of(_manifest(pick)))
        if pick.random() < REFUSALS_A_DAY / steps:
            apply(records_of(_manifest(pick, **pick.choice(_FORBIDDEN))))
        for _, recorder, writer in replicas:
            recorder.flush_ended()
            await writer.flush()
        if step % 30 == 0:
            await replicas[0][2].tidy()
        if step % steps == 0:
            most = max(most, size := len(json.dumps(api.objects)))
            print(f"Day {step // steps}: {size / 2**20:.1f} MiB in {len(api.objects)} ConfigMaps")
    for journal, recorder, writer in replicas:
        recorder.flush_all()
        journal.close()
        await writer.close()
    (database := Database(None)).prepare()
    archive = Archive(database)
    for name, raw in api.objects.items():
        chunk = (
            []
            if name.endswith("heads")
            else (await Chunks(cast(Api, api), "").read(name)).entries([])
        )
        add_all(database, itertools.chain(chunk, notes_in(raw)))
    trust = examine(archive, key.public_keys, Store.CLUSTER, may_start_late=False).trust
    kept = sum(each.count for _, each in archive.decisions(Filter(outcome="refused")))
    oldest = next(
        (e.moment for _, e in archive.decisions(Filter(outcome="allowed"), newest_first=False)),
        start,
    )
    print(f"At most {most / 2**20:.1f} MiB as JSON. {trust.headline}", *left_out(archive, Filter()))
    print(f"It counts {kept} of {sent[False]} refusals.")
    lately = days - (oldest - start) / timedelta(days=1)
    print(f"Of {sent[True]} deploys it has those of the last {lately:.1f} days.")


def measure_etcd(seconds: int) -> None:
    pick = random.Random(1)
    with running_lab(find_programs()) as lab:
        lab.add_namespace("edge")
        alone, _ = _written(lab, seconds, 1, lambda: None)
        print(f"The control plane alone: {alone * 86400 / seconds / 1e6:.0f} MB a day")
        install(lab)
        start_replica(lab).wait_until_ready()
        time.sleep(30)

        def send(manifest: Json) -> None:
            manifest["metadata"] = (
                {"name": f"app-{pick.getrandbits(32):x}"}
                if "nodeName" not in str(manifest)
                else {"name": "retried"}
            )
            manifest["spec"]["replicas"] = 0
            with suppress(RefusedError):
                lab.admin.call("POST", "/apis/apps/v1/namespaces/edge/deployments", manifest)

        idle, _ = _written(lab, seconds, 1, lambda: None)
        print(f"Two idle replicas add {(idle - alone) * 86400 / seconds / 1e6:.0f} MB a day")
        retrying, _ = _written(lab, seconds, 3, lambda: send(_manifest(pick, nodeName="sw-1")))
        print(f"With a retry every 3 s, {(retrying - alone) * 86400 / seconds / 1e6:.0f} MB a day")
        # Refused, so that etcd stores nothing else for them, but for an Event each.
        busy, kept = _written(lab, seconds, 4, lambda: send(_manifest(pick, schedulerName="other")))
        print(
            f"A new refusal every 4 s adds {(busy - idle) / kept:.1f} times the {kept} bytes kept"
        )


def _written(lab: Lab, seconds: int, every: float, act: Callable[[], None]) -> tuple[float, int]:
    """The bytes that etcd was given, and those by which the store grew."""

    def read() -> tuple[float, int]:
        with urlopen(f"http://{LOOPBACK}:{lab.control_plane.etcd_port}/metrics") as reply:
            put = re.findall(
                r"^etcd_debugging_mvcc_total_put_size_in_bytes (\S+)",
                reply.read().decode(),
                re.MULTILINE,
            )
        listed = lab.admin.get("/api/v1/namespaces/cvk-guard/configmaps")["items"]
        packed = (text for each in listed for text in each.get("binaryData", {}).values())
        return float(put[0]), sum(len(base64.b64decode(each)) for each in packed)

    before, started = read(), time.monotonic()
    for number in range(1, int(seconds / every) + 1):
        act()
        time.sleep(max(0, started + number * every - time.monotonic()))
    after = read()
    return after[0] - before[0], after[1] - before[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=110, help="On the simulated clock.")
    parser.add_argument("--seconds", type=int, default=300, help="For each load on etcd.")
    given = parser.parse_args()
    if given.days:
        asyncio.run(simulate(given.days))
    if given.seconds:
        measure_etcd(given.seconds)
