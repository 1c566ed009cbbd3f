"""Saying so when the webhook registration and the policy in force have drifted apart."""

import logging

from webhook.cluster.named import Bell
from webhook.cluster.registration import Registration
from webhook.model.text import listed
from webhook.policy.compiled import Policy
from webhook.policy.registered import misfits, registered_scope
from webhook.server.metrics import Metrics
from webhook.server.policy_source import POLL_SECONDS, LivePolicy

log = logging.getLogger(__name__)

MISFIT_FIX = "give the chart the same policy and run helm upgrade."


def live_misfits(policy: Policy, registration: Registration | None) -> list[str]:
    configurations = registration.configurations.values() if registration else ()
    scopes = filter(None, map(registered_scope, configurations))
    return list(dict.fromkeys(key for scope in scopes for key in misfits(policy, scope)))


def misfit_message(keys: list[str]) -> str:
    return (
        f"The webhook registration was rendered for another {listed(keys)}, so some requests may "
        "go unjudged, or be refused while cvk-guard is down."
    )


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
        earlier, keys = keys, live_misfits(live.policy, registration) if live.policy else []
        if keys and keys != earlier:
            log.warning("%s Fix: %s", misfit_message(keys), MISFIT_FIX)
        elif earlier and not keys:
            log.info("The webhook registration fits the policy again.")
        await bell.wait(POLL_SECONDS)
