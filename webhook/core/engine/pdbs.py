"""Requests that change a budget, or the size of a workload under one."""

from typing import Any

from msgspec.structs import replace

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.unjudged import past_limits
from webhook.core.kube import limits
from webhook.core.kube.decode import read
from webhook.core.kube.pdbs import never_evicts, read_autoscaler, read_pdb, terms_of
from webhook.core.model.decision import Decision, Scope
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.workload import Workload
from webhook.core.rules.base import PAST_A_LIMIT
from webhook.core.snapshot.state import ResourceKind

SCALED_RESOURCES = {"Deployment": ResourceKind.DEPLOYMENTS, "ReplicaSet": ResourceKind.REPLICA_SETS}


class _Scale(Record, frozen=True):
    # A Scale leaves out zero, where a workload leaves out one.
    replicas: int = 0


def case_of(context: ReviewContext, path: str, **arriving: Any) -> PdbCase:
    request = context.request
    return PdbCase(
        context.snapshot,
        request.namespace,
        path,
        context.is_drain_safe,
        request.dry_run,
        **arriving,
    )


def review_pdb(context: ReviewContext) -> Decision:
    request = context.request
    if context.request.keeps(("spec",)):
        return Decision(Scope.UNCHANGED)
    pdb = read_pdb(request.object)
    former = read_pdb(request.old_object) if request.operation == "UPDATE" else None
    if excesses := [*request.excesses, *limits.of_pdb(pdb)]:
        earlier = [*request.old_excesses, *limits.of_pdb(former)] if former else []
        # With its selector unread, new terms could stop any workload's drain.
        keeps_terms = former is not None and terms_of(former) == terms_of(pdb)
        return past_limits(excesses, earlier if keeps_terms else [], context.policy)
    decision = context.judge(
        Scope.PDB,
        {PdbCase: case_of(context, "spec", pdb=pdb, former_pdb=former)},
        {PdbCase: case_of(context, "spec", pdb=former)} if former else None,
    )
    if former is None and never_evicts(pdb) and not decision.findings:
        # kustomize sends a budget right behind its Deployment.
        return replace(decision, awaits=ResourceKind.DEPLOYMENTS)
    return decision


def review_scale(context: ReviewContext) -> Decision:
    request = context.request
    kind = next(
        (kind for kind, plural in SCALED_RESOURCES.items() if plural == request.resource), None
    )
    replicas = read(request.object, ("spec",), _Scale).replicas
    if kind is None or not replicas:
        return Decision(Scope.NOT_JUDGED)
    try:
        parent = context.snapshot.lookup(
            SCALED_RESOURCES[kind], (request.namespace, request.name), kind
        )
    except MissingStateError as error:
        return _unchecked(context, error)
    return advise(context, replace(parent, replicas=replicas), "spec.replicas")


def review_autoscaler(context: ReviewContext) -> Decision:
    if context.request.keeps(("spec",)):
        return Decision(Scope.UNCHANGED)
    autoscaler = read_autoscaler(context.request.object)
    kind, name = autoscaler.target
    if kind not in SCALED_RESOURCES:
        return Decision(Scope.NOT_JUDGED)
    try:
        context.snapshot.require(SCALED_RESOURCES[kind])
        context.snapshot.require_whole_object(
            SCALED_RESOURCES[kind], (context.request.namespace, name)
        )
    except MissingStateError as error:
        return _unchecked(context, error)
    target = context.snapshot.records[SCALED_RESOURCES[kind]].get((context.request.namespace, name))
    if target is None:
        # The workload is judged with this autoscaler when it comes, unless it just has.
        return Decision(Scope.ADVICE, awaits=SCALED_RESOURCES[kind])
    return advise(context, target, "spec.minReplicas", autoscaler=autoscaler)


def advise(context: ReviewContext, workload: Workload, path: str, **arriving: Any) -> Decision:
    """Findings that never refuse: nothing may stand in the way of scaling."""
    if context.request.excesses or limits.of_workload(workload):
        return _unchecked(context, MissingStateError(PAST_A_LIMIT))
    case = case_of(context, path, workload=workload, **arriving)
    return context.judge(Scope.ADVICE, {PdbCase: case})


def _unchecked(context: ReviewContext, error: MissingStateError) -> Decision:
    unchecked = tuple(Unchecked(rule_id, str(error)) for rule_id in context.rules.about(PdbCase))
    return Decision(Scope.ADVICE, unchecked=unchecked)
