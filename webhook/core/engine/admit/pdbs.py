"""Requests that change a PDB, or the size of a workload under one."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.context import Cases, ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.unjudged import past_limits
from webhook.core.kube import limits
from webhook.core.kube.callers import COLLECTORS
from webhook.core.kube.decode import read
from webhook.core.kube.kinds import DEPLOYMENT, DRAINABLE_KINDS
from webhook.core.kube.pdbs import never_evicts, read_autoscaler, read_pdb, terms_of
from webhook.core.model.decision import IN_SCOPE, Decision, Exemption, RequestType
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.workload import Workload
from webhook.core.rules import pdb_missing, placement_mistake
from webhook.core.rules.base import PAST_A_LIMIT
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.reach import hosts_of
from webhook.core.snapshot.step_limit import StepLimit


class _Scale(Record, frozen=True):
    # A Scale leaves out zero, where a workload leaves out one.
    replicas: int = 0


def review_pdb(context: ReviewContext) -> Decision:
    request = context.request
    if context.request.keeps(("spec",)):
        return Decision(Exemption.UNCHANGED)
    pdb = read_pdb(request.object)
    former = read_pdb(request.old_object) if request.operation == "UPDATE" else None
    if excesses := [*request.excesses, *limits.check_pdb(pdb)]:
        earlier = [*request.old_excesses, *limits.check_pdb(former)] if former else []
        # With its selector unread, new terms could stop any workload's drain.
        keeps_terms = former is not None and terms_of(former) == terms_of(pdb)
        return past_limits(excesses, earlier if keeps_terms else [], context.policy)
    decision = apply_rules(
        context,
        RequestType.PDB,
        {PdbCase: context.pdb_case("spec", pdb=pdb, former_pdb=former)},
        {PdbCase: context.pdb_case("spec", pdb=former)} if former else None,
    )
    if former is None and never_evicts(pdb) and not decision.findings:
        # kustomize sends a PDB right behind its Deployment.
        return replace(decision, awaits=DEPLOYMENT.plural)
    return decision


def review_deletion(context: ReviewContext) -> Decision:
    request, lookups, devices = context.request, context.lookups, context.policy.devices
    if request.user.username in COLLECTORS:
        return Decision(Exemption.KUBERNETES_CONTROLLER)
    former = read_pdb(request.old_object)
    if request.old_excesses or limits.check_pdb(former):
        return _unchecked(context, MissingStateError(PAST_A_LIMIT))

    def stays_on_devices(workload: Workload, step_limit: StepLimit) -> bool:
        if workload.meta.deletion_timestamp or not context.is_drain_safe(workload):
            return False
        step_limit.spend(20 + workload.replicas)
        hosts = lookups.reach(
            (workload.title, devices), partial(hosts_of, workload, request.namespace, devices)
        )
        return hosts is None or hosts.devices > 0

    case = PdbCase(
        lookups, "", stays_on_devices, former_pdb=former, is_deletion=True, devices=devices
    )
    decision = apply_rules(
        context, RequestType.ADVICE, {PdbCase: case}, only=(pdb_missing.RULE.id,)
    )
    # Helm deletes a PDB right behind its Deployment.
    return replace(decision, awaits=DEPLOYMENT.plural) if decision.findings else decision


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
    grows = replicas > read(request.old_object or {}, ("spec",), _Scale).replicas
    return advise(context, replace(parent, replicas=replicas), "spec.replicas", grows=grows)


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


def advise(
    context: ReviewContext, workload: Workload, path: str, *, grows: bool = False, **arriving: Any
) -> Decision:
    """Findings that never refuse: nothing may stand in the way of scaling."""
    if context.request.excesses or limits.check_workload(workload):
        return _unchecked(context, MissingStateError(PAST_A_LIMIT))
    cases: Cases = {PdbCase: context.pdb_case(path, workload=workload, **arriving)}
    if grows and context.scope_of(workload) in IN_SCOPE:
        cases[PlacementCase] = context.placement_case(workload)
    about_size = [each for each in context.rules if each != placement_mistake.RULE.id]
    return apply_rules(context, RequestType.ADVICE, cases, only=about_size)


def _unchecked(context: ReviewContext, error: MissingStateError) -> Decision:
    unchecked = tuple(Unchecked(rule_id, str(error)) for rule_id in context.rules.about(PdbCase))
    return Decision(RequestType.ADVICE, unchecked=unchecked)
