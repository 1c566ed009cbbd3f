"""A whole campaign: its planning, and then its targets in CVK's order, as Pods move on."""

import dataclasses
from dataclasses import dataclass

from webhook.core.cvk import campaigns
from webhook.core.cvk.readiness import is_in_maintenance
from webhook.core.forecast import planning
from webhook.core.forecast.budgets import Ledger, unavailable_among
from webhook.core.forecast.device import DeviceCheck, Forecast, Forecaster
from webhook.core.forecast.drain.search import RAN_OUT, Search
from webhook.core.forecast.drain.state import Domain, Failure, Plan, Target
from webhook.core.model.cvk import Budgets, Device, FleetPolicy, Rollout
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import (
    OF_THE_SEARCH,
    Blocker,
    Note,
    NoteKind,
    Outcome,
    Reason,
    worst,
)
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.model.text import named, shown

# For the campaign's own search, and for each of the others.
_STEPS, _SIDE_STEPS = 2_000_000, 300_000


class FailingStep(Record, frozen=True):
    # From 1, in the campaign's order. Both are None for its planning.
    number: int | None
    device: str | None
    message: str
    fix: str | None


class CampaignForecast(Record, frozen=True):
    outcome: Outcome
    # What stops it as a whole. Each device has these among its blockers too.
    planning: list[Blocker]
    order: list[str]
    # How many devices its budgets allow at once, and the most at which it is shown to complete.
    concurrency: int
    safe_concurrency: int | None
    first_failure: FailingStep | None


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
        forecaster, fleet = self.forecaster, self.forecaster.fetched.fleet_policy
        refusals = self._planning()
        checks = list(forecaster.in_steps(self.targets, refusals))
        if forecaster.drain is not None:
            refusals += campaigns.of_terms(forecaster.drain, fleet)
        done = self.rollout.succeeded if self.rollout else ()
        for each in checks:
            if each.device.name in done:
                each.blockers, each.notes = [], []
            elif self.rollout and self.rollout.checks_the_network:
                each.leave_unchecked(
                    "network", "plan.health.network is not modelled", opens_verdict=False
                )
        order = sorted((e for e in checks if e.device.name not in done), key=self._wave)
        ledger = self._ledger()
        outcome, safe = Outcome.COMPLETES, 0
        if not refusals:
            self._add_admission(order, ledger)
            outcome, safe = self._play(order, ledger, finds_safe_concurrency)

        forecasts = [each.forecast() for each in checks]
        outcome = Outcome.BLOCKED if refusals else worst([outcome, *(e.outcome for e in forecasts)])
        failure = (
            FailingStep(None, None, refusals[0].message, refusals[0].fix)
            if refusals
            else _first_failure(order)
        )
        names = [each.device.name for each in order]
        result = CampaignForecast(
            outcome,
            refusals,
            names,
            ledger.at_once,
            safe if finds_safe_concurrency else None,
            failure,
        )
        return result, forecasts

    def _planning(self) -> list[Blocker]:
        forecaster, fleet = self.forecaster, self.forecaster.fetched.fleet_policy
        if self.rollout is None:
            return planning.of_devices(self.targets, fleet)
        return planning.of_rollout(
            self.rollout, self.targets, forecaster.snapshot, fleet, forecaster.now
        )

    def _wave(self, check: DeviceCheck) -> int:
        canaries = self.rollout.canaries if self.rollout else ()
        return int(not any(check.device.name in each.devices for each in canaries))

    def _ledger(self) -> Ledger:
        forecaster, fleet = self.forecaster, self.forecaster.fetched.fleet_policy
        # A target that is out for a running campaign is one of its own.
        is_running = self.rollout is not None and self.rollout.frozen_targets is not None
        own = {each.key for each in self.targets if is_running and is_in_maintenance(each)}
        devices = forecaster.snapshot.records[ResourceKind.DEVICES]
        others = (each for key, each in devices.items() if key not in own)
        down = unavailable_among(others, forecaster.snapshot, self.rollout, fleet, forecaster.now)
        return Ledger(self.budgets, fleet or FleetPolicy(), down)

    def _add_admission(self, order: list[DeviceCheck], ledger: Ledger) -> None:
        """A target waits while it is unavailable itself, or others use up a budget."""
        down = [each.name for each in ledger.unavailable]
        for each in order:
            if each.device in ledger.unavailable and self.rollout:
                message = f"The campaign waits until {shown(each.device.name)} is available."
                each.notes.append(Note(NoteKind.GATE, message, Outcome.MAY_STALL, "get it ready."))
            elif not min(ledger.at_once, *ledger.at_once_around(each.device).values(), 1):
                message = "A budget allows no device to be taken out."
                if down:
                    message += f" CVK counts {named(down, 5)} as unavailable."
                each.blockers.append(
                    Blocker(Reason.BUDGET_EXHAUSTED, message, "bring those back first.")
                )

    def _play(
        self, order: list[DeviceCheck], ledger: Ledger, finds_safe: bool
    ) -> tuple[Outcome, int]:
        """Corrects each target's notes. Gives the search's outcome and the safe concurrency."""
        forecaster = self.forecaster
        if forecaster.drain is None:
            return Outcome.COMPLETES, 0 if _first_failure(order) else len(order)
        # Whether there is room in a target's turn is for the play to say.
        alone = {each: (each.blockers, each.notes) for each in order}
        for each in order:
            each.blockers = [e for e in each.blockers if e.reason is not Reason.NO_REPLACEMENT]
            each.notes = [e for e in each.notes if e.kind not in OF_THE_SEARCH]
        by_node = {each.device.node: each for each in order}
        for device_pod, note in forecaster.replacements.past_a_quota(
            [e for each in order for e in each.movable]
        ):
            by_node[device_pod.pod.node].notes.append(note)

        first = _first_failure(order)
        sound = len(order) if first is None or first.number is None else first.number - 1
        plan = self._plan([each for each in order if not each.blockers], ledger)
        outcome = Outcome.COMPLETES
        try:
            outcome, sound = self._search(plan, order, sound)
        except MissingStateError as error:
            for each in order:
                each.leave_unchecked("replacement", str(error), opens_verdict=True)
            return Outcome.UNKNOWN, 0
        for each in order[sound + 1 :]:
            each.blockers, each.notes = (
                alone[each][0],
                list(dict.fromkeys(each.notes + alone[each][1])),
            )
            message = f"It comes after {shown(order[sound].device.name)}, which may not finish."
            each.notes.append(Note(NoteKind.AFTER_A_FAILURE, message, Outcome.MAY_STALL))
        if sound == 0 and order:
            order[0].blockers = alone[order[0]][0]
        is_sound = outcome is Outcome.COMPLETES
        return outcome, self._safe_concurrency(
            plan, is_sound
        ) if finds_safe and first is None else 0

    def _plan(self, checks: list[DeviceCheck], ledger: Ledger) -> Plan:
        targets, limits = [], dict[Domain, int]()
        for each in checks:
            limits |= (around := ledger.at_once_around(each.device))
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
        failing = goals.index(found.target) if isinstance(found, Failure) else index
        note = side.note_on(found, goals[: failing + 1])
        order[failing].notes.append(note)
        if index < failing:
            order[index].notes.append(RAN_OUT)
        stalls = note.outcome is Outcome.STALLS or (
            failing + 1 < len(goals) and not side.could_finish(goals)
        )
        return Outcome.STALLS if stalls else Outcome.MAY_STALL, index

    def _earliest(
        self, search: Search, goals: list[Target], found: Failure | Note
    ) -> tuple[int, Failure | Note]:
        """By bisection: every target before the result is shown to finish."""
        proved = 0
        failing = goals.index(found.target) if isinstance(found, Failure) else len(goals) - 1
        while proved < failing:
            middle = (proved + failing + 1) // 2
            if (earlier := search.failure(goals[:middle])) is None:
                proved = middle
            elif isinstance(earlier, Failure):
                failing, found = goals.index(earlier.target), earlier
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
            safe, unsafe = (safe, tried) if search.failure(plan.targets) else (tried, unsafe)
        return min(safe, len(plan.targets))


def _first_failure(order: list[DeviceCheck]) -> FailingStep | None:
    """A step with a cause of its own comes before one that is merely not proved."""
    unproved = NoteKind.SEARCH_RAN_OUT, NoteKind.AFTER_A_FAILURE

    def is_merely_unproved(check: DeviceCheck) -> bool:
        doubts = [each.kind for each in check.notes if each.outcome is not Outcome.COMPLETES]
        return bool(doubts) and not check.blockers and set(doubts) <= set(unproved)

    for number, check in sorted(enumerate(order, 1), key=lambda each: is_merely_unproved(each[1])):
        forecast = check.forecast()
        if forecast.outcome is not Outcome.COMPLETES:
            causes: tuple[Blocker | Note, ...] = (
                *forecast.blockers,
                *(e for e in forecast.notes if e.outcome is forecast.outcome),
            )
            if causes:
                return FailingStep(number, forecast.name, causes[0].message, causes[0].fix)
            return FailingStep(number, forecast.name, f"{forecast.unchecked[-1].reason}.", None)
    return None
