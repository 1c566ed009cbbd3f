"""What runs beside the request path: certificates, the policy, and the view of the cluster."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from webhook.audit.configmaps.writer import LAST_WRITE_SECONDS
from webhook.audit.writing.log import Output
from webhook.cluster.api import Api, ApiError
from webhook.cluster.cache import Cache
from webhook.cluster.named import NamedObject, Notifier
from webhook.cluster.registration import Registration
from webhook.core.model.readings import Reading
from webhook.core.policy.requests import granted_in
from webhook.core.policy.resource import NAME
from webhook.devices.fetch import Fetcher
from webhook.server.audit_pipeline import AuditPipeline
from webhook.server.http.callers import Callers
from webhook.server.jobs.background_scan import BackgroundScan
from webhook.server.jobs.campaigns import CampaignWatch
from webhook.server.jobs.cluster_policy import ClusterPolicy
from webhook.server.jobs.event_writer import EventWriter, publish_counts
from webhook.server.jobs.events import RefusalEvents, StandingEvents
from webhook.server.jobs.exception_requests import ExceptionRequests
from webhook.server.jobs.lookout import Lookout
from webhook.server.jobs.peers import Peers
from webhook.server.jobs.policy_source import LivePolicy, follow_file
from webhook.server.jobs.policy_status import PolicyStatus
from webhook.server.jobs.probe import Probe
from webhook.server.jobs.registrar import Registrar
from webhook.server.jobs.setup_checks import CacheReport, CvkReport, FleetPolicyPoll
from webhook.server.jobs.status import Status
from webhook.server.jobs.supervisor import Job
from webhook.server.metrics import Metrics
from webhook.server.options import Options
from webhook.tls.folder import TLS_CERT, TLS_KEY
from webhook.tls.managed import ManagedCertificates
from webhook.tls.material import Terms
from webhook.tls.serving import MountedFiles, ServingCertificate

log = logging.getLogger(__name__)


class Components:
    def __init__(self, options: Options, api: Api | None, output: Output, metrics: Metrics) -> None:
        self.audit = AuditPipeline(options, api, output, metrics)
        self.certificate = ServingCertificate(self.audit.journal.now)
        self.live_policy = LivePolicy(
            options.own_namespace,
            options.device_access.cvk_namespace,
            metrics,
            self.audit.journal.set_policy,
        )
        self.registration = Registration(api, options.own_namespace) if api else None
        self.cache = Cache(api) if api else None
        on_read = _device_metrics(metrics)
        self.fetcher = Fetcher(api, options.device_access, on_read) if api else None
        self.jobs: dict[str, Job] = dict(self.audit.jobs)
        # A client certificate says more than an address can.
        self.callers = Callers(
            None if options.client_ca else self.cache, options.own_namespace, metrics
        )
        self.jobs["callers"] = self.callers.run
        self._waits: list[Callable[[], str | None]] = []
        self.cluster_policy: ClusterPolicy | None = None
        self._scanning: BackgroundScan | None = None
        self._polling: FleetPolicyPoll | None = None
        self._add_policy(options, api)
        self._add_certificates(options, api, metrics)
        if self.cache:
            self.live_policy.granted = partial(granted_in, self.cache.snapshot)
            for plural, watcher in self.cache.watchers.items():
                self.jobs[f"watch-{plural}"] = watcher.run
            self.jobs["cache-report"] = CacheReport(self.cache, self.live_policy, metrics).run
            self.jobs["cvk-report"] = CvkReport(self.cache, self.live_policy, options, metrics).run
        self.refusal_events: RefusalEvents | None = None
        if api and self.cache and self.fetcher:
            self._add_reporting(options, api, self.cache, metrics)
            seconds = options.scan_interval.total_seconds()
            self._polling = FleetPolicyPoll(self.fetcher, self.cache.snapshot, seconds, metrics)
            self.jobs["fleet-policy"] = self._polling.run
        self._status: Status | None = None
        self._registrar: Registrar | None = None
        self._probe: Probe | None = None
        self.lookout: Lookout | None = None
        if api and self.cache and self.registration:
            self._registrar = self._add_registrar(options, api, self.registration, metrics)
            self.lookout = self._add_evidence(options, api, self.cache, metrics)
            seen = self._registrar, self.registration, self.cache, self.lookout, self._probe
            self._status = Status(self.audit.journal, *seen)
            self.jobs["status"] = self._status.run

    def note_serving(self) -> None:
        self.audit.journal.serving_since = self.audit.journal.now()
        if self._registrar and self._status and self.audit.in_cluster:
            self._registrar.note_serving()
            self._status.update()
            self.audit.in_cluster.publish_soon()

    async def close(self) -> None:
        self.callers.close()
        if self.lookout and self._status:
            await self.lookout.look_at_writes(self.audit.journal.now())
            self._status.update(is_last=True)
        await self.audit.close()
        if self.lookout:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(LAST_WRITE_SECONDS):
                    await self.lookout.save()

    def waiting_for(self) -> str | None:
        """What still keeps this replica from answering."""
        return next(filter(None, (wait() for wait in self._waits)), None)

    def _add_registrar(
        self, options: Options, api: Api, registration: Registration, metrics: Metrics
    ) -> Registrar:
        live, source = self.live_policy, self.cluster_policy
        mutating, validating = registration.objects
        self._follow(mutating=mutating, validating=validating)
        registrar = Registrar(api, live, source, registration, metrics)
        # A replica with a policy of its own, such as a developer's, leaves the webhooks alone.
        if source:
            seconds = options.audit_flush.total_seconds()
            self._probe = probe = Probe(
                api, source, registrar, self.audit.journal, seconds, metrics
            )
            self.callers.ask_for_probes = probe.send_more
            status = PolicyStatus(api, live, source, registrar, probe)
            if self._polling:
                status.why_readiness_is_unknown = self._polling.problem
            if self._scanning:
                status.scan_counts = self._scanning.counts
            if store := self.audit.in_cluster:
                status.records_since = lambda: store.keeper.reaches_back_to
            probe.on_change = status.notifier.notify
            validating.notifiers.append(probe.notifier)
            for followed in (mutating, validating, source):
                followed.notifiers.append(status.notifier)
            self.jobs |= {
                "registrar": registrar.run,
                "watch-crds": registrar.crds.watcher.run,
                "probe": probe.run,
                "policy-status": status.run,
            }
        return registrar

    def _add_evidence(self, options: Options, api: Api, cache: Cache, metrics: Metrics) -> Lookout:
        journal, store, ended = self.audit.journal, self.audit.in_cluster, Notifier()
        assert store is not None
        peers = Peers(journal, store, ended.notify)
        lookout = Lookout(api, cache, self.live_policy, journal, store, peers, metrics)
        self._follow(violations=lookout.saved)
        self.jobs |= {
            "peers": peers.run,
            "lookout": lookout.run,
            "lookout-full": lookout.look_at_all,
            "lookout-saving": lookout.keep_saved,
        }
        if options.audit_db and store.keeps_records:
            from webhook.server.jobs.audit_import import import_when_asked

            self.jobs["audit-import"] = partial(
                import_when_asked, options.audit_db, store, ended, api.now
            )
        return lookout

    def _add_reporting(self, options: Options, api: Api, cache: Cache, metrics: Metrics) -> None:
        # Apart, so that a flood of refusals delays no word of a blocked device.
        topics = () if options.no_events else ("refusal", "upgrade", "campaign", "exception")
        writers = {topic: EventWriter(api) for topic in topics}
        self.jobs |= {f"{topic}-events": each.run for topic, each in writers.items()}
        publish_counts(metrics, writers)
        if writers:
            self.refusal_events = RefusalEvents(writers["refusal"])
        # A replica with a policy of its own, such as a developer's, has no say in their status.
        if self.cluster_policy:
            told = self.audit.journal, writers.get("exception")
            self.jobs["exceptions"] = ExceptionRequests(api, cache, self.live_policy, *told).run
        if options.scan_interval:
            blocks = "upgrade", "BlocksUpgrade", "NoLongerBlocksUpgrade"
            events = StandingEvents(api, writers["upgrade"], *blocks) if writers else None
            scanning = BackgroundScan(api, cache, self.live_policy, options, metrics, events)
            self._scanning = scanning
            self.jobs |= {"scan": scanning.run, "lease": scanning.election.run}
            if writers:
                stuck = StandingEvents(
                    api, writers["campaign"], "campaign", "UpgradeStuck", "UpgradeNotStuck"
                )
                seconds = options.scan_interval.total_seconds()
                self.jobs["campaigns"] = CampaignWatch(cache, scanning.election, stuck, seconds).run

    def _add_policy(self, options: Options, api: Api | None) -> None:
        live = self.live_policy
        if options.cluster_policy and api:
            self.cluster_policy = source = ClusterPolicy(api, live, creates=options.create_policy)
            self._follow(policy=source.source, fallback=source.last_good)
            self.jobs["policy"] = source.run
            self._waits.append(lambda: source.problem)
        elif options.policy:
            self.jobs["policy"] = partial(follow_file, live, options.policy)
        else:
            log.info("No policy is given, so the default policy is in force.")
            live.use_default()
        self._waits.append(lambda: None if live.policy else "there is no policy yet")

    def _add_certificates(self, options: Options, api: Api | None, metrics: Metrics) -> None:
        serving = self.certificate
        failed = metrics.counter("certificate_errors_total").inc
        metrics.gauges("certificate_expiry_seconds", self._expiry)
        if options.client_ca:
            client_ca = MountedFiles([options.client_ca], serving.require_clients_of, failed)
            self.jobs["client-ca"] = client_ca.run
        if options.cert_dir:
            files = [options.cert_dir / TLS_CERT, options.cert_dir / TLS_KEY]
            self.jobs["certificates"] = MountedFiles(files, serving.load, failed).run
        elif api and self.registration:
            namespace = options.own_namespace
            terms = Terms((f"{NAME}.{namespace}.svc",), options.ca_lifetime, options.cert_lifetime)
            managed = ManagedCertificates(api, self.registration, serving, namespace, terms, failed)
            self._follow(certificates=managed.secret)
            self.jobs["certificates"] = managed.run
            self._waits.append(lambda: managed.problem)

    def _follow(self, **objects: NamedObject) -> None:
        self.jobs |= {f"watch-{name}": each.watcher.run for name, each in objects.items()}

    def _expiry(self) -> dict[tuple[str, ...], float]:
        served = self.certificate.certificate
        return {(): served.not_valid_after_utc.timestamp()} if served else {}


def _device_metrics(metrics: Metrics) -> Callable[[Reading], None]:
    reads = metrics.counter("device_reads_total")
    seconds = metrics.histogram("device_read_seconds")

    def observe(reading: Reading) -> None:
        reads.labels(reading.cause or "ok").inc()
        seconds.observe(reading.seconds)

    return observe
