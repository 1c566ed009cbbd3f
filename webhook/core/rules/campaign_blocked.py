"""A short forecast for a rollout, when it is created or approved."""

from collections import Counter
from collections.abc import Iterator

from webhook.core.cvk import campaigns
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Action, Violation
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, blocking
from webhook.core.model.readings import OUT_OF_TIME
from webhook.core.model.text import counted, shown, some_of
from webhook.core.rules.base import CampaignCase, Rule, Settings

# For each of CVK's gate, the targets by themselves, and the campaign: about 250 ms in all.
_STEPS = 100_000
_SHOWN = 5


def check(case: CampaignCase, _: Settings) -> Iterator[Violation]:
    # Here, so that `check` loads the forecast only for a rollout.
    from webhook.core.forecast.campaign import CampaignPlay
    from webhook.core.forecast.device import Forecaster
    from webhook.core.forecast.progress import progress_of
    from webhook.core.forecast.result import DEVICE_CHECK

    rollout, fetched = case.rollout, case.fetched
    targets = campaigns.targets_of(rollout, case.namespace, case.snapshot)
    if not targets:
        if case.snapshot.from_files:
            raise MissingStateError("none of its CiscoDevices is among the manifests")
        problem = "selects no CiscoDevice in this namespace."
        fix = "check the selector against the devices' own labels."
        yield Violation(path="spec.plan.targets", problem=problem, fix=fix, value="", is_mild=True)
        return
    forecaster = Forecaster(
        case.snapshot,
        fetched,
        rollout.drain,
        case.now,
        _STEPS,
        progress_of(rollout, targets, case.snapshot),
    )
    play = CampaignPlay(forecaster, targets, rollout, rollout.budgets)
    whole, forecasts = play.run(finds_safe_concurrency=False)
    command = f"`cvk-guard forecast --rollout {shown(case.name)} -n {shown(case.namespace)}`"
    of_all = f"of {counted(len(targets), 'target')}"

    def found(problem: str, *, is_mild: bool = True) -> Violation:
        fix = f"{command}, or the same with its file, has every cause, its owner and its fix."
        return Violation(path="spec.plan", problem=problem, fix=fix, value=problem, is_mild=is_mild)

    first = whole.first_failure
    blocked = [_summary(each.name, each.blockers) for each in forecasts if each.blockers]
    if refusals := blocking(whole.planning):
        yield found(f"is not valid. {refusals[0].message}", is_mild=False)
    elif blocked:
        problem = f"would block on {len(blocked)} {of_all}: {some_of(blocked, _SHOWN)}."
        yield found(problem, is_mild=False)
    elif (
        first
        and first.reason is not Reason.GATE
        and first.outcome in (Outcome.STALLS, Outcome.MAY_STALL)
    ):
        # The cause can name a Pod, which the rollout's author may have no right to see.
        is_certain = Outcome.STALLS in (whole.outcome, first.outcome)
        how = "would stall" if is_certain else "may stall"
        step = f"step {whole.failing_step} of {len(whole.order)}"
        problem = f"{how} at {step}, on {shown(whole.failing_device or '')}."
        yield found(problem, is_mild=not is_certain)
    if not refusals and (gated := [shown(each.name) for each in forecasts if each.is_gated]):
        yield found(f"has targets that CVK would not take up now: {some_of(gated, _SHOWN)}.")
    readings = {shown(each.name): fetched.reading_of(each) for each in targets}
    if late := [name for name, each in readings.items() if each.cause == OUT_OF_TIME]:
        yield found(f"has targets that there was no time to read: {some_of(late)}.")
    failed = [
        f"{name} ({each.cause})"
        for name, each in readings.items()
        if each.failure and each.cause != OUT_OF_TIME
    ]
    if failed:
        yield found(f"has targets that could not be read: {some_of(failed)}.")
    # A reading that failed has been reported above.
    gaps = [
        (forecast, entry.reason)
        for forecast, target in zip(forecasts, targets, strict=True)
        for entry in forecast.unchecked
        if not (entry.rule == DEVICE_CHECK and fetched.reading_of(target).failure)
    ]
    for each in whole.planning:
        if each.outcome is Outcome.UNKNOWN:
            raise MissingStateError(each.message.removesuffix("."))
    if reason := next((reason for _, reason in gaps), None):
        names = [shown(each.name) for each, its in gaps if its == reason]
        raise MissingStateError(f"for {some_of(names, _SHOWN)}, {reason}")


def _summary(name: str, blockers: list[Obstacle]) -> str:
    reasons = Counter(blocker.reason for blocker in blockers)
    reported = (f"{count} {reason}" if count > 1 else reason for reason, count in reasons.items())
    return f"{shown(name)} ({', '.join(reported)})"


RULE = Rule(
    id="campaign-blocked",
    finds="a rollout whose targets would block",
    why="CVK looks at a target's workloads only when its turn comes, after approval, and then "
    "names one blocker at a time.",
    default=Action.WARN,
    settings=Settings,
    case=CampaignCase,
    check=check,
)
