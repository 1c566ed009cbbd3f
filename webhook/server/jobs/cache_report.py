"""Metrics of the cluster cache, and word of Nodes that contradict the policy."""

import asyncio
import logging
from collections import Counter
from itertools import islice

from webhook.adapters.cluster.cache import Cache
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.scheduling.devices import DeviceNodes, contradictions
from webhook.core.snapshot.state import ALL_RESOURCES
from webhook.core.util.text import listed, quoted, shown
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

# Anyone can make such objects, so only this many get a series of their own.
_MOST_NAMED = 100


class CacheReport:
    def __init__(self, cache: Cache, live: LivePolicy, metrics: Metrics) -> None:
        self._cache = cache
        self._live = live
        self._wrong: dict[str, list[str]] = {}
        snapshot = cache.snapshot
        metrics.gauges(
            "cache_current",
            "1 while the cache of a resource can be relied on.",
            ("resource",),
            lambda: {(plural,): plural not in snapshot.missing for plural in ALL_RESOURCES},
        )
        metrics.gauges(
            "cache_objects",
            "Records in the cache.",
            ("resource",),
            lambda: {(plural,): len(records) for plural, records in snapshot.records.items()},
        )
        metrics.gauges(
            "cache_reduced_objects",
            "Objects that are past a limit, or cannot be read.",
            ("resource",),
            self._reduced_counts,
        )
        metrics.gauges(
            "cache_reduced_object_info",
            f"The first {_MOST_NAMED} of those.",
            ("resource", "object"),
            lambda: {
                (plural, shown("/".join(key).lstrip("/"))): 1
                for plural, key in islice(snapshot.reduced, _MOST_NAMED)
            },
        )
        metrics.gauge(
            "contradicting_nodes", "Devices unlike scope.deviceNodes.", lambda: len(self._wrong)
        )

    async def run(self) -> None:
        looked_at = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            policy = self._live.policy
            state = self._cache.sinks[ResourceKind.NODES].changes, policy
            if policy is not None and state != looked_at:
                looked_at = state
                self._look_at_nodes(policy.devices)

    def _look_at_nodes(self, devices: DeviceNodes) -> None:
        nodes, earlier = self._cache.snapshot.nodes, self._wrong
        found = ((name, contradictions(node, devices)) for name, node in nodes.items())
        self._wrong = {name: problems for name, problems in found if problems}
        for name, problems in self._wrong.items():
            if problems != earlier.get(name):
                log.warning(
                    "Node %s contradicts scope.deviceNodes: it %s.", quoted(name), listed(problems)
                )

    def _reduced_counts(self) -> dict[tuple[str, ...], float]:
        counts = Counter(plural for plural, _ in self._cache.snapshot.reduced)
        return {(plural,): counts[plural] for plural in ALL_RESOURCES}
