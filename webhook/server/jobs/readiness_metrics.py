"""The standing forecast as metrics. Zones and namespaces past a limit count as `(other)`."""

from collections import Counter

from webhook.core.cvk.drain.notes import Outcome
from webhook.core.cvk.standing import Standing

MOST_ZONES, MOST_NAMESPACES = 50, 100
_OTHER = "(other)"

Series = dict[tuple[str, ...], float]


def devices_by_outcome(standing: Standing) -> Series:
    """Every outcome of each zone, so that one that falls to none reads 0."""
    by_zone = _bounded(
        {(zone, outcome): n for (outcome, zone), n in standing.devices.items()}, MOST_ZONES
    )
    return {
        (each.value, zone): by_zone[zone, each] for zone, _ in list(by_zone) for each in Outcome
    }


def workloads_by_reason(standing: Standing) -> Series:
    """Each under its first cause."""
    counts = Counter((each.namespace, str(each.causes[0].reason)) for each in standing.blocking)
    return {(name, reason): n for (name, reason), n in _bounded(counts, MOST_NAMESPACES).items()}


def _bounded(counts: dict[tuple[str, str], int], most: int) -> Counter[tuple[str, str]]:
    totals: Counter[str] = Counter()
    for (first, _), count in sorted(counts.items()):
        totals[first] += count
    kept = dict(totals.most_common(most))
    bounded: Counter[tuple[str, str]] = Counter()
    for (first, second), count in counts.items():
        bounded[first if first in kept else _OTHER, second] += count
    return bounded
