"""Requests that change a budget, or the size of a workload under one."""

from typing import Any

from msgspec.structs import replace

from webhook.core.cvk.pdb_coverage import BudgetCase
from webhook.core.engine.context import Hearing
from webhook.core.engine.unjudged import past_limits
from webhook.core.kube import limits
from webhook.core.kube.decode import read
from webhook.core.kube.pdbs import never_evicts, read_autoscaler, read_budget, terms_of
from webhook.core.model.decision import Decision, Scope
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.workload import Workload
from webhook.core.rules.base import PAST_A_LIMIT
from webhook.core.snapshot.state import Part

SCALED_PARTS = {"Deployment": Part.DEPLOYMENTS, "ReplicaSet": Part.REPLICA_SETS}


class _Scale(Record, frozen=True):
    # A Scale leaves out zero, where a workload leaves out one.
    replicas: int = 0


def case_of(hearing: Hearing, path: str, **arriving: Any) -> BudgetCase:
    request = hearing.request
    return BudgetCase(
        hearing.snapshot,
        request.namespace,
        path,
        hearing.is_drain_safe,
        request.dry_run,
        **arriving,
    )


def review_budget(hearing: Hearing) -> Decision:
    request = hearing.request
    if hearing.request.keeps(("spec",)):
        return Decision(Scope.UNCHANGED)
    budget = read_budget(request.object)
    former = read_budget(request.old_object) if request.operation == "UPDATE" else None
    if excesses := [*request.excesses, *limits.of_budget(budget)]:
        earlier = [*request.old_excesses, *limits.of_budget(former)] if former else []
        # With its selector unread, new terms could stop any workload's drain.
        keeps_terms = former is not None and terms_of(former) == terms_of(budget)
        return past_limits(excesses, earlier if keeps_terms else [], hearing.policy)
    decision = hearing.judge(
        Scope.BUDGET,
        {BudgetCase: case_of(hearing, "spec", budget=budget, former_budget=former)},
        {BudgetCase: case_of(hearing, "spec", budget=former)} if former else None,
    )
    if former is None and never_evicts(budget) and not decision.findings:
        # kustomize sends a budget right behind its Deployment.
        return replace(decision, awaits=Part.DEPLOYMENTS)
    return decision


def review_scale(hearing: Hearing) -> Decision:
    request = hearing.request
    kind = next((kind for kind, part in SCALED_PARTS.items() if part == request.resource), None)
    replicas = read(request.object, ("spec",), _Scale).replicas
    if kind is None or not replicas:
        return Decision(Scope.NOT_JUDGED)
    try:
        parent = hearing.snapshot.lookup(
            SCALED_PARTS[kind], (request.namespace, request.name), kind
        )
    except MissingStateError as error:
        return _unchecked(hearing, error)
    return advise(hearing, replace(parent, replicas=replicas), "spec.replicas")


def review_autoscaler(hearing: Hearing) -> Decision:
    if hearing.request.keeps(("spec",)):
        return Decision(Scope.UNCHANGED)
    autoscaler = read_autoscaler(hearing.request.object)
    kind, name = autoscaler.target
    if kind not in SCALED_PARTS:
        return Decision(Scope.NOT_JUDGED)
    try:
        hearing.snapshot.require(SCALED_PARTS[kind])
        hearing.snapshot.require_whole_object(SCALED_PARTS[kind], (hearing.request.namespace, name))
    except MissingStateError as error:
        return _unchecked(hearing, error)
    target = hearing.snapshot.records[SCALED_PARTS[kind]].get((hearing.request.namespace, name))
    if target is None:
        # The workload is judged with this autoscaler when it comes, unless it just has.
        return Decision(Scope.ADVICE, awaits=SCALED_PARTS[kind])
    return advise(hearing, target, "spec.minReplicas", autoscaler=autoscaler)


def advise(hearing: Hearing, workload: Workload, path: str, **arriving: Any) -> Decision:
    """Findings that never refuse: nothing may stand in the way of scaling."""
    if hearing.request.excesses or limits.of_workload(workload):
        return _unchecked(hearing, MissingStateError(PAST_A_LIMIT))
    case = case_of(hearing, path, workload=workload, **arriving)
    return hearing.judge(Scope.ADVICE, {BudgetCase: case})


def _unchecked(hearing: Hearing, error: MissingStateError) -> Decision:
    unchecked = tuple(Unchecked(rule_id, str(error)) for rule_id in hearing.rules.about(BudgetCase))
    return Decision(Scope.ADVICE, unchecked=unchecked)
