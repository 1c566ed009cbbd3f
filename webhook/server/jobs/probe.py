"""The probe that shows whether the API server reaches us."""

import asyncio
import time
from collections.abc import Callable

from webhook.cluster.api import Api, ApiError, warnings_of
from webhook.cluster.named import Notifier
from webhook.core.policy.resource import POLICIES, PROBE, document_of, short_digest
from webhook.server.jobs.cluster_policy import ClusterPolicy
from webhook.server.jobs.policy_source import POLL_SECONDS
from webhook.server.jobs.registrar import Registrar, probe_of

PROBE_SECONDS = 15
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 1.0
# One lost probe, as in a rolling restart, is no outage.
_TOLERATED_FAILURES = 3
_USUAL_CAUSES = "if that lasts, check the Service, any firewall on the way, and the certificate"


def answer_to_a_probe(source: ClusterPolicy) -> str:
    return f"cvk-guard has the policy {short_digest(source.spec)}"


class Probe:
    """A dry run of a Policy, which stores nothing and works whether or not there is one."""

    def __init__(self, api: Api, source: ClusterPolicy, registrar: Registrar) -> None:
        self._api = api
        self._source = source
        self._registrar = registrar
        self._failures = 0
        self.notifier = Notifier()
        self.on_change: Callable[[], None] = lambda: None
        # The registration through which a replica last answered.
        self.answered: str | None = None
        self.failure = _USUAL_CAUSES

    @property
    def registered(self) -> str | None:
        stored = self._registrar.configurations.get("validating")
        if stored is None or not stored.webhooks:
            return None
        return probe_of(stored.stamp.inputs, is_complete=stored.stamp.is_complete)

    @property
    def is_undecided(self) -> bool:
        is_open = self.answered is None and self._failures <= _TOLERATED_FAILURES
        return is_open and self.registered is not None

    async def run(self) -> None:
        due = 0.0
        while True:
            probe = self.registered
            if probe is None or (probe == self.answered and time.monotonic() < due):
                await self.notifier.wait(POLL_SECONDS)
            elif await self._is_answered(probe):
                self.answered, self._failures = probe, 0
                due = time.monotonic() + PROBE_SECONDS
                self._registrar.note_reached()
                self.on_change()
            else:
                self._failures += 1
                if self._failures > _TOLERATED_FAILURES:
                    self.answered = None
                await asyncio.sleep(min(_LONGEST_RETRY, _FIRST_RETRY * self._failures))

    async def _is_answered(self, probe: str) -> bool:
        body = document_of({})
        body["metadata"]["annotations"] = {PROBE: probe}
        self.failure = _USUAL_CAUSES
        try:
            async with self._api.open("POST", POLICIES, {"dryRun": "All"}, body) as response:
                warnings = warnings_of(response)
        except ApiError as error:
            # Admission comes first, so "already exists" has our answer too.
            warnings = list(error.warnings)
            self.failure = self.failure if error.status == 409 else str(error)
        return answer_to_a_probe(self._source) in warnings
