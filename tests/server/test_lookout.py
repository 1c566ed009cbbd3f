"""The full look that makes up for events which were lost. The e2e tests have the usual ways in."""

import asyncio
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.build import workload
from webhook.audit.writing.journal import Journal
from webhook.cluster.api import ApiError
from webhook.cluster.cache import Cache
from webhook.core.snapshot.stored import CustomObjects
from webhook.server.jobs import lookout as lookout_module
from webhook.server.jobs import seen_writes
from webhook.server.jobs.policy_source import LivePolicy
from webhook.server.metrics import Metrics


def lose_the_nodes(cache):
    cache.sinks["nodes"].set_problem("a new list is under way")
    asyncio.get_running_loop().call_later(0.01, cache.sinks["nodes"].set_problem, None)


def fail_the_list(_):
    raise ApiError(503, "etcd is away")


@pytest.mark.parametrize("mishap", [lambda _: None, lose_the_nodes, fail_the_list])
def test_a_write_whose_event_was_lost_is_found_though_the_first_look_breaks(monkeypatch, mishap):
    monkeypatch.setattr(lookout_module, "_TICK_SECONDS", 0.001)
    monkeypatch.setattr(seen_writes, "_MOST_WAITING", 0)
    lines, mishaps = [], []
    metrics, cache = Metrics(), Cache(None)
    live = LivePolicy("cvk-guard", None, metrics, lambda *_: None)
    peers = SimpleNamespace(is_informed=True, heads=(), may_yet_speak_of=lambda *_, **__: False)
    lookout = lookout_module.Lookout(None, cache, live, Journal(lines.append), None, peers, metrics)
    lookout.saved.set_problem(None)
    live.use_default()
    for sink in cache.sinks.values():
        sink.set_problem(None)

    async def list_custom(_):
        while mishaps:
            mishaps.pop()(cache)
        return CustomObjects()

    async def keep_looking():
        while True:
            try:
                await lookout.look_at_all()
            except ApiError:
                continue

    async def until(condition):
        async with asyncio.timeout(5):
            while not condition():
                await lookout.look_at_writes(datetime.now(UTC))
                await asyncio.sleep(0.001)

    async def scenario():
        looking = asyncio.create_task(keep_looking())
        await until(lambda: lookout.checked_until)
        mishaps.append(mishap)
        cache.sinks["deployments"].put(("edge", "web"), workload(nodeName="sw-1"), ())
        await until(lambda: lines)
        looking.cancel()

    monkeypatch.setattr(lookout.writes, "list_custom", list_custom)
    asyncio.run(scenario())
    [missed] = json.loads(lines[0])["workloads"]
    assert (missed["name"], missed["findings"][0]["rule"]) == ("web", "node-name")
