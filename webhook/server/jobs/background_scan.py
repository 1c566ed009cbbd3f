"""One elected replica judges what already runs, from its cache, now and then."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime

from webhook.adapters.cluster.api import Api, ApiError
from webhook.adapters.cluster.cache import Cache
from webhook.adapters.cluster.custom_kinds import list_custom
from webhook.adapters.cluster.lease import Election
from webhook.core.engine.scan import scan_in_steps
from webhook.core.kube.kinds import WORKLOAD_RESOURCES
from webhook.core.model.errors import MissingStateError
from webhook.core.model.resource_kinds import ResourceKind
from webhook.server.jobs.policy_source import LivePolicy
from webhook.server.jobs.reports import Report, publish
from webhook.server.metrics import Metrics
from webhook.server.options import Options

log = logging.getLogger(__name__)

LEASE_NAME = "cvk-guard-scan"
_SLICE_SECONDS = 0.001
_LONGEST_REST_SECONDS = 0.05


class BackgroundScan:
    def __init__(
        self, api: Api, cache: Cache, live: LivePolicy, options: Options, metrics: Metrics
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
        self._finished = 0.0
        self._unpublished: set[str] = set()
        self._unlisted: set[str] = set()
        self._failures = metrics.counter("scan_errors", "Scans or Reports that failed.")
        metrics.gauge(
            "scan_leader", "1 on the replica that scans.", lambda: self.election.is_leader
        )
        metrics.gauge(
            "scan_finished_seconds", "The last scan, in Unix time.", lambda: self._finished
        )
        metrics.gauges(
            "scan_findings",
            "Findings in what already runs.",
            ("rule", "action"),
            lambda: dict(self._findings) if self.election.is_leader else {},
        )

    async def run(self) -> None:
        due, failure = 0.0, ""
        while True:
            await asyncio.sleep(min(5, self._interval))
            is_ready = self.election.is_leader and self._live.policy and not self._cache.is_loading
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
        slice_ends = time.monotonic() + _SLICE_SECONDS
        for each in scan_in_steps(policy, self._snapshot, datetime.now(UTC), custom=custom):
            if each and (each.decision.findings or each.decision.evaluated):
                findings.update((one.rule, one.action) for one in each.decision.findings)
                reports[each.request.namespace or self._options.own_namespace].add(each)
            if time.monotonic() > slice_ends:
                await _rest()
                slice_ends = time.monotonic() + _SLICE_SECONDS
        self._findings = findings
        if not self._options.no_reports and self.election.is_leader:
            failures = await publish(self._api, reports)
            self._failures.inc(len(failures))
            for namespace in failures.keys() - self._unpublished:
                log.error("Cannot write the Report of %s: %s", namespace, failures[namespace])
            self._unpublished = set(failures)
        self._finished = time.time()


async def _rest() -> None:
    """Until the process has been idle for a slice, so that a scan takes only time that is spare."""
    started, busy = time.monotonic(), time.process_time()
    while (rested := time.monotonic() - started) < _LONGEST_REST_SECONDS:
        if rested - (time.process_time() - busy) >= _SLICE_SECONDS:
            return
        await asyncio.sleep(2 * _SLICE_SECONDS)
