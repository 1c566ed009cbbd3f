"""A forecast by owner: each workload once, with its causes and the devices that it holds up."""

from collections.abc import Iterable, Iterator

from webhook.core.forecast.device import Forecast
from webhook.core.forecast.eligibility import namespace_of
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import Blocker, Note, Outcome, Reason, worst

# What cannot be drained has neither a label nor a PDB, so these are seldom the cause.
_FOLLOW_FROM_OTHERS = Reason.NOT_DRAIN_SAFE, Reason.PDB_MISSING


class Cause(Record, frozen=True):
    # A blocker's reason, or a note's kind.
    reason: str
    outcome: Outcome
    # Of the first Pod that it was found on.
    message: str
    fix: str


class BlockingWorkload(Record, frozen=True):
    # Such as `Deployment edge/web`.
    owner: str
    namespace: str
    outcome: Outcome
    causes: list[Cause]
    # As `namespace/name`.
    devices: list[str]


def in_order(causes: Iterable[Cause]) -> list[Cause]:
    return sorted(causes, key=lambda each: each.reason in _FOLLOW_FROM_OTHERS)


def causes_of(
    forecast: Forecast, *, for_owners: bool = False
) -> Iterator[tuple[str | None, Cause]]:
    """Each with its owner, if it has one. Notes that change no outcome are left out."""
    found: list[Blocker | Note] = [*forecast.blockers, *forecast.notes]
    for each in found:
        if isinstance(each, Blocker):
            yield each.owner, Cause(each.reason, Outcome.BLOCKED, each.message, each.fix)
        elif each.outcome is not Outcome.COMPLETES:
            message = (for_owners and each.message_for_owner) or each.message
            yield each.owner, Cause(each.kind, each.outcome, message, each.fix or "")


def blocking_workloads(
    forecasts: Iterable[Forecast], *, for_owners: bool = False
) -> list[BlockingWorkload]:
    """Those that hold up the most devices first."""
    causes: dict[str, dict[tuple[str, str], Cause]] = {}
    devices: dict[str, dict[str, None]] = {}
    for forecast in forecasts:
        for owner, cause in causes_of(forecast, for_owners=for_owners):
            if owner is not None:
                known, key = causes.setdefault(owner, {}), (cause.reason, cause.fix)
                if (
                    key not in known
                    or worst([cause.outcome, known[key].outcome]) != known[key].outcome
                ):
                    known[key] = cause
                devices.setdefault(owner, {})[forecast.title] = None
    found = (
        BlockingWorkload(
            owner,
            namespace_of(owner),
            worst(each.outcome for each in its.values()),
            in_order(its.values()),
            list(devices[owner]),
        )
        for owner, its in causes.items()
    )
    return sorted(found, key=lambda each: (-len(each.devices), each.owner))
