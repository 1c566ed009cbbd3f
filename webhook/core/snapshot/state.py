"""What is known of the cluster. The engine reads it and never asks for more."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

from msgspec.structs import replace

from webhook.core.model.cluster import Autoscaler, Node, Pdb, Pod, Reduced, RuntimeClass
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import Json, Labels, LabelSelector, ObjectMeta, OwnerReference
from webhook.core.model.workload import KINDS, POD, Workload
from webhook.core.snapshot.indexes import Buckets, LabelIndex, SelectorIndex
from webhook.core.snapshot.node_table import NodeTable
from webhook.core.snapshot.pod_table import PodTable
from webhook.core.util.text import quoted

# A namespace, empty for an object that has none, and a name.
Key = tuple[str, str]

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
NO_CLUSTER = "cvk-guard runs without a cluster"


class ResourceKind(StrEnum):
    """One resource. Each is current, or missing, by itself."""

    NODES = "nodes"
    NAMESPACES = "namespaces"
    RUNTIME_CLASSES = "runtimeclasses"
    PRIORITY_CLASSES = "priorityclasses"
    PODS = "pods"
    DEPLOYMENTS = "deployments"
    REPLICA_SETS = "replicasets"
    STATEFUL_SETS = "statefulsets"
    DAEMON_SETS = "daemonsets"
    REPLICATION_CONTROLLERS = "replicationcontrollers"
    JOBS = "jobs"
    CRON_JOBS = "cronjobs"
    PDBS = "poddisruptionbudgets"
    AUTOSCALERS = "horizontalpodautoscalers"
    DEVICES = "ciscodevices"
    ROLLOUTS = "iosxesoftwarerollouts"
    UPGRADES = "iosxesoftwareupgrades"
    ACTIONS = "iosxeoperationalactions"


NODES_AND_PODS = (ResourceKind.NODES, ResourceKind.PODS)
WORKLOAD_RESOURCES = tuple(ResourceKind(kind.resource) for kind in KINDS.values())


class Snapshot:
    def __init__(self, missing: str | None = NO_CLUSTER, *, from_files: bool = False) -> None:
        # Why a part cannot be relied on. Its records may be there, but are out of date.
        self.missing: dict[ResourceKind, str] = (
            dict.fromkeys(ResourceKind, missing) if missing else {}
        )
        self.from_files = from_files
        self.records: dict[ResourceKind, dict[Key, Any]] = {plural: {} for plural in ResourceKind}
        self.node_table = NodeTable()
        self.nodes = self.node_table.nodes
        self.pod_table = PodTable()
        # By namespace, kind and name of their controlling owner.
        self.owned: Buckets[Workload] = Buckets()
        self.pdbs: SelectorIndex[Pdb] = SelectorIndex()
        # By namespace, kind and name of the workload.
        self.autoscalers: Buckets[Autoscaler] = Buckets()
        # Each stands for Pods that no other entry stands for.
        self.pod_makers: LabelIndex[Workload] = LabelIndex()
        self.reduced: dict[tuple[ResourceKind, Key], Reduced] = {}
        # Those with gaps, by resource and namespace.
        self.gaps: Buckets[Reduced] = Buckets()
        # By Node, how many of its Pods have gaps that bear on what else fits there.
        self.nodes_in_doubt: Counter[str] = Counter()
        # Only `scan` fills this, for the rules that read more than the records keep.
        self.whole_objects: dict[tuple[ResourceKind, Key], Json] = {}

    def require(self, *plurals: ResourceKind) -> None:
        if self.missing:
            for plural in plurals:
                if plural in self.missing:
                    raise MissingStateError(f"{plural} are not known: {self.missing[plural]}")

    def require_whole(self, namespace: str, *plurals: ResourceKind) -> None:
        """No object of these resources in the namespace may have gaps."""
        if self.gaps:
            for plural in plurals:
                for reduced in self.gaps[plural, namespace]:
                    raise MissingStateError(str(reduced))

    def require_whole_object(self, plural: ResourceKind, key: Key) -> None:
        if self.reduced and (reduced := self.reduced.get((plural, key))) and reduced.has_gaps:
            raise MissingStateError(str(reduced))

    @property
    def current_nodes(self) -> Mapping[str, Node]:
        """The Nodes that we are sure of, for questions that have an answer without them too."""
        return {} if self.missing and ResourceKind.NODES in self.missing else self.nodes

    def node(self, name: str) -> Node:
        node: Node = self.lookup(ResourceKind.NODES, ("", name), "Node")
        return node

    def runtime_class(self, name: str) -> RuntimeClass:
        found: RuntimeClass = self.lookup(ResourceKind.RUNTIME_CLASSES, ("", name), "RuntimeClass")
        return found

    def labels_of(self, namespace: str) -> Labels | None:
        if ResourceKind.NAMESPACES in self.missing:
            return None
        return self.records[ResourceKind.NAMESPACES].get(("", namespace))

    def pods_on(self, node_names: Iterable[str]) -> dict[str, list[Pod]]:
        """Finished ones too. This is asked too seldom to be worth an index of every Pod."""
        found: dict[str, list[Pod]] = {name: [] for name in node_names}
        for pod in self.records[ResourceKind.PODS].values():
            if pod.node in found:
                found[pod.node].append(pod)
        for pods in found.values():
            pods.sort(key=lambda pod: (pod.namespace, pod.name))
        return found

    def owner_of(self, namespace: str, child: Workload) -> Workload | None:
        """Its controller, where that is a workload that is here."""
        owner = child.meta.controller
        kind = KINDS.get((owner.group, owner.kind)) if owner else None
        if owner is None or kind is None or kind is POD:
            return None
        return self.records[ResourceKind(kind.resource)].get((namespace, owner.name))

    def lookup(self, plural: ResourceKind, key: Key, kind: str) -> Any:
        """An object that is not here may be a moment old, so that is missing state too."""
        self.require(plural)
        if plural is not ResourceKind.NODES or key not in self.records[plural]:
            self.require_whole_object(plural, key)
        if key not in self.records[plural]:
            where = "among the manifests" if self.from_files else "known"
            raise MissingStateError(f"{kind} {quoted(key[1])} is not {where}")
        return self.records[plural][key]

    def put(
        self, plural: ResourceKind, key: Key, record: Any, reduced: Reduced | None = None
    ) -> bool:
        """Add or replace a record, or with None remove it. Says whether anything changed."""
        records = self.records[plural]
        earlier = records.get(key)
        was_reduced = self.reduced.get((plural, key)) if self.reduced else None
        if earlier == record and was_reduced == reduced:
            return False
        if earlier is not None:
            self._unindex(plural, key, records.pop(key))
        if was_reduced is not None:
            del self.reduced[plural, key]
            self.gaps.discard((plural, key[0]), key)
            self.nodes_in_doubt -= Counter([was_reduced.node])
        if reduced is not None:
            self.reduced[plural, key] = reduced
            if reduced.has_gaps:
                self.gaps.add((plural, key[0]), key, reduced)
            if reduced.node:
                self.nodes_in_doubt[reduced.node] += 1
        if record is not None:
            records[key] = record
            self._index(plural, key, record)
        return True

    def _index(self, plural: ResourceKind, key: Key, record: Any) -> None:
        namespace, name = key
        match record:
            case Pod():
                self._count(record, 1)
            case Node() if not ((reduced := self.reduced.get((plural, key))) and reduced.has_gaps):
                self.node_table.add(record)
            case Workload(meta=ObjectMeta(controller=OwnerReference() as owner)):
                self.owned.add((namespace, owner.kind, owner.name), (plural, name), record)
            case Pdb(selector=LabelSelector() as selector):
                self.pdbs.add(namespace, name, selector, record)
            case Autoscaler():
                self.autoscalers.add((namespace, *record.target), name, record)
        if maker := pod_maker(record):
            self.pod_makers.add(namespace, (plural, name), maker.labels, maker)

    def _unindex(self, plural: ResourceKind, key: Key, record: Any) -> None:
        namespace, name = key
        match record:
            case Pod():
                self._count(record, -1)
            case Node() if record.name in self.nodes:
                self.node_table.remove(record)
            case Workload(meta=ObjectMeta(controller=OwnerReference() as owner)):
                self.owned.discard((namespace, owner.kind, owner.name), (plural, name))
            case Pdb(selector=LabelSelector() as selector):
                self.pdbs.discard(namespace, name, selector)
            case Autoscaler():
                self.autoscalers.discard((namespace, *record.target), name)
        if maker := pod_maker(record):
            self.pod_makers.discard(namespace, (plural, name), maker.labels)

    def _count(self, pod: Pod, change: int) -> None:
        if pod.node and pod.is_active:
            self.pod_table.count(pod, change)
            self.node_table.count(pod, change)


def pod_maker(record: object) -> Workload | None:
    """The record as a workload, unless another one stands for its Pods."""
    if isinstance(record, Workload):
        owner = record.meta.controller
        return None if owner and (owner.group, owner.kind) == ("apps", "Deployment") else record
    if isinstance(record, Pod) and record.is_active:
        owner = record.shape.owner
        if owner is None or (owner.group, owner.kind) not in KINDS:
            return as_workload(record)
    return None


def as_workload(pod: Pod) -> Workload:
    shape = pod.shape
    meta = ObjectMeta(pod.name, owner_references=(shape.owner,) if shape.owner else ())
    spec = replace(shape.spec, node_name=pod.node)
    return Workload(POD, meta, shape.labels, spec, bool(pod.node), LabelSelector(), 1, {})
