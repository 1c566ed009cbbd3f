"""One elected replica judges what already runs, and forecasts the fleet, from its cache."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from webhook.cluster.api import Api, ApiError
from webhook.cluster.cache import Cache
from webhook.cluster.lease import Election
from webhook.cluster.listing import list_custom
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan_in_steps
from webhook.core.forecast.fleet import all_devices
from webhook.core.forecast.result import NO_DRAIN_SETTINGS
from webhook.core.forecast.workloads import blocking_workload
from webhook.core.kube.kinds import WORKLOAD_RESOURCES
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import BLOCKS_UPGRADE, Action, Unchecked, strongest
from webhook.core.model.objects import ZONE_LABEL, Json
from webhook.core.model.obstacles import Outcome
from webhook.server.jobs.events import StandingEvents, Subject
from webhook.server.jobs.policy_source import LivePolicy
from webhook.server.jobs.reports import Report, publish
from webhook.server.metrics import Metrics
from webhook.server.options import Options

log = logging.getLogger(__name__)

T = TypeVar("T")

LEASE_NAME = "cvk-guard-scan"
_SLICE_SECONDS = 0.001
_LONGEST_STEP_SECONDS = 0.05
# Of the processor. With less, a large cluster's scan would outlast its interval.
_SHARE = 0.4
# Zones and namespaces past these count as one.
MOST_ZONES, MOST_NAMESPACES = 50, 100
_OTHER = "(other)"
Series = dict[tuple[str, ...], float]


class BackgroundScan:
    def __init__(
        self,
        api: Api,
        cache: Cache,
        live: LivePolicy,
        options: Options,
        metrics: Metrics,
        events: StandingEvents | None,
    ) -> None:
        self._api = api
        self._cache = cache
        self._snapshot = cache.snapshot
        self._live = live
        self._options = options
        self._interval = options.scan_interval.total_seconds()
        self.election = Election(
            api, options.own_namespace, LEASE_NAME, min(30, 3 * self._interval)
        )
        self._findings: Counter[tuple[str, ...]] = Counter()
        self._events = events
        self._devices: Series = {}
        self._blocking: Series = {}
        self._finished = 0.0
        self._counts: Json | None = None
        self._unpublished: set[str] = set()
        self._unlisted: set[str] = set()
        self._failures = metrics.counter("scan_errors_total")
        metrics.gauge("scan_leader", lambda: self.election.is_leader)
        metrics.gauge("scan_finished_seconds", lambda: self._finished)
        metrics.gauges(
            "scan_findings", lambda: dict(self._findings) if self.election.is_leader else {}
        )
        metrics.gauges("devices", lambda: self._devices if self.election.is_leader else {})
        metrics.gauges(
            "blocking_workloads", lambda: self._blocking if self.election.is_leader else {}
        )

    def counts(self) -> Json | None:
        """For the Policy's status."""
        return self._counts if self.election.is_leader else None

    async def run(self) -> None:
        due, failure = 0.0, ""
        while True:
            await asyncio.sleep(min(5, self._interval))
            is_ready = self.election.is_leader and self._live.policy and not self._cache.is_loading
            if self._events:
                if not self.election.is_leader:
                    self._events.forget()
                self._events.keep_alive()
            if time.monotonic() < due or not is_ready:
                continue
            earlier, failure = failure, ""
            try:
                # Without these, workloads would look as if they had gone.
                self._snapshot.require(ResourceKind.NODES, *WORKLOAD_RESOURCES)
                due = time.monotonic() + self._interval
                await self._scan()
            except (ApiError, MissingStateError) as error:
                self._failures.inc()
                failure = str(error)
                if failure != earlier:
                    log.error("The background scan failed: %s", failure)
            except Exception:
                self._failures.inc()
                raise

    async def _scan(self) -> None:
        findings: Counter[tuple[str, ...]] = Counter()
        reports: dict[str, Report] = defaultdict(Report)
        policy = self._live.current()
        custom = await list_custom(self._api, policy.kinds)
        self._failures.inc(len(custom.unlisted))
        for resource in custom.unlisted.keys() - self._unlisted:
            log.error("The scan cannot list %s: %s", resource, custom.unlisted[resource])
        self._unlisted = set(custom.unlisted)
        judge = Judge(policy, self._snapshot, datetime.now(UTC))
        devices = await self._count_devices(judge)
        blocking: dict[Subject, str] = {}
        reasons: Counter[tuple[str, str]] = Counter()
        in_doubt: set[tuple[str, ...]] = set()
        async for each in paced(scan_in_steps(judge, custom=custom)):
            if each is None:
                continue
            request, decision = each.request, each.decision
            if decision.findings or decision.evaluated:
                findings.update((one.rule, one.action) for one in decision.findings)
                reports[request.namespace or self._options.own_namespace].add(each)
            if each.owner:
                finding = strongest(decision.findings)[BLOCKS_UPGRADE]
                blocking[request.namespace, each.owner] = f"{finding.message} Fix: {finding.fix}"
                reasons[request.namespace, blocking_workload(each.obstacles).causes[0].reason] += 1
            elif any(map(_may_hide_a_cause, decision.unchecked)):
                in_doubt.add((request.namespace, request.kind, request.name))
        self._findings, self._devices = findings, devices
        self._counts = {
            "digest": policy.digest,
            **{
                action.value: sum(n for (_, each), n in findings.items() if each == action)
                for action in (Action.DENY, Action.WARN, Action.AUDIT)
            },
            "blockingWorkloads": len(blocking),
            "unlisted": sorted(custom.unlisted),
        }
        by_namespace = _bounded(reasons, MOST_NAMESPACES)
        self._blocking = {(name, reason): n for (name, reason), n in by_namespace.items()}
        if not self._options.no_reports and self.election.is_leader:
            failures = await publish(self._api, reports)
            self._failures.inc(len(failures))
            for namespace in failures.keys() - self._unpublished:
                log.error("Cannot write the Report of %s: %s", namespace, failures[namespace])
            self._unpublished = set(failures)
        if self._events and self.election.is_leader:
            doubt = "" if self._snapshot.fleet_policy else ", if CVK may drain this namespace"
            last_word = f"It no longer blocks any device's upgrade{doubt}."
            await self._events.update(blocking, in_doubt, last_word)
        self._finished = time.time()

    async def _count_devices(self, judge: Judge) -> Series:
        """Ahead of the workloads, so that one on a thousand devices is no long step."""
        counts: Counter[tuple[str, str]] = Counter()
        async for device in paced(all_devices(self._snapshot, judge.policy.devices)):
            node = self._snapshot.nodes.get(device.node)
            zone = (node.labels if node else device.labels).get(ZONE_LABEL, "")
            counts[zone, judge.drain_of(device).outcome] += 1
        by_zone = _bounded(counts, MOST_ZONES)
        # Every outcome of each zone, so that one that falls to none reads 0.
        return {(each.value, zone): by_zone[zone, each] for zone, _ in by_zone for each in Outcome}


def _may_hide_a_cause(entry: Unchecked) -> bool:
    """Unknown drain settings hide none that was reported while they were unknown."""
    return entry.rule == BLOCKS_UPGRADE and not entry.reason.startswith(NO_DRAIN_SETTINGS)


async def paced(steps: Iterable[T]) -> AsyncIterator[T]:
    started = time.monotonic()
    for each in steps:
        yield each
        if (worked := time.monotonic() - started) > _SLICE_SECONDS:
            await asyncio.sleep(min(worked, _LONGEST_STEP_SECONDS) * (1 / _SHARE - 1))
            started = time.monotonic()


def _bounded(counts: dict[tuple[str, str], int], most: int) -> Counter[tuple[str, str]]:
    totals: Counter[str] = Counter()
    for (first, _), count in sorted(counts.items()):
        totals[first] += count
    kept = dict(totals.most_common(most))
    bounded: Counter[tuple[str, str]] = Counter()
    for (first, second), count in counts.items():
        bounded[first if first in kept else _OTHER, second] += count
    return bounded
