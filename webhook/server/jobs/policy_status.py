"""The Policy's status, and the probe that shows whether the API server reaches us."""

import asyncio
import logging
import time
from collections.abc import Callable

from webhook.audit.record import now_as_timestamp
from webhook.cluster.api import Api, ApiError, warnings_of
from webhook.cluster.named import Notifier
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import clipped
from webhook.core.policy.cel.webhooks import crd_of
from webhook.core.policy.resource import POLICIES, PROBE, document_of, short_digest
from webhook.core.policy.workload_kinds import SHIPPED
from webhook.server.jobs.cluster_policy import ClusterPolicy
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.jobs.registrar import Registrar, probe_of

log = logging.getLogger(__name__)

_PROBE_SECONDS = 15
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 1.0
# One lost probe, as in a rolling restart, is no outage.
_TOLERATED_FAILURES = 3
_LONGEST_MESSAGE = 4000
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
                due = time.monotonic() + _PROBE_SECONDS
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


class PolicyStatus:
    def __init__(
        self, api: Api, live: LivePolicy, source: ClusterPolicy, registrar: Registrar, probe: Probe
    ) -> None:
        self._api = api
        self._live = live
        self._source = source
        self._registrar = registrar
        self._probe = probe
        self._written: tuple[Json, float] = {}, 0
        self._failure: str | None = None
        self.notifier = Notifier()
        # What the last scan counted, on the replica that scans.
        self.scan_counts: Callable[[], Json | None] = lambda: None

    async def run(self) -> None:
        while True:
            await self.notifier.wait(POLL_SECONDS)
            raw = self._source.source.raw
            if raw is None or not self._source.has_read(raw) or self._registrar.crds.problem:
                continue
            try:
                await self._update(raw)
                self._failure = None
            except ApiError as error:
                if error.status not in (404, 409) and str(error) != self._failure:
                    log.error("Cannot write the Policy's status: %s", error)
                self._failure = str(error)

    async def _update(self, raw: Json) -> None:
        stored, generation = raw.get("status") or {}, raw["metadata"]["generation"]
        status: Json = {}
        if stored.get("observedGeneration") != generation or self._speaks_for_all(stored):
            status = self._status(generation, stored)
        if (counts := self.scan_counts()) is not None:
            status["scan"] = counts
        if all(stored.get(key) == value for key, value in status.items()):
            return
        # Two replicas that disagree must not take turns at full speed.
        earlier, when = self._written
        said = {**status, "conditions": value_at(status, ("conditions", 0, "message"))}
        if said == earlier and time.monotonic() - when < _PROBE_SECONDS:
            return
        metadata = {"resourceVersion": raw["metadata"]["resourceVersion"]}
        await self._api.merge(
            f"{self._source.source.path}/status", {"metadata": metadata, "status": status}
        )
        self._written = said, time.monotonic()

    def _speaks_for_all(self, stored: Json) -> bool:
        """Not while another version's word counts, nor before our first probes are over."""
        configuration = self._registrar.configurations.get("validating")
        if configuration and configuration.outranks(self._registrar.author):
            return False
        was_ready = value_at(stored, ("conditions", 0, "status")) == "True"
        return not (was_ready and self._probe.is_undecided)

    def _status(self, generation: int, stored: Json) -> Json:
        reason, message = self._readiness()
        ready = {
            "type": "Ready",
            "status": str(reason == "InForce"),
            "reason": reason,
            "message": clipped(message, _LONGEST_MESSAGE),
            "observedGeneration": generation,
            "lastTransitionTime": f"{now_as_timestamp()[:19]}Z",
        }
        if value_at(stored, ("conditions", 0, "status")) == ready["status"]:
            ready["lastTransitionTime"] = stored["conditions"][0]["lastTransitionTime"]
        status = {"observedGeneration": generation, "conditions": [ready]}
        return status | (self._in_force() if self._live.policy else {})

    def _in_force(self) -> Json:
        policy, registrar = self._live.current(), self._registrar
        outage, enforces = registrar.plan.outage, policy.spec.mode == "enforce"
        kept = {term for each in registrar.configurations.values() for term in each.kept_in_words}
        own = (
            policy.kinds.custom[e.key][0] for e in policy.spec.workload_kinds if e not in SHIPPED
        )
        why = outage.all_wait_because if enforces else None
        return {
            "mode": policy.spec.mode,
            "digest": policy.digest,
            "whenDown": outage.when_down if enforces else "admit-all",
            "whenDownReason": why and f"Every judged write fails in an outage, because {why}.",
            "keptSelectorTerms": sorted(kept) or None,
            "missingCrds": sorted(e for e in set(map(crd_of, own)) if e not in registrar.crds)
            or None,
            "namespace": policy.own_namespace,
            "cvkNamespace": self._live.cvk_namespace or None,
        }

    def _readiness(self) -> tuple[str, str]:
        registrar, probe = self._registrar, self._probe
        if self._live.error:
            rest = (
                "The last good policy is in force." if self._live.policy else "Nothing is judged."
            )
            return "Invalid", f"{self._live.error}\n{rest}"
        configurations = registrar.configurations.values()
        if len(configurations) < 2:
            return "SwitchedOff", "A webhook configuration cvk-guard does not exist."
        if registrar.failure:
            return "NotRegistered", f"The webhooks cannot be registered: {registrar.failure}"
        if probe.registered and probe.registered != probe.answered:
            return "NotReached", f"The API server has not reached cvk-guard: {probe.failure}."
        if not all(map(registrar.is_in_step, configurations)):
            return "NotRegistered", "The webhooks are not yet those of this policy."
        return "InForce", "This policy is in force, and the API server reaches its webhooks."
