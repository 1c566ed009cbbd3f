"""Keeping what CVK's administrator allows in the snapshot, so that no review has to ask."""

import asyncio
import logging

from webhook.core.snapshot.state import Snapshot
from webhook.devices.fetch import Fetcher
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

LONGEST_POLL_SECONDS = 30.0


class FleetPolicyPoll:
    def __init__(
        self, fetcher: Fetcher, snapshot: Snapshot, seconds: float, metrics: Metrics
    ) -> None:
        self._fetcher = fetcher
        self._snapshot = snapshot
        self._seconds = min(seconds or LONGEST_POLL_SECONDS, LONGEST_POLL_SECONDS)
        metrics.gauge(
            "drain_settings_assumed",
            "1 while CVK's own drain settings are not known.",
            lambda: snapshot.fleet_policy is None,
        )

    async def run(self) -> None:
        said = ""
        while True:
            fetched = await self._fetcher.fleet_policy(self._seconds + 5)
            # After a failed read, the last good one is nearer the truth than an assumption.
            if not fetched.fleet_policy_failed:
                self._snapshot.fleet_policy = fetched.fleet_policy
            why = "" if self._snapshot.fleet_policy else fetched.no_fleet_policy
            if why and why != said:
                log.info(
                    "Readiness assumes that CVK may drain every namespace, with up to 32 Pods on a "
                    "device, because %s.",
                    why.removesuffix("."),
                )
            said = why
            await asyncio.sleep(self._seconds)
