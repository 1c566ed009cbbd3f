"""Metrics of the cluster cache, and word of Nodes that contradict the policy."""

import asyncio
import logging

from webhook.cluster.cache import Cache
from webhook.model.snapshot import Part
from webhook.model.text import listed, quoted
from webhook.placement.devices import contradictions
from webhook.server.metrics import Metrics
from webhook.server.policy_source import POLL_SECONDS, LivePolicy

log = logging.getLogger(__name__)


async def report_on_cache(cache: Cache, live: LivePolicy, metrics: Metrics) -> None:
    snapshot = cache.snapshot
    wrong: dict[str, list[str]] = {}
    metrics.gauges(
        "cache_current",
        "1 while the cache of a resource can be relied on.",
        ("resource",),
        lambda: {(part,): part not in snapshot.missing for part in Part},
    )
    metrics.gauges(
        "cache_objects",
        "Records in the cache.",
        ("resource",),
        lambda: {(part,): len(records) for part, records in snapshot.records.items()},
    )
    metrics.gauge("contradicting_nodes", "Devices unlike scope.deviceNodes.", lambda: len(wrong))
    looked_at = None
    while True:
        await asyncio.sleep(POLL_SECONDS)
        state = cache.parts[Part.NODES].changes, live.policy
        if live.policy is None or state == looked_at:
            continue
        looked_at, earlier, devices = state, wrong, live.policy.devices
        found = ((name, contradictions(node, devices)) for name, node in snapshot.nodes.items())
        wrong = {name: problems for name, problems in found if problems}
        for name, problems in wrong.items():
            if problems != earlier.get(name):
                log.warning(
                    "Node %s contradicts scope.deviceNodes: it %s.", quoted(name), listed(problems)
                )
