"""Saying so when the webhook registration and the policy in force have drifted apart."""

import logging

from webhook.cluster.named import Notifier
from webhook.cluster.registration import Registration
from webhook.core.policy.registered import MISMATCH_FIX, mismatch_message, mismatches_with
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)


class RegistrationDrift:
    def __init__(self, live: LivePolicy, registration: Registration, metrics: Metrics) -> None:
        self._live = live
        self._registration = registration
        self._keys: list[str] = []
        self._notifier = Notifier()
        for followed in registration.objects:
            followed.notifiers.append(self._notifier)
        metrics.gauge(
            "scope_mismatch", "1 while selectors and policy differ.", lambda: bool(self._keys)
        )
        metrics.gauge(
            "webhook_configurations",
            "How many of our two webhook configurations exist.",
            lambda: len(registration.configurations),
        )

    async def run(self) -> None:
        while True:
            policy, earlier = self._live.policy, self._keys
            configurations = self._registration.configurations.values()
            self._keys = mismatches_with(policy, configurations) if policy else []
            if self._keys and self._keys != earlier:
                log.warning("%s Fix: %s", mismatch_message(self._keys), MISMATCH_FIX)
            elif earlier and not self._keys:
                log.info("The webhook registration fits the policy again.")
            await self._notifier.wait(POLL_SECONDS)
