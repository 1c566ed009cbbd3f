"""From a snapshot to the facts that one request depends on, and back again for a replay."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from webhook.core.cvk.label import LABELLED_KINDS
from webhook.core.cvk.pdb_coverage import covers, stored_pdbs
from webhook.core.engine.pdbs import SCALED_RESOURCES
from webhook.core.kube.pdbs import AUTOSCALER, PDB, read_autoscaler, read_pdb
from webhook.core.kube.selectors import cost_of
from webhook.core.kube.workload import read_workload
from webhook.core.model.cluster import Pdb, Pod, PodShape
from webhook.core.model.cvk import ACTION, UPGRADE, Connection
from webhook.core.model.decision import Decision
from webhook.core.model.errors import FieldError, MissingStateError
from webhook.core.model.facts import DeviceFact, Facts, PodFact, WorkloadFact
from webhook.core.model.objects import PodSpec
from webhook.core.model.readings import Fetched
from webhook.core.model.request import Phase, Request
from webhook.core.model.workload import KINDS, Workload
from webhook.core.scheduling.targeting import named_hosts
from webhook.core.scheduling.view import StepLimit
from webhook.core.snapshot.state import ResourceKind, Snapshot
from webhook.core.util.paths import value_at

MOST_WORKLOADS = 100
_TOO_MANY = f"more than {MOST_WORKLOADS} workloads share a budget, so none is in the record"


def facts_of(request: Request, decision: Decision, snapshot: Snapshot, fetched: Fetched) -> Facts:
    """Whatever the policy, so that the request can be tried under another one too."""
    missing: dict[str, tuple[str, ...]] = {}
    for plural, why in snapshot.missing.items():
        missing[why] = (*missing.get(why, ()), plural)
    arriving, pdbs = _arriving(request, snapshot)
    members: list[Workload] = []
    if request.phase is Phase.VALIDATE:
        try:
            pdbs, members = _around(request.namespace, arriving, pdbs, snapshot)
        except MissingStateError:
            missing[_TOO_MANY], pdbs = (ResourceKind.PDBS, ResourceKind.DEPLOYMENTS), []
    workloads = arriving + members
    devices = [
        DeviceFact(replace(device, connection=Connection()), reading)
        for key, reading in fetched.readings.items()
        if (device := snapshot.records[ResourceKind.DEVICES].get(key))
    ]
    pods: list[PodFact] = []
    if (request.group, request.kind) in (UPGRADE, ACTION):
        devices, pods = _on_device(request, snapshot, fetched)
    hosts = {name for each in workloads for name in named_hosts(each.pod)}
    hosts.add(str(value_at(request.object, ("target", "name"))))
    classes = snapshot.records[ResourceKind.RUNTIME_CLASSES]
    names = {each.pod.runtime_class_name for each in workloads}
    return Facts(
        missing=missing,
        namespace_labels=snapshot.labels_of(request.namespace),
        nodes=tuple(snapshot.nodes[name] for name in sorted(hosts) if name in snapshot.nodes),
        runtime_classes={name: classes["", name] for name in names if ("", name) in classes},
        pdbs=tuple(pdbs),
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
            each
            for plural in ResourceKind
            for each in islice(snapshot.gaps[plural, request.namespace], 1)
        ),
        answers=decision.answers,
    )


def _arriving(request: Request, snapshot: Snapshot) -> tuple[list[Workload], list[Pdb]]:
    """The workloads and the budgets that the request is about, old and new."""
    key, objects = (request.group, request.kind), filter(None, (request.object, request.old_object))
    target = None
    with suppress(FieldError):
        if key in KINDS:
            return [read_workload(KINDS[key], each) for each in objects], []
        if key == PDB:
            return [], list(map(read_pdb, objects))
        if key == AUTOSCALER:
            kind, name = read_autoscaler(request.object).target
            target = SCALED_RESOURCES.get(kind), name
    if request.subresource == "scale":
        target = (
            next((p for p in SCALED_RESOURCES.values() if p == request.resource), None),
            request.name,
        )
    if target is None or target[0] is None:
        return [], []
    stored = snapshot.records[target[0]].get((request.namespace, target[1]))
    return [stored] if stored else [], []


def _around(
    namespace: str, arriving: list[Workload], given: list[Pdb], snapshot: Snapshot
) -> tuple[list[Pdb], list[Workload]]:
    """The stored budgets over the workloads concerned, and all that those budgets count."""

    step_limit = StepLimit(10_000)

    def pdbs_over(workloads: list[Workload]) -> Iterator[Pdb]:
        for workload in workloads:
            if workload.kind.name in LABELLED_KINDS:
                yield from stored_pdbs(snapshot, namespace, workload.labels, step_limit)

    def under(pdbs: list[Pdb]) -> Iterator[Workload]:
        for pdb in pdbs:
            if pdb.selector is not None:
                candidates = snapshot.pod_makers.candidates(namespace, pdb.selector)
                step_limit.spend((2 + cost_of(pdb.selector)) * len(candidates))
                yield from (each for each in candidates if covers(pdb, each))

    selected = list(under(given))
    pdbs = list({each.name: each for each in pdbs_over(arriving + selected)}.values())
    stored = [each for each in arriving if not each.raw]
    members = {each.title: each for each in (*stored, *selected, *under(pdbs))}
    if len(members) > MOST_WORKLOADS:
        raise MissingStateError(_TOO_MANY)
    return pdbs, list(members.values())


def _on_device(
    request: Request, snapshot: Snapshot, fetched: Fetched
) -> tuple[list[DeviceFact], list[PodFact]]:
    name = str(value_at(request.object, ("spec", "deviceRef", "name")))
    device = snapshot.records[ResourceKind.DEVICES].get((request.namespace, name))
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
    known = set(ResourceKind)
    snapshot.missing = {
        ResourceKind(plural): why
        for why, plurals in facts.missing.items()
        for plural in plurals
        if plural in known
    }
    snapshot.put(ResourceKind.NAMESPACES, ("", namespace), facts.namespace_labels)
    for node in facts.nodes:
        snapshot.put(ResourceKind.NODES, ("", node.name), node)
    for name, runtime_class in facts.runtime_classes.items():
        snapshot.put(ResourceKind.RUNTIME_CLASSES, ("", name), runtime_class)
    for plural, named in (
        (ResourceKind.PDBS, facts.pdbs),
        (ResourceKind.AUTOSCALERS, facts.autoscalers),
    ):
        for each in named:
            snapshot.put(plural, (namespace, each.name), each)
    for fact in facts.workloads:
        kind = KINDS[fact.group, fact.kind]
        is_bound = not kind.template and bool(fact.pod.node_name)
        workload = Workload(
            kind, fact.metadata, fact.labels, fact.pod, is_bound, fact.selector, fact.replicas, {}
        )
        snapshot.put(ResourceKind(kind.resource), (namespace, workload.name), workload)
    shape = PodShape({}, PodSpec(), None)
    for pod in facts.pods:
        record = Pod(
            pod.namespace, pod.name, pod.node, pod.phase, pod.is_terminating, shape, pod.uid
        )
        snapshot.records[ResourceKind.PODS][pod.namespace, pod.name] = record
    for entry in facts.devices:
        snapshot.put(ResourceKind.DEVICES, entry.device.key, entry.device)
    for reduced in facts.reduced:
        plural, key = ResourceKind(reduced.resource), (reduced.namespace, reduced.name)
        snapshot.put(plural, key, snapshot.records[plural].get(key), reduced)
    return snapshot, Fetched({entry.device.key: entry.reading for entry in facts.devices})
