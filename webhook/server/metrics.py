"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.model.decision import Decision
from webhook.model.request import Phase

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
        self._reviews = {
            (phase, allowed): reviews.labels(phase, str(allowed).lower())
            for phase in Phase
            for allowed in (True, False)
        }
        self._seconds = {phase: seconds.labels(phase) for phase in Phase}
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
        self.registry.register(_OnScrape(GaugeMetricFamily, name, description, labels, read))

    def totals(self, name: str, description: str, labels: tuple[str, ...], read: Readings) -> None:
        """Counters that something else keeps."""
        self.registry.register(_OnScrape(CounterMetricFamily, name, description, labels, read))

    def observe(self, phase: Phase, decision: Decision, seconds: float) -> None:
        self._reviews[phase, decision.allowed].inc()
        self._seconds[phase].observe(seconds)
        if decision.patch:
            self._patches.inc()
        for finding in decision.findings:
            self._findings.labels(finding.rule, finding.action).inc()
            if finding.exception:
                self._exceptions.labels(finding.exception).inc()
        for entry in decision.unchecked:
            self._unchecked.labels(entry.rule).inc()
        for fault in decision.faults:
            self._errors.labels(fault.rule).inc()


class _OnScrape(Collector):
    def __init__(
        self,
        family: type[GaugeMetricFamily | CounterMetricFamily],
        name: str,
        description: str,
        labels: tuple[str, ...],
        read: Readings,
    ) -> None:
        self._new_family = partial(family, _PREFIX + name, description, labels=labels)
        self._read = read

    def collect(self) -> Iterator[Metric]:
        family = self._new_family()
        for label_values, value in self._read().items():
            family.add_metric(label_values, value)
        yield family
