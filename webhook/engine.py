"""Request in, `Decision` out. No I/O and no clock, so a verdict is the same everywhere."""

from datetime import datetime

import jsonpatch
from msgspec.structs import replace

from webhook.drain import injection
from webhook.drain.label import DRAIN_SAFE, label_is_ours
from webhook.kube.workload import KINDS, Workload, WorkloadKind, keeps_template, read_workload
from webhook.model.decision import Decision, Fault, Scope
from webhook.model.errors import FieldError
from webhook.model.findings import Action, Violation
from webhook.model.paths import format_path
from webhook.model.request import Phase, Request
from webhook.model.snapshot import Snapshot
from webhook.policy.compiled import Policy
from webhook.policy.grading import grade
from webhook.policy.judging import Check, Hearing, crash_violation, judge
from webhook.policy.scope import exemption, placement_scope
from webhook.rules import drain_blocker
from webhook.rules.base import WorkloadCase

# Findings of the engine itself. No policy key switches them off, though `mode` caps them.
UNREADABLE = "unreadable"
INTERNAL_ERROR = "internal-error"


def review(request: Request, policy: Policy, snapshot: Snapshot, now: datetime) -> Decision:
    """Answer one phase of admission. This never raises: what cannot be judged is refused."""
    try:
        return _review(request, policy, snapshot, now)
    except FieldError as error:
        return unreadable(error.path, error.problem, "correct this field.", policy)
    except Exception as error:
        finding = grade(INTERNAL_ERROR, Action.DENY, crash_violation(error), policy)
        return Decision(Scope.UNKNOWN, (finding,), faults=(Fault(INTERNAL_ERROR, error),))


def admit(request: Request, policy: Policy, snapshot: Snapshot, now: datetime) -> Decision:
    """Both phases, as the API server chains them: mutate, then validate the patched object."""
    mutated = review(replace(request, phase=Phase.MUTATE), policy, snapshot, now)
    if mutated.faults:
        return mutated
    if mutated.patch:
        request = replace(request, object=jsonpatch.apply_patch(request.object, mutated.patch))
    validated = review(replace(request, phase=Phase.VALIDATE), policy, snapshot, now)
    return replace(validated, patch=mutated.patch, findings=mutated.findings + validated.findings)


def unreadable(path: str, problem: str, fix: str, policy: Policy) -> Decision:
    violation = Violation(path=path, problem=problem, fix=fix, value=None)
    finding = grade(UNREADABLE, Action.DENY, violation, policy)
    return Decision(Scope.UNKNOWN, (finding,), faults=(Fault(UNREADABLE),))


def _review(request: Request, policy: Policy, snapshot: Snapshot, now: datetime) -> Decision:
    kind = KINDS.get((request.group, request.kind))
    if kind is None or request.subresource or request.operation not in ("CREATE", "UPDATE"):
        return Decision(Scope.NOT_JUDGED)
    if exempt := exemption(request, policy):
        return Decision(exempt)
    updating = request.operation == "UPDATE"
    if updating and keeps_template(kind, request.object, request.old_object):
        return Decision(Scope.UNCHANGED)

    hearing = Hearing(request, policy, snapshot, now, *policy.rules_for(request, snapshot))
    workload = read_workload(kind, request.object, stored=updating)
    old = _old_workload(kind, request) if updating else None
    case = WorkloadCase(workload, policy.devices, snapshot)
    scope = placement_scope(case, policy, hearing.rules)
    if request.phase is Phase.MUTATE:
        return _mutate(workload, old, scope, policy)
    if not scope.is_in:
        return Decision(scope)
    old_case = None if old is None else replace(case, workload=old)
    if old_case and not placement_scope(old_case, policy, hearing.rules).is_in:
        old_case = None
    return judge(
        hearing,
        scope,
        _check(case),
        _check(old_case) if old_case else None,
        label_is_ours=label_is_ours(workload, old),
    )


def _check(case: WorkloadCase) -> Check:
    return lambda configured: configured.rule.on_workload(case, configured.settings)


def _old_workload(kind: WorkloadKind, request: Request) -> Workload | None:
    try:
        return read_workload(kind, request.old_object, stored=True)
    except FieldError:
        # It excuses nothing, but it must not stop the update that mends it.
        return None


def _mutate(workload: Workload, old: Workload | None, scope: Scope, policy: Policy) -> Decision:
    if not policy.injects:
        return Decision(scope)
    planned = injection.plan(workload, old, in_scope=scope.is_in)
    cause = planned.withdrawn_for
    if cause is None:
        return Decision(scope, patch=planned.patch)
    notice = replace(
        cause,
        path=format_path(workload.label_steps(DRAIN_SAFE)),
        problem=f"is withdrawn by this change, because {cause.path} {cause.problem}.",
        fix=f"{cause.fix}, and the label comes back.",
    )
    finding = grade(drain_blocker.RULE.id, Action.WARN, notice, policy)
    return Decision(scope, (finding,), planned.patch)
