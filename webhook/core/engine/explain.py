"""Where a workload can run, Node by Node, and why not. There is no limit on the work."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from webhook.core.engine.context import ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.stored.judge import Judge
from webhook.core.kube import limits
from webhook.core.kube.workload import PORTABLE_VOLUMES, volume_source
from webhook.core.model.decision import RequestType
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Finding, Unchecked
from webhook.core.model.objects import ZONE_LABEL, Record
from webhook.core.model.request import Request
from webhook.core.model.text import quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.rules import unschedulable
from webhook.core.scheduling import preemption, preferences, scheduler
from webhook.core.scheduling.mistakes import unsteered_tolerations
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.relaxations import relaxations
from webhook.core.scheduling.replicas import PlacedReplicas
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.stored import Stored

# Placing replicas one by one takes time that grows with their square.
MOST_REPLICAS = 1000
_VOLUMES_THAT_FIT_ANY_NODE = PORTABLE_VOLUMES | {"emptyDir", "hostPath", "image"}


class NodeVerdict(Record, frozen=True):
    name: str
    feasible: bool
    reasons: list[str]
    # How many Pods of lower priority would have to go, where that would make room.
    preempts: int | None


class Replicas(Record, frozen=True):
    wanted: int
    tried: int
    fit: int
    # By zone. Nodes with no zone are under the empty string.
    zones: dict[str, int]
    # Why the first that does not fit does not. None when all do.
    why_not: str | None


class Relaxation(Record, frozen=True):
    change: str
    nodes: int


class Explanation(Record, frozen=True):
    kind: str
    namespace: str
    name: str
    schedulable: bool
    # Whether it, or one of its replicas, would wait for a Node.
    stays_pending: bool
    summary: str
    nodes: list[NodeVerdict]
    replicas: Replicas | None
    favoured: list[str]
    relaxations: list[Relaxation]
    hints: list[str]
    not_modelled: list[str]
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]


def explain(
    workload: Workload,
    namespace: str,
    policy: Policy,
    snapshot: Snapshot,
    now: datetime,
    stored: Stored | None = None,
) -> Explanation:
    """Raises MissingStateError without the Nodes, the Pods, or a class that the Pod names."""
    if excesses := limits.check_workload(workload):
        raise MissingStateError(str(excesses[0]))
    case = PlacementCase(workload, namespace, snapshot, policy.devices, math.inf)
    pod, view = case.pod, case.view
    excluded, feasible = case.exclusions, case.feasible
    freed = () if feasible else preemption.freed_nodes(pod, view, excluded)
    victims = {node.name: preemption.victims(pod, view, node) for node in freed}
    nodes = []
    for name, node in sorted(view.table.nodes.items()):
        bit = view.table.bit(name)
        reasons = dict.fromkeys(each.reason(node) for each in excluded if each.nodes & bit)
        nodes.append(NodeVerdict(name, not reasons, list(reasons), victims.get(name)))

    if stored is not None:
        decision = Judge(policy, snapshot, now).judge(stored, with_placement=True).decision
    else:
        request = Request(kind=workload.kind.name, namespace=namespace, name=workload.name)
        context = ReviewContext(request, policy, snapshot, now)
        decision = apply_rules(context, RequestType.MAY_LAND, {PlacementCase: case})
    schedulable, rule = bool(feasible or victims), unschedulable.RULE.id
    stays_pending = any(each.rule == rule for each in decision.findings)
    is_checked = rule in decision.evaluated and all(e.rule != rule for e in decision.unchecked)
    if not (stored and is_checked):
        # The rule speaks for what is stored, since its owner gets only that.
        stays_pending = stays_pending or not schedulable
    return Explanation(
        kind=workload.kind.name,
        namespace=namespace,
        name=workload.name,
        schedulable=schedulable,
        stays_pending=stays_pending,
        summary=scheduler.summary(view, excluded),
        nodes=nodes,
        replicas=_replicas(case) if workload.kind.has_scale else None,
        favoured=preferences.favoured(pod, view, feasible),
        relaxations=[] if feasible else [Relaxation(*each) for each in relaxations(pod, view)],
        hints=list(unsteered_tolerations(case)),
        not_modelled=list(_not_modelled(workload, snapshot)),
        findings=decision.findings,
        unchecked=decision.unchecked,
    )


def _replicas(case: PlacementCase) -> Replicas:
    wanted = case.workload.replicas
    tried = min(wanted, MOST_REPLICAS)
    replicas = PlacedReplicas(case.pod, case.view, tried)
    placed = replicas.nodes
    zones: Counter[str] = Counter()
    for name, pods in placed.items():
        zones[case.snapshot.nodes[name].labels.get(ZONE_LABEL, "")] += pods
    why_not = replicas.why_no_more(case.pod) if placed.total() < tried else None
    return Replicas(wanted, tried, placed.total(), dict(sorted(zones.items())), why_not)


def _not_modelled(workload: Workload, snapshot: Snapshot) -> Iterator[str]:
    pod = workload.pod
    if workload.claims_volumes:
        yield "volumeClaimTemplates"
    if not pod.uses_default_scheduler:
        yield f"the scheduler {quoted(pod.scheduler_name)}"
    for source in dict.fromkeys(map(volume_source, pod.volumes)):
        if source not in _VOLUMES_THAT_FIT_ANY_NODE:
            yield f"volumes of type {shown(source)}"
    if pod.resource_claims:
        yield "resourceClaims (DRA)"
    if pod.scheduling_gates:
        yield "schedulingGates, which hold the Pod until they are removed"
    if pod.scheduling_group is not None:
        yield "schedulingGroup"
    if pod.workload_ref is not None:
        yield "workloadRef"
    if pod.needed_feature:
        yield f"which Nodes declare the feature for {pod.needed_feature}"
    elif any(node.declares_features for node in snapshot.nodes.values()):
        yield "node-declared features"
