"""The verdict on an object that is past a limit."""

from collections.abc import Sequence

from webhook.model.decision import Decision, Fault, Scope
from webhook.model.findings import UNREADABLE, Action, Violation
from webhook.model.limits import Excess
from webhook.model.paths import format_path
from webhook.policy.compiled import Policy
from webhook.policy.grading import grade

SHRINK = "make the object smaller, or split it."
_MOST_NAMED = 10


def is_inherited(excesses: Sequence[Excess], earlier: Sequence[Excess]) -> bool:
    """Whether the old object was past each of these limits too, and by as much."""
    return all(any(map(each.is_within, earlier)) for each in excesses)


def past_limits(
    excesses: Sequence[Excess],
    earlier: Sequence[Excess],
    policy: Policy,
    *,
    never_refuses: bool = False,
) -> Decision:
    new_first = sorted(excesses, key=lambda each: is_inherited([each], earlier))
    findings = tuple(
        grade(
            UNREADABLE,
            Action.DENY,
            Violation(path=format_path(e.steps), problem=f"{e.problem}.", fix=SHRINK, value=None),
            policy,
            existing=is_inherited([e], earlier),
            never_refuses=never_refuses,
        )
        for e in new_first[:_MOST_NAMED]
    )
    return Decision(Scope.UNKNOWN, findings, faults=(Fault(UNREADABLE),))
