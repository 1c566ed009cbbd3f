"""A campaign in words: what it is, how far it has come, and what will happen."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from webhook.cli.output.forecast import ForecastResult
from webhook.core.forecast.campaign import CampaignForecast
from webhook.core.forecast.preconditions import CVK_VERSION
from webhook.core.forecast.steps import State, Step, with_its_owner
from webhook.core.model.cvk import AWAITING_ACTIVATION, Rollout
from webhook.core.model.obstacles import Outcome
from webhook.core.model.text import counted, listed, shown
from webhook.report import Entry

_VERBS = {
    Outcome.COMPLETES: "completes",
    Outcome.MAY_STALL: "may stall",
    Outcome.UNKNOWN: "has an unknown outcome",
    Outcome.STALLS: "stalls",
    Outcome.BLOCKED: "is blocked",
}
_OF_WORKLOADS = {
    Outcome.COMPLETES: "none stands in its way",
    Outcome.MAY_STALL: "some may hold it up",
    Outcome.UNKNOWN: "some could not be checked",
    Outcome.STALLS: "some would stall it",
    Outcome.BLOCKED: "some block it",
}


def campaign_entries(result: ForecastResult) -> Iterator[Entry]:
    campaign, rollout = result.campaign, result.fleet.rollout
    if campaign is None:
        return
    if rollout:
        yield from map(Entry, _about(campaign, rollout, result.now))
    for step in campaign.steps:
        yield from _stuck(step, result)
    if rollout and rollout.phase == "Succeeded" and not campaign.planning:
        return
    if not (rollout and rollout.has_ended):
        yield Entry(f"The campaign {_VERBS[campaign.outcome]}.{_how_many(campaign)}")
        yield Entry(f"Workloads: {_OF_WORKLOADS[campaign.workloads]}.")
    failure, steps = campaign.first_failure, [each.device for each in campaign.steps]
    if failure and (device := campaign.failing_device):
        failure, number = result.as_shown(failure), steps.index(device) + 1
        if campaign.steps[number - 1].state is not State.STUCK:
            yield Entry(
                f"Step {number} of {len(steps)}, {device}: {failure.message}", fix=failure.fix
            )
    passed = "" if campaign.planning else " all that can be checked from here pass."
    yield Entry(f"CVK's own checks, as of {CVK_VERSION}:{passed}")
    yield from (Entry(each.message, fix=each.fix) for each in campaign.planning)


def _about(campaign: CampaignForecast, rollout: Rollout, now: datetime) -> Iterator[str]:
    is_prepared = rollout.phase == AWAITING_ACTIVATION
    phase = "prepared" if is_prepared else shown(rollout.phase) or "not planned yet"
    counts = Counter(each.state for each in campaign.steps)
    so_far = ", ".join(f"{counts[e]} {e.replace('-', ' ')}" for e in State if counts[e])
    title = f"Campaign {shown(rollout.name)}, to version {shown(rollout.version)},"
    yield f"{title} is {phase}. Devices: {so_far or 'none'}."
    if is_prepared:
        yield "Its activation takes every device through the checks again. This is its forecast."
    if rollout.has_ended:
        return
    canaries = [each for each in campaign.steps if each.is_canary]
    has_others = any(not e.is_canary and e.state is State.WAITING for e in campaign.steps)
    has_canaries_left = any(each.state is not State.DONE for each in canaries)
    if rollout.pauses_after_canaries and has_others and has_canaries_left:
        names = listed([shown(each.device) for each in canaries])
        yield f"It will pause after its canaries ({names}), until spec.control.revision is raised."
    if rollout.window_opens > now.timestamp():
        opens = datetime.fromtimestamp(rollout.window_opens, UTC)
        yield f"Its window opens at {opens:%Y-%m-%d %H:%M} UTC."
    if rollout.only_prepares:
        yield "It only prepares the images. Its activation will check every device again."


def _stuck(step: Step, result: ForecastResult) -> Iterator[Entry]:
    if step.state not in (State.STUCK, State.UNDER_WAY):
        return
    rollout, left = result.fleet.rollout, ""
    if step.deadline:
        minutes = int((step.deadline - result.now).total_seconds() // 60)
        left = (
            f" CVK gives up in {counted(minutes, 'minute')}."
            if minutes >= 0
            else " Its time is up."
        )
    elif rollout and rollout.drain and step.phase == "WaitingForAdmission":
        left = f" CVK gives up {rollout.drain.timeout_seconds} s after the drain began."
    lead = f"{step.device} is {step.state.replace('-', ' ')}.{left}"
    causes = sorted(
        step.causes, key=lambda e: (e.outcome is Outcome.COMPLETES, not result.is_own(e))
    )
    for each in map(result.as_shown, causes[:1]):
        yield Entry(f"{lead} {with_its_owner(each)}", fix=each.fix)


def _how_many(campaign: CampaignForecast) -> str:
    if campaign.planning:
        return ""
    safe = campaign.safe_concurrency
    proved = f". With up to {safe} at once, every Pod would still find a place" if safe else ""
    return f" Its budgets allow {counted(campaign.concurrency, 'device')} at once{proved}."
