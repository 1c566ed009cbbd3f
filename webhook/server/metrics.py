"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from webhook.core.model.decision import Decision
from webhook.core.model.request import Phase

_PREFIX = "cvk_guard_"
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)

# Label values to the current reading.
Readings = Callable[[], dict[tuple[str, ...], float]]


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        reviews = self.counter("reviews", "Reviews answered.", "phase", "allowed")
        seconds = self.histogram("review_seconds", "Time from a whole body to its answer.", "phase")
        self._seconds = {phase: seconds.labels(phase) for phase in Phase}
        self._reviews = {
            (phase, allowed): reviews.labels(phase, str(allowed).lower())
            for phase in Phase
            for allowed in (True, False)
        }
        self._findings = self.counter("findings", "Findings.", "rule", "action")
        self._patches = self.counter("patches", "Reviews answered with a patch.")
        self._exceptions = self.counter("exception_uses", "Findings excepted.", "exception")
        self._unchecked = self.counter("unchecked", "Rules that lacked state.", "rule")
        self._errors = self.counter("errors", "Unreadable objects and crashed rules.", "rule")
        self.bad_requests = self.counter("bad_requests", "Bodies that were not judged.", "reason")

    def counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(_PREFIX + name, description, labels, registry=self.registry)

    def histogram(self, name: str, description: str, *labels: str) -> Histogram:
        return Histogram(
            _PREFIX + name, description, labels, buckets=_SECONDS, registry=self.registry
        )

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        """A gauge that is read when Prometheus asks."""
        self.gauges(name, description, (), lambda: {(): read()})

    def gauges(self, name: str, description: str, labels: tuple[str, ...], read: Readings) -> None:
        self._on_scrape(
            partial(GaugeMetricFamily, _PREFIX + name, description, labels=labels), read
        )

    def totals(self, name: str, description: str, labels: tuple[str, ...], read: Readings) -> None:
        """Counters that something else keeps."""
        family = partial(CounterMetricFamily, _PREFIX + name, description, labels=labels)
        self._on_scrape(family, read)

    def observe(self, phase: Phase, decision: Decision, seconds: float) -> None:
        self._seconds[phase].observe(seconds)
        self._reviews[phase, decision.allowed].inc()
        if decision.patch:
            self._patches.inc()
        for finding in decision.findings:
            self._findings.labels(finding.rule, finding.action).inc(finding.count)
            if finding.exception:
                self._exceptions.labels(finding.exception).inc(finding.count)
        for entry in decision.unchecked:
            self._unchecked.labels(entry.rule).inc()
        for fault in decision.faults:
            self._errors.labels(fault.rule).inc()

    def _on_scrape(
        self, new_family: Callable[[], GaugeMetricFamily | CounterMetricFamily], read: Readings
    ) -> None:
        def filled() -> Metric:
            family = new_family()
            for label_values, value in read().items():
                family.add_metric(label_values, value)
            return family

        self.registry.register(_OnScrape(filled))


@dataclass(frozen=True)
class _OnScrape(Collector):
    family: Callable[[], Metric]

    def collect(self) -> Iterator[Metric]:
        yield self.family()
