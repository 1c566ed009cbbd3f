"""Keeping our webhooks in step with the policy. Every replica does, and there is no leader.

Each write has a precondition, and follows a fresh look at what it was made from. So a replica
whose watch lags cannot put an earlier state back.
"""

import asyncio
import base64
import logging
from dataclasses import dataclass

import msgspec

from webhook import __version__
from webhook.cluster.api import Api, ApiError
from webhook.cluster.crds import Crds
from webhook.cluster.named import Notifier
from webhook.cluster.registration import CONFIGURATION_KINDS, Registration
from webhook.core.model.objects import Json
from webhook.core.policy.cel.outage import Outage, outage_of
from webhook.core.policy.cel.webhooks import Webhooks
from webhook.core.policy.registration import REGISTERED, Author, Configuration, Stamp
from webhook.core.policy.resource import NAME, Settings, short_digest
from webhook.server.jobs.cluster_policy import ClusterPolicy
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

# Someone else may keep writing too. That must not become a race at full speed.
_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Plan:
    """What this replica would register."""

    inputs: str
    outage: Outage
    # By the kind of configuration.
    webhooks: dict[str, list[Json]]
    # All that is registered until the API server has reached a replica.
    for_the_probe: Json


def probe_of(inputs: str, *, is_complete: bool) -> str:
    return inputs if is_complete else f"{inputs}-first"


class Registrar:
    def __init__(
        self,
        api: Api,
        live: LivePolicy,
        source: ClusterPolicy | None,
        registration: Registration,
        metrics: Metrics,
    ) -> None:
        self._api = api
        self._live = live
        self._source = source
        self._registration = registration
        self._notifier = Notifier()
        self._plan: tuple[object, Plan] | None = None
        self._read: dict[str, Configuration] = {}
        # By the digest of a policy, why the API server refused its custom rules.
        self._rejected: dict[str, str] = {}
        self._bundle = ""
        self._is_serving = self._was_reached = False
        self.author = Author(__version__, live.cvk_namespace or "")
        self.failure: str | None = None
        self.crds = Crds(api, self._notifier)
        for followed in registration.objects:
            followed.notifiers.append(self._notifier)
        if source:
            source.notifiers.append(self._notifier)
        metrics.gauge("scope_mismatch", self._is_behind)
        metrics.gauge("webhook_configurations", lambda: len(self.configurations))

    def _is_behind(self) -> bool:
        return self._is_serving and not all(map(self.is_in_step, self.configurations.values()))

    def note_serving(self) -> None:
        self._is_serving = True
        self._notifier.notify()

    def note_reached(self) -> None:
        self._was_reached = True
        self._notifier.notify()

    @property
    def configurations(self) -> dict[str, Configuration]:
        """Those that exist, by kind."""
        known, self._read = self._read, {}
        for kind, followed in zip(CONFIGURATION_KINDS, self._registration.objects, strict=True):
            if raw := followed.raw:
                is_known = kind in known and known[kind].raw is raw
                self._read[kind] = known[kind] if is_known else Configuration(raw)
        return self._read

    @property
    def settings(self) -> Settings:
        found = (each.settings for each in reversed(self.configurations.values()))
        return next(filter(None, found), Settings())

    @property
    def plan(self) -> Plan:
        policy, settings = self._live.current(), self.settings
        spec, rejected = self._source and self._source.spec, self._rejected.get(policy.digest)
        crds = frozenset(self.crds.names), self.crds.watcher.was_forbidden
        key = policy, settings, spec, rejected, crds
        if self._plan is None or self._plan[0] != key:
            outage = outage_of(policy, settings.when_down, rejected)
            built, inputs = (
                Webhooks(policy, settings, outage, self.crds),
                short_digest([spec, settings]),
            )
            first, last = (
                built.of_the_policy(probe_of(inputs, is_complete=each)) for each in (False, True)
            )
            webhooks = {"mutating": built.mutating(), "validating": [*built.validating(), last]}
            self._plan = key, Plan(inputs, outage, webhooks, first)
        return self._plan[1]

    def is_in_step(self, configuration: Configuration) -> bool:
        """Whether it holds what a replica, of whatever version, made of the policy in force."""
        stamp = configuration.stamp
        # Only a replica that has the cluster's policy can tell what is out of date.
        knows_the_policy = self._source is not None and self._source.spec is not None
        is_for_it = stamp.inputs == self.plan.inputs or not knows_the_policy
        return configuration.is_intact and stamp.is_complete and is_for_it

    @property
    def has_yet_to_try_custom_rules(self) -> bool:
        """Another replica registered this policy, and may know that their CEL was rejected."""
        plan, stored = self.plan, self.configurations.get("validating")
        if self.failure or not plan.outage.custom_tests or plan.outage.all_wait_because:
            return False
        if not (stored and stored.stamp.inputs == plan.inputs and self.is_in_step(stored)):
            return False
        stamp = stored.stamp_for(plan.webhooks["validating"], self.author, plan.inputs, True)
        return not _is_done(stored, stamp, self.author)

    async def run(self) -> None:
        while True:
            await self._notifier.wait(POLL_SECONDS)
            source = self._source
            if not (source and self._is_serving) or self._registration.problem or self.crds.problem:
                continue
            try:
                # The validating one first: its answer decides which twins both have.
                for kind, configuration in reversed(self.configurations.items()):
                    await self._reconcile(source, kind, configuration)
                self.failure = None
            except ApiError as error:
                self._on_failure(error)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _on_failure(self, error: ApiError) -> None:
        if error.status in (404, 409):
            return  # Someone else was first. The watch brings the result.
        outage = self.plan.outage
        if "matchConditions" in str(error) and outage.custom_tests and not outage.all_wait_because:
            found = str(error).partition("ERROR:")[2] or "it does not compile there"
            self._rejected = {self._live.current().digest: found.strip()}
            self._notifier.notify()
            return
        if str(error) != self.failure:
            log.error("Cannot register the webhooks: %s", error)
        self.failure = str(error)

    async def _reconcile(self, source: ClusterPolicy, kind: str, stored: Configuration) -> None:
        if stored.settings is None or stored.settings.namespace not in (
            "",
            self._live.own_namespace,
        ):
            return  # It belongs to another install, or to an earlier chart.
        if source.spec is None and self.is_in_step(stored):
            return
        plan, seen = self.plan, source.seen
        webhooks = plan.webhooks[kind]
        # Until then, a closed webhook would refuse writes for lack of a route to us.
        is_complete = self._was_reached or stored.stamp.is_complete or len(stored.webhooks) > 1
        if not is_complete:
            webhooks = [plan.for_the_probe] if kind == "validating" else []
        stamp = stored.stamp_for(webhooks, self.author, plan.inputs, is_complete)
        bundle = self._bundle_for(stored)
        if _is_done(stored, stamp, self.author) and self._has_its_bundle(stored):
            return
        if not await self.crds.are_current():
            return
        latest = await self._api.find(source.source.path)
        if not (source.has_read(latest) and source.has_read(seen) and self.plan is plan):
            return
        metadata = {
            "resourceVersion": stored.raw["metadata"]["resourceVersion"],
            "annotations": {REGISTERED: msgspec.json.encode(stamp).decode()},
        }
        patch = {"metadata": metadata, "webhooks": stored.completed(webhooks, bundle)}
        path = self._registration.objects[CONFIGURATION_KINDS.index(kind)].path
        query = {"fieldManager": NAME}
        await self._api.call("PATCH", path, query, patch, "application/merge-patch+json")
        log.info("Registered %d %s webhooks.", len(webhooks), kind)

    def _bundle_for(self, stored: Configuration) -> str:
        """Unless the chart gives one, it is for the certificates' job or cert-manager to keep."""
        known = (pem for _, pem in self._registration.bundles_of(stored.raw))
        if found := next(filter(None, known), None):
            self._bundle = base64.b64encode(found).decode()
        return self.settings.ca_bundle or self._bundle

    @property
    def lacking_bundle(self) -> str:
        """Why the API server cannot call us, if that is for want of a CA."""
        bundles = (self._registration.bundles_of(e.raw) for e in self.configurations.values())
        if all(pem for each in bundles for _, pem in each):
            return ""
        if self.settings.tls_mode != "certManager":
            return "the webhooks have no caBundle"
        return (
            "cert-manager has injected no caBundle. Check that its cainjector runs, and that "
            "the issuer puts ca.crt into the Secret"
        )

    def _has_its_bundle(self, stored: Configuration) -> bool:
        given = self.settings.ca_bundle
        return not given or all(e["clientConfig"].get("caBundle") == given for e in stored.webhooks)


def _is_done(stored: Configuration, stamp: Stamp, author: Author) -> bool:
    is_anothers = stored.outranks(author) and stored.stamp.inputs == stamp.inputs
    is_as_far = stored.stamp.is_complete == stamp.is_complete
    return stored.is_intact and (stored.stamp == stamp or (is_anothers and is_as_far))
