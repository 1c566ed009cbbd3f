"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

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
    HistogramMetricFamily,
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
        # Each review counts in plain numbers. The library's locks would add a tenth to its time.
        self._reviews = {phase: _Reviews() for phase in Phase}
        self.totals("reviews", "Reviews answered.", ("phase", "allowed"), self._answered)
        self.registry.register(_OnScrape(self._durations))
        self._findings = self._tally("findings", "Findings.", "rule", "action")
        self._patches = self.counter("patches", "Reviews answered with a patch.")
        self._exceptions = self._tally("exception_uses", "Findings excepted.", "exception")
        self._unchecked = self._tally("unchecked", "Rules that lacked state.", "rule")
        self._errors = self._tally("errors", "Unreadable objects and crashed rules.", "rule")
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
        reviews = self._reviews[phase]
        reviews.buckets[bisect_left(_SECONDS, seconds)] += 1
        reviews.seconds += seconds
        reviews.refused += not decision.allowed
        if decision.patch:
            self._patches.inc()
        for finding in decision.findings:
            self._findings[finding.rule, finding.action] += 1
            if finding.exception:
                self._exceptions[finding.exception,] += 1
        for entry in decision.unchecked:
            self._unchecked[entry.rule,] += 1
        for fault in decision.faults:
            self._errors[fault.rule,] += 1

    def _tally(self, name: str, description: str, *labels: str) -> dict[tuple[str, ...], float]:
        counts: dict[tuple[str, ...], float] = defaultdict(int)
        self.totals(name, description, labels, lambda: counts)
        return counts

    def _on_scrape(
        self, new_family: Callable[[], GaugeMetricFamily | CounterMetricFamily], read: Readings
    ) -> None:
        def filled() -> Metric:
            family = new_family()
            for label_values, value in read().items():
                family.add_metric(label_values, value)
            return family

        self.registry.register(_OnScrape(filled))

    def _answered(self) -> dict[tuple[str, ...], float]:
        counts: dict[tuple[str, ...], float] = {}
        for phase, each in self._reviews.items():
            counts[phase, "true"] = sum(each.buckets) - each.refused
            counts[phase, "false"] = each.refused
        return counts

    def _durations(self) -> Metric:
        description = "Time from a whole body to its answer."
        family = HistogramMetricFamily(f"{_PREFIX}review_seconds", description, labels=["phase"])
        bounds = [*map(str, map(float, _SECONDS)), "+Inf"]
        for phase, each in self._reviews.items():
            buckets = list(zip(bounds, accumulate(each.buckets), strict=True))
            family.add_metric([phase], buckets, each.seconds)
        return family


@dataclass(slots=True)
class _Reviews:
    # How many took up to each of `_SECONDS`, and how many longer.
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_SECONDS) + 1))
    seconds: float = 0
    refused: int = 0


@dataclass(frozen=True)
class _OnScrape(Collector):
    family: Callable[[], Metric]

    def collect(self) -> Iterator[Metric]:
        yield self.family()
