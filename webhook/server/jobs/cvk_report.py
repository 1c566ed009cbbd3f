"""Saying so when our own set-up is in CVK's way."""

import asyncio
import logging
from collections import Counter

from webhook.adapters.cluster.cache import Cache
from webhook.core.engine.scan_findings import manager_notices
from webhook.core.kube.kinds import DEPLOYMENT
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.policy.manager import TRUST_FIX
from webhook.core.util.text import counted, quoted
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.metrics import Metrics
from webhook.server.options import Options

log = logging.getLogger(__name__)


class CvkReport:
    def __init__(self, cache: Cache, live: LivePolicy, options: Options, metrics: Metrics) -> None:
        self._cache = cache
        self._live = live
        self._options = options
        self._managed = dict.fromkeys(options.secrets_role_namespace, 0)
        self._managers: dict[str, str] = {}
        metrics.gauges(
            "managed_devices_under_role_binding",
            "Managed devices in a namespace where a RoleBinding lets us read Secrets.",
            ("device_namespace",),
            lambda: {(namespace,): count for namespace, count in self._managed.items()},
        )

    async def run(self) -> None:
        sinks, looked_at = self._cache.sinks, None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            policy = self._live.policy
            state = sinks[ResourceKind.DEVICES].changes, sinks[DEPLOYMENT.plural].changes, policy
            if policy is not None and state != looked_at:
                looked_at = state
                self._look_at_devices()
                earlier, self._managers = (
                    self._managers,
                    manager_notices(policy, self._cache.snapshot),
                )
                for namespace in self._managers.keys() - earlier.keys():
                    log.warning("%s Fix: %s", self._managers[namespace], TRUST_FIX)

    def _look_at_devices(self) -> None:
        devices = self._cache.snapshot.records[ResourceKind.DEVICES].values()
        counts = Counter(each.namespace for each in devices if each.is_managed)
        for namespace, earlier in self._managed.items():
            self._managed[namespace] = counts[namespace]
            if counts[namespace] and not earlier:
                is_ours = namespace == self._options.own_namespace
                log.error(
                    "Namespace %s has %s, and a RoleBinding that lets cvk-guard read Secrets. CVK "
                    "deletes every worker there for as long as that stands. Fix: %s",
                    quoted(namespace),
                    counted(counts[namespace], "managed device"),
                    "install cvk-guard in another namespace."
                    if is_ours
                    else "set devices.secretNames, and run helm upgrade.",
                )
