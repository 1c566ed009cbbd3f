"""Saying so when the webhook registration and the policy in force have drifted apart."""

import logging

from webhook.cluster.named import Bell
from webhook.cluster.registration import Registration
from webhook.policy.registered import MISFIT_FIX, misfit_message, misfits_with
from webhook.server.metrics import Metrics
from webhook.server.policy_source import POLL_SECONDS, LivePolicy

log = logging.getLogger(__name__)


async def report_fit(live: LivePolicy, registration: Registration, metrics: Metrics) -> None:
    keys: list[str] = []
    bell = Bell()
    for followed in registration.objects:
        followed.bells.append(bell)
    metrics.gauge("scope_mismatch", "1 while selectors and policy differ.", lambda: bool(keys))
    metrics.gauge(
        "webhook_configurations",
        "How many of our two webhook configurations exist.",
        lambda: len(registration.configurations),
    )
    while True:
        configurations = registration.configurations.values()
        earlier, keys = keys, misfits_with(live.policy, configurations) if live.policy else []
        if keys and keys != earlier:
            log.warning("%s Fix: %s", misfit_message(keys), MISFIT_FIX)
        elif earlier and not keys:
            log.info("The webhook registration fits the policy again.")
        await bell.wait(POLL_SECONDS)
