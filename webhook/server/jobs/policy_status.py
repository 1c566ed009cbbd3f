"""Writing the Policy's status."""

import logging
import time
from collections.abc import Callable
from datetime import datetime

from webhook.audit.record import timestamp
from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import Notifier
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import clipped
from webhook.core.policy.cel.webhooks import crd_of
from webhook.core.policy.workload_kinds import SHIPPED
from webhook.server.jobs.cluster_policy import ClusterPolicy
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.jobs.probe import Probe
from webhook.server.jobs.registrar import Registrar

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 4000
_PAUSE_SECONDS = 15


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
        self.why_readiness_is_unknown: Callable[[], str] = lambda: ""
        self.records_since: Callable[[], datetime | None] = lambda: None

    async def run(self) -> None:
        while True:
            await self.notifier.wait(POLL_SECONDS)
            raw = self._source.source.raw
            if raw is None or not self._source.has_read(raw) or self._registrar.crds.problem:
                continue
            if self._registrar.has_yet_to_try_custom_rules:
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
        # The replicas learn of it at different times, and it only ever gets later.
        if since := self.records_since():
            status["auditRecordsSince"] = max(
                f"{timestamp(since)[:19]}Z", stored.get("auditRecordsSince", "")
            )
        if all(stored.get(key) == value for key, value in status.items()):
            return
        # Two replicas that disagree must not take turns at full speed.
        earlier, when = self._written
        said = {**status, "conditions": value_at(status, ("conditions", 0, "message"))}
        if said == earlier and time.monotonic() - when < _PAUSE_SECONDS:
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
            "lastTransitionTime": f"{timestamp(self._api.now())[:19]}Z",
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
            "whenDownReason": why and f"Every checked write fails in an outage, because {why}.",
            "keptSelectorTerms": sorted(kept) or None,
            "missingCrds": sorted(e for e in set(map(crd_of, own)) if e not in registrar.crds)
            or None,
            "readinessUnknown": self.why_readiness_is_unknown() or None,
            "namespace": policy.own_namespace,
            "cvkNamespace": self._live.cvk_namespace or None,
        }

    def _readiness(self) -> tuple[str, str]:
        registrar, probe = self._registrar, self._probe
        if self._live.error:
            rest = (
                "The last good policy is in force." if self._live.policy else "Nothing is checked."
            )
            return "Invalid", f"{self._live.error}\n{rest}"
        configurations = registrar.configurations.values()
        if len(configurations) < 2:
            return "SwitchedOff", "A webhook configuration cvk-guard does not exist."
        if registrar.failure:
            return "NotRegistered", f"The webhooks cannot be registered: {registrar.failure}"
        if probe.registered and probe.registered != probe.answered:
            return "NotReached", probe.why_not_reached
        if not all(map(registrar.is_in_step, configurations)):
            return "NotRegistered", "The webhooks are not yet those of this policy."
        return "InForce", "This policy is in force, and the API server reaches its webhooks."
