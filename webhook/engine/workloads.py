"""Requests that create or change a Pod, or something that makes Pods."""

from msgspec.structs import replace

from webhook.drain.contract import blockers
from webhook.drain.coverage import BudgetCase
from webhook.drain.label import DRAIN_SAFE, INJECTED, label_is_ours
from webhook.engine import budgets
from webhook.engine.hearing import Hearing
from webhook.engine.testimony import Cases
from webhook.kube.workload import keeps_template, read_workload
from webhook.model.decision import Decision, Scope
from webhook.model.errors import FieldError
from webhook.model.findings import Action
from webhook.model.paths import format_path, value_at
from webhook.model.request import Phase
from webhook.model.snapshot import Part
from webhook.model.workload import Workload, WorkloadKind
from webhook.placement.question import Question
from webhook.policy.grading import grade
from webhook.policy.scope import scope_doubts
from webhook.rules import drain_blocker, pdb_missing
from webhook.rules.base import FenceCase, WorkloadCase

_CLAIM = f" To make the claim yourself, first remove the annotation {INJECTED}."
_REPLICAS = ("spec", "replicas")


def review(kind: WorkloadKind, hearing: Hearing) -> Decision:
    request = hearing.request
    updating = request.operation == "UPDATE"
    if updating and keeps_template(kind, request.object, request.old_object):
        scaled = value_at(request.object, _REPLICAS) != value_at(request.old_object, _REPLICAS)
        if scaled and request.phase is Phase.VALIDATE:
            return budgets.advise(hearing, read_workload(kind, request.object), "spec.replicas")
        return Decision(Scope.UNCHANGED)

    workload = read_workload(kind, request.object, stored=updating)
    old = _old_workload(kind, request.old_object) if updating else None
    scope = hearing.scope_of(workload)
    if request.phase is Phase.MUTATE:
        return _mutate(hearing, workload, old, scope)
    if not scope.is_in:
        is_unsure = scope is Scope.NOT_TARGETING
        doubts = scope_doubts(hearing.workload_case(workload)) if is_unsure else ()
        return Decision(scope, unchecked=doubts)
    decision = hearing.judge(
        scope,
        cases_of(hearing, workload),
        cases_of(hearing, old) if old and hearing.scope_of(old).is_in else None,
        label_is_ours=label_is_ours(workload, old),
    )
    if (
        decision.findings
        and not updating
        and any(each.rule == pdb_missing.RULE.id for each in decision.findings)
    ):
        return replace(decision, awaits=Part.BUDGETS)
    return decision


def cases_of(hearing: Hearing, workload: Workload) -> Cases:
    cases: Cases = {WorkloadCase: hearing.workload_case(workload)}
    if workload.names_a_node and workload.is_pod:
        cases[FenceCase] = hearing.fence_case(workload.pod.node_name, "spec.nodeName")
    if hearing.is_drain_safe(workload):
        path = "spec.template.metadata.labels"
        cases[BudgetCase] = budgets.case_of(hearing, path, workload=workload)
    if not workload.bound:
        namespace = hearing.request.namespace
        cases[Question] = Question(workload, namespace, hearing.snapshot, hearing.policy.devices)
    return cases


def _old_workload(kind: WorkloadKind, raw: object) -> Workload | None:
    try:
        return read_workload(kind, raw, stored=True)
    except FieldError:
        # It excuses nothing, but it must not stop the update that mends it.
        return None


def _mutate(hearing: Hearing, workload: Workload, old: Workload | None, scope: Scope) -> Decision:
    planned = hearing.plan_label(workload, old, scope)
    if planned is None:
        return Decision(scope)
    patch, cause = planned.patch_for(workload), planned.withdrawn_for
    if cause is None:
        return Decision(scope, patch=patch)
    notice = replace(
        cause,
        path=format_path(workload.label_steps(DRAIN_SAFE)),
        problem=f"is withdrawn by this change, because {cause.path} {cause.problem}.",
        fix=f"{cause.fix}, and the label comes back.{'' if any(blockers(workload)) else _CLAIM}",
    )
    finding = grade(drain_blocker.RULE.id, Action.WARN, notice, hearing.policy)
    return Decision(scope, (finding,), patch)
