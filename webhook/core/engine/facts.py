"""From a snapshot to the facts that one request depends on, and back again for a replay."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from webhook.core.cvk.label import LABELLED_KINDS
from webhook.core.cvk.pdb_coverage import covers, stored_budgets
from webhook.core.engine.pdbs import SCALED_PARTS
from webhook.core.kube.pdbs import AUTOSCALER, BUDGET, read_autoscaler, read_budget
from webhook.core.kube.selectors import cost_of
from webhook.core.kube.workload import read_workload
from webhook.core.model.cluster import Budget, Pod, PodShape
from webhook.core.model.cvk import ACTION, UPGRADE, Connection
from webhook.core.model.decision import Decision
from webhook.core.model.errors import FieldError, MissingStateError
from webhook.core.model.facts import DeviceFact, Facts, PodFact, WorkloadFact
from webhook.core.model.objects import PodSpec
from webhook.core.model.readings import Fetched
from webhook.core.model.request import Phase, Request
from webhook.core.model.workload import KINDS, Workload
from webhook.core.scheduling.targeting import named_hosts
from webhook.core.scheduling.view import Allowance
from webhook.core.snapshot.state import Part, Snapshot
from webhook.core.util.paths import value_at

MOST_WORKLOADS = 100
_TOO_MANY = f"more than {MOST_WORKLOADS} workloads share a budget, so none is in the record"


def facts_of(request: Request, decision: Decision, snapshot: Snapshot, fetched: Fetched) -> Facts:
    """Whatever the policy, so that the request can be tried under another one too."""
    missing: dict[str, tuple[str, ...]] = {}
    for part, why in snapshot.missing.items():
        missing[why] = (*missing.get(why, ()), part)
    arriving, budgets = _arriving(request, snapshot)
    members: list[Workload] = []
    if request.phase is Phase.VALIDATE:
        try:
            budgets, members = _around(request.namespace, arriving, budgets, snapshot)
        except MissingStateError:
            missing[_TOO_MANY], budgets = (Part.BUDGETS, Part.DEPLOYMENTS), []
    workloads = arriving + members
    devices = [
        DeviceFact(replace(device, connection=Connection()), reading)
        for key, reading in fetched.readings.items()
        if (device := snapshot.records[Part.DEVICES].get(key))
    ]
    pods: list[PodFact] = []
    if (request.group, request.kind) in (UPGRADE, ACTION):
        devices, pods = _on_device(request, snapshot, fetched)
    hosts = {name for each in workloads for name in named_hosts(each.pod)}
    hosts.add(str(value_at(request.object, ("target", "name"))))
    classes = snapshot.records[Part.RUNTIME_CLASSES]
    names = {each.pod.runtime_class_name for each in workloads}
    return Facts(
        missing=missing,
        namespace_labels=snapshot.labels_of(request.namespace),
        nodes=tuple(snapshot.nodes[name] for name in sorted(hosts) if name in snapshot.nodes),
        runtime_classes={name: classes["", name] for name in names if ("", name) in classes},
        budgets=tuple(budgets),
        workloads=tuple(map(_workload_fact, members)),
        autoscalers=tuple(
            {
                autoscaler: None
                for each in workloads
                for autoscaler in snapshot.autoscalers[request.namespace, each.kind.name, each.name]
            }
        ),
        pods=tuple(pods),
        devices=tuple(devices),
        reduced=tuple(
            each for part in Part for each in islice(snapshot.gaps[part, request.namespace], 1)
        ),
        answers=decision.answers,
    )


def _arriving(request: Request, snapshot: Snapshot) -> tuple[list[Workload], list[Budget]]:
    """The workloads and the budgets that the request is about, old and new."""
    key, objects = (request.group, request.kind), filter(None, (request.object, request.old_object))
    target = None
    with suppress(FieldError):
        if key in KINDS:
            return [read_workload(KINDS[key], each) for each in objects], []
        if key == BUDGET:
            return [], list(map(read_budget, objects))
        if key == AUTOSCALER:
            kind, name = read_autoscaler(request.object).target
            target = SCALED_PARTS.get(kind), name
    if request.subresource == "scale":
        target = (
            next((p for p in SCALED_PARTS.values() if p == request.resource), None),
            request.name,
        )
    if target is None or target[0] is None:
        return [], []
    stored = snapshot.records[target[0]].get((request.namespace, target[1]))
    return [stored] if stored else [], []


def _around(
    namespace: str, arriving: list[Workload], given: list[Budget], snapshot: Snapshot
) -> tuple[list[Budget], list[Workload]]:
    """The stored budgets over the workloads concerned, and all that those budgets count."""

    allowance = Allowance(10_000)

    def budgets_over(workloads: list[Workload]) -> Iterator[Budget]:
        for workload in workloads:
            if workload.kind.name in LABELLED_KINDS:
                yield from stored_budgets(snapshot, namespace, workload.labels, allowance)

    def under(budgets: list[Budget]) -> Iterator[Workload]:
        for budget in budgets:
            if budget.selector is not None:
                candidates = snapshot.pod_makers.candidates(namespace, budget.selector)
                allowance.spend((2 + cost_of(budget.selector)) * len(candidates))
                yield from (each for each in candidates if covers(budget, each))

    selected = list(under(given))
    budgets = list({each.name: each for each in budgets_over(arriving + selected)}.values())
    stored = [each for each in arriving if not each.raw]
    members = {each.title: each for each in (*stored, *selected, *under(budgets))}
    if len(members) > MOST_WORKLOADS:
        raise MissingStateError(_TOO_MANY)
    return budgets, list(members.values())


def _on_device(
    request: Request, snapshot: Snapshot, fetched: Fetched
) -> tuple[list[DeviceFact], list[PodFact]]:
    name = str(value_at(request.object, ("spec", "deviceRef", "name")))
    device = snapshot.records[Part.DEVICES].get((request.namespace, name))
    if device is None:
        return [], []
    pods = [
        PodFact(pod.namespace, pod.name, pod.node, pod.phase, pod.uid, pod.is_terminating)
        for pod in snapshot.pods_on([device.node])[device.node]
    ]
    return [DeviceFact(replace(device, connection=Connection()), fetched.reading_of(device))], pods


def _workload_fact(each: Workload) -> WorkloadFact:
    kind = each.kind
    return WorkloadFact(
        kind.group, kind.name, each.meta, each.labels, each.pod, each.replicas, each.selector
    )


def state_from(facts: Facts, namespace: str) -> tuple[Snapshot, Fetched]:
    snapshot = Snapshot(None)
    known = set(Part)
    snapshot.missing = {
        Part(part): why for why, parts in facts.missing.items() for part in parts if part in known
    }
    snapshot.put(Part.NAMESPACES, ("", namespace), facts.namespace_labels)
    for node in facts.nodes:
        snapshot.put(Part.NODES, ("", node.name), node)
    for name, runtime_class in facts.runtime_classes.items():
        snapshot.put(Part.RUNTIME_CLASSES, ("", name), runtime_class)
    for part, named in ((Part.BUDGETS, facts.budgets), (Part.AUTOSCALERS, facts.autoscalers)):
        for each in named:
            snapshot.put(part, (namespace, each.name), each)
    for fact in facts.workloads:
        kind = KINDS[fact.group, fact.kind]
        is_bound = not kind.template and bool(fact.pod.node_name)
        workload = Workload(
            kind, fact.metadata, fact.labels, fact.pod, is_bound, fact.selector, fact.replicas, {}
        )
        snapshot.put(Part(kind.resource), (namespace, workload.name), workload)
    shape = PodShape({}, PodSpec(), None)
    for pod in facts.pods:
        record = Pod(
            pod.namespace, pod.name, pod.node, pod.phase, pod.is_terminating, shape, pod.uid
        )
        snapshot.records[Part.PODS][pod.namespace, pod.name] = record
    for entry in facts.devices:
        snapshot.put(Part.DEVICES, entry.device.key, entry.device)
    for reduced in facts.reduced:
        part, key = Part(reduced.resource), (reduced.namespace, reduced.name)
        snapshot.put(part, key, snapshot.records[part].get(key), reduced)
    return snapshot, Fetched({entry.device.key: entry.reading for entry in facts.devices})
