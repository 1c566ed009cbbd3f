"""The verdict on what the rules cannot judge: it is past a limit, unreadable, or we crashed."""

from collections.abc import Sequence

from webhook.core.kube.pdbs import AUTOSCALER
from webhook.core.model.cvk import ROLLOUT
from webhook.core.model.decision import Decision, Fault, RequestType
from webhook.core.model.errors import FieldError, NotRecordedError
from webhook.core.model.findings import (
    EVERY_RULE,
    INTERNAL_ERROR,
    UNREADABLE,
    Action,
    Unchecked,
    Violation,
)
from webhook.core.model.limits import Excess
from webhook.core.model.paths import format_path
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.grading import Grading, grade

SHRINK = "make the object smaller, or split it."
_MOST_NAMED = 10
_ADVICE_ONLY = (AUTOSCALER, ("autoscaling", "Scale"), ROLLOUT)


def failed(request: Request, policy: Policy, error: Exception) -> Decision:
    if isinstance(error, NotRecordedError):
        return Decision(RequestType.UNKNOWN, unchecked=(Unchecked(EVERY_RULE, str(error)),))
    if not isinstance(error, FieldError):
        return _unjudged(request, policy, crash_violation(error), Fault(INTERNAL_ERROR, error))
    fix = "correct this field."
    violation = Violation(path=error.path, problem=error.problem, fix=fix, value=None)
    return _unjudged(request, policy, violation, Fault(UNREADABLE))


def unparsed_review(request: Request, problem: str, policy: Policy) -> Decision:
    violation = Violation(path="", problem=problem, fix=SHRINK, value=None)
    return _unjudged(request, policy, violation, Fault(UNREADABLE))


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
    grading = Grading(UNREADABLE, Action.DENY, policy, never_refuses=never_refuses)
    findings = []
    for each in new_first[:_MOST_NAMED]:
        path = format_path(each.steps)
        violation = Violation(path=path, problem=f"{each.problem}.", fix=SHRINK, value=None)
        findings.append(grade(violation, grading, existing=is_inherited([each], earlier)))
    return Decision(RequestType.UNKNOWN, tuple(findings), faults=(Fault(UNREADABLE),))


def _unjudged(request: Request, policy: Policy, violation: Violation, fault: Fault) -> Decision:
    is_advice = (
        is_binding(request)
        or (request.group, request.kind) in _ADVICE_ONLY
        or request.operation == "DELETE"
    )
    finding = grade(violation, Grading(fault.rule, Action.DENY, policy, never_refuses=is_advice))
    return Decision(RequestType.UNKNOWN, (finding,), faults=(fault,))


def is_binding(request: Request) -> bool:
    """Refusing every Binding would halt all scheduling, so no fault of ours may refuse one."""
    return request.kind == "Binding" and not request.group


def crash_violation(error: Exception) -> Violation:
    # The error's own text may quote the object, so only its type is reported.
    return Violation(
        path="",
        problem=f"cvk-guard could not run this check ({type(error).__name__}).",
        fix="this is a fault in cvk-guard; give your platform team the decision id.",
        value=None,
    )
