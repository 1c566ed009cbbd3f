"""Requests that change a PDB, or the size of a workload under one."""

from typing import Any

from msgspec.structs import replace

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.unjudged import past_limits
from webhook.core.kube import limits
from webhook.core.kube.decode import read
from webhook.core.kube.kinds import DEPLOYMENT, DRAINABLE_KINDS
from webhook.core.kube.pdbs import never_evicts, read_autoscaler, read_pdb, terms_of
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.workload import Workload
from webhook.core.rules.base import PAST_A_LIMIT


class _Scale(Record, frozen=True):
    # A Scale leaves out zero, where a workload leaves out one.
    replicas: int = 0


def case_of(context: ReviewContext, path: str, **arriving: Any) -> PdbCase:
    dry_run = context.request.dry_run
    return PdbCase(context.lookups, path, context.is_drained, dry_run, **arriving)


def review_pdb(context: ReviewContext) -> Decision:
    request = context.request
    if context.request.keeps(("spec",)):
        return Decision(Exemption.UNCHANGED)
    pdb = read_pdb(request.object)
    former = read_pdb(request.old_object) if request.operation == "UPDATE" else None
    if excesses := [*request.excesses, *limits.of_pdb(pdb)]:
        earlier = [*request.old_excesses, *limits.of_pdb(former)] if former else []
        # With its selector unread, new terms could stop any workload's drain.
        keeps_terms = former is not None and terms_of(former) == terms_of(pdb)
        return past_limits(excesses, earlier if keeps_terms else [], context.policy)
    decision = context.judge(
        RequestType.PDB,
        {PdbCase: case_of(context, "spec", pdb=pdb, former_pdb=former)},
        {PdbCase: case_of(context, "spec", pdb=former)} if former else None,
    )
    if former is None and never_evicts(pdb) and not decision.findings:
        # kustomize sends a PDB right behind its Deployment.
        return replace(decision, awaits=DEPLOYMENT.plural)
    return decision


def review_scale(context: ReviewContext) -> Decision:
    request = context.request
    kind = next((e for e in DRAINABLE_KINDS.values() if e.plural == request.resource), None)
    replicas = read(request.object, ("spec",), _Scale).replicas
    if kind is None or not replicas:
        return Decision(Exemption.NOT_JUDGED)
    try:
        parent = context.lookups.get(kind.plural, request.name, kind.name)
    except MissingStateError as error:
        return _unchecked(context, error)
    return advise(context, replace(parent, replicas=replicas), "spec.replicas")


def review_autoscaler(context: ReviewContext) -> Decision:
    if context.request.keeps(("spec",)):
        return Decision(Exemption.UNCHANGED)
    autoscaler = read_autoscaler(context.request.object)
    kind = DRAINABLE_KINDS.get(autoscaler.target[0])
    if kind is None:
        return Decision(Exemption.NOT_JUDGED)
    try:
        target = context.lookups.find(kind.plural, autoscaler.target[1])
    except MissingStateError as error:
        return _unchecked(context, error)
    if target is None:
        # The workload is judged with this autoscaler when it comes, unless it just has.
        return Decision(RequestType.ADVICE, awaits=kind.plural)
    return advise(context, target, "spec.minReplicas", autoscaler=autoscaler)


def advise(context: ReviewContext, workload: Workload, path: str, **arriving: Any) -> Decision:
    """Findings that never refuse: nothing may stand in the way of scaling."""
    if context.request.excesses or limits.of_workload(workload):
        return _unchecked(context, MissingStateError(PAST_A_LIMIT))
    case = case_of(context, path, workload=workload, **arriving)
    return context.judge(RequestType.ADVICE, {PdbCase: case})


def _unchecked(context: ReviewContext, error: MissingStateError) -> Decision:
    unchecked = tuple(Unchecked(rule_id, str(error)) for rule_id in context.rules.about(PdbCase))
    return Decision(RequestType.ADVICE, unchecked=unchecked)
