"""Obstacles by owner: each workload once, with its causes and the devices that it holds up."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from webhook.core.forecast.eligibility import namespace_of
from webhook.core.forecast.result import Forecast
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, worst

# What cannot be drained has neither a label nor a PDB, so these are seldom the cause.
_FOLLOW_FROM_OTHERS = Reason.NOT_DRAIN_SAFE, Reason.PDB_MISSING


class BlockingWorkload(Record, frozen=True):
    # Such as `Deployment edge/web`.
    owner: str
    namespace: str
    outcome: Outcome
    # One for each reason and fix.
    causes: list[Obstacle]
    devices: list[str]


def blocking_workload(by_device: dict[str, list[Obstacle]]) -> BlockingWorkload:
    """From the obstacles of one owner."""
    worst_of: dict[tuple[Reason, str | None], Obstacle] = {}
    for each in chain.from_iterable(by_device.values()):
        known = worst_of.setdefault((each.reason, each.fix), each)
        if worst([known.outcome, each.outcome]) is not known.outcome:
            worst_of[each.reason, each.fix] = each
    causes = sorted(worst_of.values(), key=lambda each: each.reason in _FOLLOW_FROM_OTHERS)
    owner, outcome = causes[0].owner or "", worst(each.outcome for each in causes)
    return BlockingWorkload(owner, namespace_of(owner), outcome, causes, list(by_device))


def blocking_workloads(forecasts: Iterable[Forecast]) -> list[BlockingWorkload]:
    """Those that hold up the most devices first."""
    by_owner: dict[str, dict[str, list[Obstacle]]] = defaultdict(lambda: defaultdict(list))
    for forecast in forecasts:
        for each in forecast.causes:
            if each.owner is not None:
                by_owner[each.owner][forecast.title].append(each)
    found = map(blocking_workload, by_owner.values())
    return sorted(found, key=lambda each: (-len(each.devices), each.owner))
