"""A whole campaign: its planning, and then its targets in CVK's order, as Pods move on."""

import dataclasses
from dataclasses import dataclass

from msgspec.structs import replace

from webhook.core.forecast import preconditions
from webhook.core.forecast.budgets import Ledger, unavailable_among
from webhook.core.forecast.device import DeviceCheck, Forecaster
from webhook.core.forecast.drain.search import RAN_OUT, Search
from webhook.core.forecast.drain.state import Domain, Plan, Target
from webhook.core.forecast.preconditions import Campaign, Precondition
from webhook.core.forecast.result import Forecast
from webhook.core.forecast.steps import Step, step_of
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import Budgets, Device, FleetPolicy, Rollout
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, blocking, worst
from webhook.core.model.text import named, shown

# For the campaign's own search, and for each of the others.
_STEPS, _SIDE_STEPS = 10_000_000, 300_000


# These come of where Pods go, which in a campaign depends on the devices before.
_DEPEND_ON_THE_ORDER = Reason.NO_REPLACEMENT, Reason.NO_ROOM, Reason.BAD_NODE, Reason.SEARCH_RAN_OUT
_MERELY_UNPROVED = {Reason.SEARCH_RAN_OUT, Reason.AFTER_A_FAILURE}


class CampaignForecast(Record, frozen=True):
    outcome: Outcome
    # What would happen to its workloads, if CVK's own checks let it run.
    workloads: Outcome
    # What those checks find. Each device that waits has these among its obstacles too.
    planning: list[Obstacle]
    preconditions: list[Precondition]
    # Every target, in CVK's order.
    steps: list[Step]
    # Those that have yet to pass the workload gate.
    order: list[str]
    # How many devices its budgets allow at once, and the most at which it is shown to complete.
    concurrency: int
    safe_concurrency: int | None
    first_failure: Obstacle | None
    # Where that is in `order`, from 1. None when it is the planning that fails.
    failing_step: int | None

    @property
    def failing_device(self) -> str | None:
        return self.order[self.failing_step - 1] if self.failing_step else None


@dataclass
class CampaignPlay:
    """With no `rollout`, the targets go by name, under `budgets`."""

    forecaster: Forecaster
    targets: list[Device]
    rollout: Rollout | None
    budgets: Budgets

    def run(
        self, *, finds_safe_concurrency: bool = True
    ) -> tuple[CampaignForecast, list[Forecast]]:
        forecaster, rollout, progress = self.forecaster, self.rollout, self.forecaster.progress
        checks = list(forecaster.in_steps(self.targets, []))
        steps = {
            check: step_of(check, rollout, progress) for check in sorted(checks, key=self._turn)
        }
        is_running = not (rollout and rollout.has_ended)
        order = [each for each in steps if each.device.node not in progress.past_the_gate]
        # One that is being upgraded has no Pod to move, and still takes away its room.
        playing = (
            [e for e in steps if e in order or e.device.node in progress.out] if is_running else []
        )
        ledger = self._ledger()
        outcome, safe = self._play(playing, ledger, finds_safe_concurrency)
        workloads = worst(
            [outcome, *(each.forecast(with_readiness=False).outcome for each in checks)]
        )

        waiting = [each for each in order if each.device.node not in progress.out]
        refusals, preconditions = self._preconditions([each.device for each in waiting])
        if not refusals:
            self._add_admission(waiting, ledger)
        for check, step in steps.items():
            check.obstacles += [
                each for each in step.causes if each.reason is Reason.TARGET_STOPPED
            ]
            # The play is over, so these no longer keep it from looking at the workloads.
            check.obstacles += check.unready
        stopped = [each for each in steps if each in order or each.obstacles]
        step_number = None if blocking(refusals) else _failing_step(stopped)
        failure = _main_cause(stopped[step_number - 1]) if step_number else None
        for check in waiting:
            check.obstacles = refusals + check.obstacles
            if rollout and rollout.checks_the_network:
                check.leave_unchecked(
                    "network", "plan.health.network is not modelled", opens_verdict=False
                )
        forecasts = [each.forecast() for each in checks]
        if refusals or (step_number and outcome is Outcome.COMPLETES):
            safe = 0
        outcomes = [each.outcome for each in forecasts] + [each.outcome for each in refusals]
        result = CampaignForecast(
            outcome=worst([outcome, *outcomes]),
            workloads=workloads,
            planning=refusals,
            preconditions=preconditions,
            steps=list(steps.values()),
            order=[each.device.name for each in stopped],
            concurrency=ledger.at_once,
            safe_concurrency=safe if finds_safe_concurrency else None,
            first_failure=failure or next(iter(refusals), None),
            failing_step=step_number,
        )
        return result, forecasts

    def _preconditions(self, waiting: list[Device]) -> tuple[list[Obstacle], list[Precondition]]:
        forecaster, fetched = self.forecaster, self.forecaster.fetched
        state = forecaster.snapshot, fetched.fleet_policy, forecaster.now
        found, rows = preconditions.check(Campaign(self.rollout, forecaster.drain, waiting, *state))
        if (
            waiting
            and fetched.fleet_policy is None
            and not (self.rollout and self.rollout.has_ended)
        ):
            message = (
                f"CVK's policy is not known, so neither are its budgets: {fetched.no_fleet_policy}."
            )
            fix = "read the cluster with the right to list that ConfigMap, or add it to the state."
            found.append(Obstacle(Reason.UNCHECKED, message, fix, Outcome.UNKNOWN))
        return found, rows

    def _turn(self, check: DeviceCheck) -> tuple[int, bool, str]:
        """What it has begun comes first, since CVK may have passed over others."""
        progress = self.forecaster.progress
        is_waiting = check.device.node not in progress.out | progress.past_the_gate
        return self._wave(check), is_waiting, check.device.name

    def _wave(self, check: DeviceCheck) -> int:
        canaries = self.rollout.canaries if self.rollout else ()
        is_a_canary = any(check.device.name in each.devices for each in canaries)
        return 0 if is_a_canary else 1

    def _ledger(self) -> Ledger:
        forecaster, fleet = self.forecaster, self.forecaster.fetched.fleet_policy
        # A target that is out for a running campaign is one of its own.
        own = {each.key for each in self.targets if each.node in forecaster.progress.out}
        if rollout := self.rollout:
            own |= {e.key for e in self.targets if e.locked_by == f"{e.namespace}/{rollout.name}"}
            own |= {e.key for e in self.targets if rollout.phase_of(e.name) == "Soaking"}
        devices = forecaster.snapshot.records[ResourceKind.DEVICES]
        others = (each for key, each in devices.items() if key not in own)
        down = unavailable_among(others, forecaster.snapshot, self.rollout, fleet, forecaster.now)
        return Ledger(self.budgets, fleet or FleetPolicy(), down)

    def _add_admission(self, order: list[DeviceCheck], ledger: Ledger) -> None:
        """A target waits while it is unavailable itself, or others use up a budget."""
        down = [each.name for each in ledger.unavailable]
        for each in order:
            if each.device in ledger.unavailable:
                message = f"The campaign waits until {shown(each.device.name)} is available."
                waits = Obstacle(Reason.GATE, message, "get it ready.", Outcome.MAY_STALL)
                each.unready = each.unready or [waits]
            elif 0 in (ledger.at_once, *ledger.at_once_around(each.device).values()):
                message = "A budget allows no device to be taken out."
                if down:
                    message += f" CVK counts {named(down, 5)} as unavailable."
                each.obstacles.append(
                    Obstacle(Reason.BUDGET_EXHAUSTED, message, "bring those back first.")
                )

    def _play(
        self, order: list[DeviceCheck], ledger: Ledger, finds_safe: bool
    ) -> tuple[Outcome, int]:
        """Corrects each target's obstacles. Gives the search's outcome and the safe concurrency."""
        forecaster = self.forecaster
        if forecaster.drain is None or not order:
            return Outcome.COMPLETES, 0 if _failing_step(order) else len(order)
        # Whether there is room in a target's turn is for the play to say.
        alone = {check: check.obstacles for check in order}
        for check in order:
            check.obstacles = [
                e
                for e in check.obstacles
                if e.reason not in _DEPEND_ON_THE_ORDER or e in check.now_in_the_way
            ]
        if forecaster.progress.out:
            # By itself, each was judged without the room of the devices that will be back.
            alone = {check: list(check.obstacles) for check in order}
        by_node = {check.device.node: check for check in order}
        movable = [device_pod for check in order for device_pod in check.movable]
        for device_pod, obstacle in forecaster.replacements.past_a_quota(movable):
            by_node[device_pod.pod.node].obstacles.append(obstacle)
        step = _failing_step(order)
        plan = self._plan([check for check in order if not blocking(check.obstacles)], ledger)
        try:
            outcome, sound = self._search(plan, order, step - 1 if step else len(order))
        except MissingStateError as error:
            for check in order:
                check.leave_unchecked("replacement", str(error), opens_verdict=True)
            return Outcome.UNKNOWN, 0
        if outcome is Outcome.MAY_STALL and not step:
            # The play can finish, so Pods that move earlier may make the room that one lacks now.
            alone = {check: list(map(_as_a_risk, each)) for check, each in alone.items()}
        # Past the first failure the play shows nothing, so what each has by itself is said again.
        for check in order[sound + 1 :]:
            message = f"It comes after {shown(order[sound].device.name)}, which may not finish."
            after = Obstacle(Reason.AFTER_A_FAILURE, message, outcome=Outcome.MAY_STALL)
            check.obstacles = [*blocking(alone[check]), *check.obstacles, *alone[check], after]
        if sound == 0 and order:
            order[0].obstacles = [*blocking(alone[order[0]]), *order[0].obstacles]
        if step or not finds_safe:
            return outcome, 0
        return outcome, self._safe_concurrency(plan, outcome is Outcome.COMPLETES)

    def _plan(self, checks: list[DeviceCheck], ledger: Ledger) -> Plan:
        targets, limits = [], dict[Domain, int]()
        for each in checks:
            around = ledger.at_once_around(each.device)
            limits |= around
            target = self.forecaster.target_of(each.device, each.movable)
            targets.append(
                dataclasses.replace(target, wave=self._wave(each), domains=tuple(around))
            )
        plan = self.forecaster.plan_for(targets)
        return dataclasses.replace(plan, at_once=max(1, ledger.at_once), at_once_in=limits)

    def _search(self, plan: Plan, order: list[DeviceCheck], sound: int) -> tuple[Outcome, int]:
        """Notes the first target that can fail, and says how many come before it."""
        forecaster, goals = self.forecaster, plan.targets[:sound]
        search = forecaster.search(plan, min(_STEPS, forecaster.steps))
        side = forecaster.search(plan, min(_SIDE_STEPS, forecaster.steps / 4))
        found = search.failure(goals) if goals else None
        if found is None:
            forecaster.require_no_doubt(plan, min(_STEPS, forecaster.steps))
            return Outcome.COMPLETES, sound
        index, found = self._earliest(side, goals, found)
        failing = index if found is RAN_OUT else _position(found, goals)
        obstacle = side.explained(found, goals[: failing + 1])
        order[failing].obstacles.append(obstacle)
        if index < failing:
            order[index].obstacles.append(RAN_OUT)
        stalls = obstacle.outcome is Outcome.STALLS or (
            failing + 1 < len(goals) and not side.could_finish(goals)
        )
        return Outcome.STALLS if stalls else Outcome.MAY_STALL, index

    def _earliest(
        self, search: Search, goals: list[Target], found: Obstacle
    ) -> tuple[int, Obstacle]:
        """By bisection: every target before the result is shown to finish."""
        proved = 0
        failing = len(goals) - 1 if found is RAN_OUT else _position(found, goals)
        while proved < failing:
            middle = (proved + failing + 1) // 2
            if (earlier := search.failure(goals[:middle])) is None:
                proved = middle
            elif earlier is not RAN_OUT:
                failing, found = _position(earlier, goals), earlier
            else:
                # A choice that fails later says more than a search that ran out.
                failing = middle - 1
        return failing, found

    def _safe_concurrency(self, plan: Plan, is_sound: bool) -> int:
        """By bisection, since what is safe for several at once is safe for fewer."""
        safe, unsafe = (plan.at_once, len(plan.targets) + 1) if is_sound else (0, plan.at_once)
        while safe + 1 < unsafe:
            # One more comes first, since a tight fleet has no room for it.
            tried = safe + 1 if safe in (0, plan.at_once) else (safe + unsafe) // 2
            search = self.forecaster.search(dataclasses.replace(plan, at_once=tried), _SIDE_STEPS)
            if search.failure(plan.targets):
                unsafe = tried
            else:
                safe = tried
        return min(safe, len(plan.targets))


def _as_a_risk(obstacle: Obstacle) -> Obstacle:
    is_certain = obstacle.outcome in (Outcome.STALLS, Outcome.BLOCKED)
    if is_certain and obstacle.reason in _DEPEND_ON_THE_ORDER:
        return replace(obstacle, outcome=Outcome.MAY_STALL)
    return obstacle


def _position(failure: Obstacle, goals: list[Target]) -> int:
    return [each.node for each in goals].index(failure.node or "")


def _failing_step(order: list[DeviceCheck]) -> int | None:
    """From 1. A step with a cause of its own comes before one that is merely not proved."""
    unproved = None
    for number, check in enumerate(order, 1):
        reasons = {each.reason for each in check.obstacles if each.outcome is not Outcome.COMPLETES}
        if reasons and reasons <= _MERELY_UNPROVED:
            unproved = unproved or number
        elif reasons or check.lacks_state:
            return number
    return unproved


def _main_cause(check: DeviceCheck) -> Obstacle:
    outcome = worst(each.outcome for each in check.obstacles)
    if check.lacks_state and outcome in (Outcome.COMPLETES, Outcome.MAY_STALL):
        reason = check.forecast().unchecked[-1].reason
        return Obstacle(Reason.UNCHECKED, f"{reason}.", None, Outcome.UNKNOWN)
    causes = [each for each in check.obstacles if each.outcome is outcome]
    # The label is set last, once it is true.
    return min(causes, key=lambda each: each.reason is Reason.NOT_DRAIN_SAFE)
