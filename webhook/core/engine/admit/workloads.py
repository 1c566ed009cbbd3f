"""Requests that create or change a Pod, or something that makes Pods."""

from functools import partial

from msgspec.structs import replace

from webhook.core.cvk.contract import blockers, causes
from webhook.core.cvk.label import DRAIN_SAFE, INJECTED, WITHDRAWN, claims_drain_safe, label_is_ours
from webhook.core.engine.admit import pdbs, rollback
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.unjudged import is_inherited, past_limits
from webhook.core.kube import limits
from webhook.core.kube.kinds import DEPLOYMENT
from webhook.core.kube.workload import PLACEMENT_FIELDS, has_template, keeps_template, read_workload
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.decision import IN_SCOPE, Decision, Exemption, RequestType, Scope
from webhook.core.model.errors import FieldError
from webhook.core.model.findings import EVERY_RULE, Action, Finding, Lowering, Unchecked
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Toleration
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.request import Phase, Request
from webhook.core.model.workload import Workload, WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.policy.exemptions import scope_doubts
from webhook.core.policy.grading import Grading, grade
from webhook.core.rules import drain_blocker, pdb_missing
from webhook.core.rules.base import PAST_A_LIMIT, WorkloadCase
from webhook.core.snapshot.stored import read_stored

_CLAIM = f" To set the label yourself, first remove the annotation {INJECTED}."
_REPLICAS = ("spec", "replicas")
_WILDCARD = Toleration(operator="Exists")


def review(kind: WorkloadKind, context: ReviewContext) -> Decision:
    request = context.request
    updating = request.operation == "UPDATE"
    keeps = updating and keeps_template(kind, request)
    if kind is DEPLOYMENT and request.phase is Phase.VALIDATE and rollback.is_asked_for(request):
        return rollback.review(context, partial(_judge, context), keeps_template=keeps)
    if keeps:
        scaled = value_at(request.object, _REPLICAS) != value_at(request.old_object, _REPLICAS)
        if scaled and request.phase is Phase.VALIDATE:
            new = read_workload(kind, request.object)
            old_size = value_at(request.old_object, _REPLICAS)
            grows = isinstance(old_size, int) and new.replicas > old_size
            return pdbs.advise(context, new, "spec.replicas", grows=grows)
        if request.dry_run and request.phase is Phase.VALIDATE:
            return _review_stored(context, kind)
        return Decision(Exemption.UNCHANGED)

    workload = read_workload(kind, request.object, stored=updating)
    old = _old_workload(context) if updating else None
    if request.phase is Phase.MUTATE:
        return _mutate(context, workload, old, _scope_of(context, workload, request.excesses))
    decision = _judge(context, workload, old)
    if not updating and any(each.rule == pdb_missing.RULE.id for each in decision.findings):
        return replace(decision, awaits=ResourceKind.PDBS)
    return decision


def _review_stored(context: ReviewContext, kind: WorkloadKind) -> Decision:
    """A dry run that changes nothing asks what stands against the workload now."""
    # Here, since it brings the forecast along, which `check` does not need.
    from webhook.core.engine.stored.judge import Judge

    request = context.request
    stored = read_stored(kind, request.namespace, request.object, request.excesses)
    judge = Judge(context.policy, context.snapshot, context.now, holds_up_reviews=True)
    decision = judge.judge(stored, with_placement=request.asks_about_placement).decision
    findings = tuple(map(_as_advice, decision.findings))
    return replace(
        decision,
        scope=RequestType.CURRENT,
        findings=findings,
        patch=(),
        adds_label=False,
        evaluated=(),
    )


def _as_advice(finding: Finding) -> Finding:
    """Lowered last, so that the caller can tell what a create would get."""
    if finding.action is not Action.DENY:
        return finding
    return replace(
        finding, action=Action.WARN, lowered_from=Action.DENY, lowered_by=(Lowering.ADVICE.value,)
    )


def is_of_a_custom_kind(request: Request, policy: Policy) -> bool:
    is_judged = request.phase is Phase.VALIDATE and not request.subresource
    return is_judged and (request.group, request.kind) in policy.kinds.custom


def review_custom(context: ReviewContext) -> Decision:
    request, policy = context.request, context.policy
    kind = policy.kinds.find(request.group, request.kind, request.object)
    assert kind is not None
    if has_template(kind, request.object):
        return review(kind, context)
    if request.excesses:
        return past_limits(request.excesses, request.old_excesses, policy)
    return without_a_template(kind, request.object)


def without_a_template(kind: WorkloadKind, raw: object) -> Decision:
    # An Argo Rollout that borrows a Deployment's template is judged through that Deployment.
    if value_at(raw, ("spec", "workloadRef")):
        return Decision(Exemption.NOT_JUDGED)
    reason = f"there is no Pod template at {format_path(kind.template)}"
    return Decision(RequestType.UNKNOWN, unchecked=(Unchecked(EVERY_RULE, reason),))


def _judge(context: ReviewContext, workload: Workload, old: Workload | None) -> Decision:
    request = context.request
    scope = _scope_of(context, workload, request.excesses)
    if scope not in IN_SCOPE:
        if cases := context.cases_out_of_scope(workload):
            return apply_rules(context, RequestType.ADVICE, cases)
        is_unsure = scope is Exemption.NOT_TARGETING
        doubts = scope_doubts(context.workload_case(workload)) if is_unsure else ()
        return Decision(scope, unchecked=doubts)
    is_ours = label_is_ours(workload, old)
    if old and not _was_judged(context, old):
        old = None
    if excesses := context.workload_case(workload).excesses:
        return _past_limits(context, scope, (workload, old), excesses, is_ours)
    earlier = context.cases_of(old) if old else None
    had_label = old is not None and claims_drain_safe(old)
    cases = context.cases_of(workload, gains_label=is_ours and not had_label)
    decision = apply_rules(context, scope, cases, earlier, label_is_ours=is_ours)
    if had_label and workload.meta.annotations.get(INJECTED) == WITHDRAWN:
        return _without_the_withdrawal(decision, workload)
    return decision


def _without_the_withdrawal(decision: Decision, workload: Workload) -> Decision:
    """The first phase has warned of the cause for which it withdrew our label."""
    paths = [each.path for each in causes(workload, with_doubts=True)[:1]]
    said = [(drain_blocker.RULE.id, Action.WARN, path) for path in paths]
    kept = tuple(e for e in decision.findings if (e.rule, e.action, e.path) not in said)
    deferred = {each.rule for each in decision.findings} - {each.rule for each in kept}
    return replace(decision, findings=kept, deferred=(*decision.deferred, *deferred))


def _scope_of(context: ReviewContext, workload: Workload, unparsed: tuple[Excess, ...]) -> Scope:
    if unparsed and _hides_placement(unparsed):
        # Only what we did parse may prove it off-device, and the rest may ask for a device.
        workload = replace(workload, pod=replace(workload.pod, tolerations=(_WILDCARD,)))
    return context.scope_of(workload)


def _was_judged(context: ReviewContext, old: Workload) -> bool:
    """Only an object that was in scope excuses anything."""
    request = context.request
    if _hides_placement(request.old_excesses) and not is_inherited(
        request.old_excesses, request.excesses
    ):
        return False
    return _scope_of(context, old, request.old_excesses) in IN_SCOPE


def _hides_placement(unparsed: tuple[Excess, ...]) -> bool:
    return any(each.steps[-1] in PLACEMENT_FIELDS for each in unparsed)


def _past_limits(
    context: ReviewContext,
    scope: Scope,
    versions: tuple[Workload, Workload | None],
    excesses: list[Excess],
    is_ours: bool,
) -> Decision:
    """An update that adds nothing past a limit is judged by the rules that read it alone."""
    workload, old = versions
    earlier = [*context.request.old_excesses, *limits.check_workload(old)] if old else []
    refusal = past_limits(excesses, earlier, context.policy)
    if old is None or not is_inherited(excesses, earlier):
        return refusal
    decision = apply_rules(
        context,
        scope,
        {WorkloadCase: context.workload_case(workload)},
        {WorkloadCase: context.workload_case(old)},
        label_is_ours=is_ours,
    )
    skipped = context.rules.about(*context.cases_of(workload)).keys() - decision.evaluated
    unchecked = tuple(Unchecked(rule, PAST_A_LIMIT) for rule in context.rules if rule in skipped)
    return replace(
        decision,
        findings=refusal.findings + decision.findings,
        unchecked=decision.unchecked + unchecked,
    )


def _old_workload(context: ReviewContext) -> Workload | None:
    request = context.request
    kind = context.policy.kinds.find(request.group, request.kind, request.old_object)
    try:
        return read_workload(kind, request.old_object, stored=True) if kind else None
    except FieldError:
        # It excuses nothing, but it must not stop the update that fixes it.
        return None


def _mutate(
    context: ReviewContext, workload: Workload, old: Workload | None, scope: Scope
) -> Decision:
    unparsed = context.request.excesses
    if any(each.steps[-1] in ("labels", "annotations") for each in unparsed):
        # A patch would replace all of them.
        return Decision(scope)
    case = context.workload_case(workload)
    had_label = old is not None and claims_drain_safe(old)
    planned = context.plan_label(workload, old, scope, may_add=had_label or not case.excesses)
    if planned is None:
        return Decision(scope)
    patch, cause = planned.patch_for(workload), planned.withdrawn_for
    if cause is None or not case.could_land(case.reach):
        return Decision(scope, patch=patch, adds_label=planned.adds_label_to(workload))
    notice = replace(
        cause,
        path=format_path(workload.label_steps(DRAIN_SAFE)),
        problem=f"is withdrawn by this change, because {cause.path} {cause.problem}.",
        fix=f"{cause.fix}, and the label comes back.{'' if any(blockers(workload)) else _CLAIM}",
    )
    finding = grade(notice, Grading(drain_blocker.RULE.id, Action.WARN, context.policy))
    return Decision(scope, (finding,), patch)
