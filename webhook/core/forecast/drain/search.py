"""Trying every choice that the scheduler could make, until one fails or none is left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from webhook.core.forecast.drain.headroom import has_headroom
from webhook.core.forecast.drain.state import DrainState, Plan, Steps, Target
from webhook.core.forecast.eligibility import namespace_of
from webhook.core.model.obstacles import Obstacle, Outcome, Reason
from webhook.core.model.text import listed, shown
from webhook.core.scheduling.view import View
from webhook.core.snapshot.step_limit import OutOfStepsError

_MOVES_SHOWN = 4
RAN_OUT = Obstacle(
    Reason.SEARCH_RAN_OUT,
    "The search ran out before it had tried every choice of the scheduler's, and none had failed.",
    "add room, so that fewer choices matter.",
    Outcome.MAY_STALL,
)


@dataclass(frozen=True)
class Search:
    plan: Plan
    # Each has a step limit of its own.
    new_view: Callable[[], View]

    def failure(self, goals: list[Target]) -> Obstacle | None:
        """One way for a goal to fail, RAN_OUT, or None if there is none."""
        nodes = {each.node for each in goals}
        try:
            found = self._walk(goals, worst_first=True)
            return next((each for each in found if each and each.node in nodes), None)
        except OutOfStepsError:
            return RAN_OUT

    def could_finish(self, goals: list[Target]) -> bool:
        """False only when every way is shown to fail."""
        try:
            ends = self._walk(goals, worst_first=False)
            return any(each is None or each.outcome is Outcome.MAY_STALL for each in ends)
        except OutOfStepsError:
            return True

    def explained(self, found: Obstacle, goals: list[Target]) -> Obstacle:
        """A failure with the choices that lead to it, and with whether another choice avoids it."""
        if found is RAN_OUT:
            return found
        is_certain = not self.could_finish(goals)
        message = _message(found, is_certain, hides_others=False)
        for_owner = _message(found, is_certain, hides_others=True)
        return replace(
            found,
            message=message,
            outcome=Outcome.STALLS if is_certain else Outcome.MAY_STALL,
            message_for_owner=for_owner if for_owner != message else None,
        )

    def _walk(self, goals: list[Target], *, worst_first: bool) -> Iterator[Obstacle | None]:
        """Each failure, and None for each way to the end."""
        state = DrainState(self.plan, self.new_view(), goals)
        seen: set[object] = set()
        stack: list[Steps] = [iter([None])]
        while stack:
            for step in stack[-1]:
                if step is not None:
                    yield step
                elif (key := state.key) not in seen:
                    seen.add(key)
                    state.view.spend(20 + len(goals) // 2)
                    if all(map(state.is_drained, goals)) or (
                        _is_worth_a_proof(state) and has_headroom(state)
                    ):
                        yield None
                    else:
                        stack.append(state.steps(worst_first=worst_first))
                        break
            else:
                stack.pop()


def _message(found: Obstacle, is_certain: bool, *, hides_others: bool) -> str:
    if not found.moves:
        return found.message[0].upper() + found.message[1:]
    moves = []
    if len(found.moves) > _MOVES_SHOWN:
        moves.append(f"{len(found.moves) - _MOVES_SHOWN} other Pods to other Nodes")
    for namespace, name, node in found.moves[-_MOVES_SHOWN:]:
        is_hidden = hides_others and namespace not in ("", namespace_of(found.owner or ""))
        pod = "another namespace's Pod" if is_hidden else shown(f"{namespace}/{name}".lstrip("/"))
        moves.append(f"{pod} to {shown(node)}")
    also = " Every other choice fails too." if is_certain else ""
    return f"If the scheduler sends {listed(moves)}, {found.message}{also}"


def _is_worth_a_proof(state: DrainState) -> bool:
    """Between two devices, and on the last one."""
    return not state.active or (len(state.active) == 1 and not state.waiting)
