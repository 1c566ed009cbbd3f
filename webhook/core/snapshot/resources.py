"""Each resource that the snapshot holds: where it is served, and its compact record."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from webhook.core.kube import limits
from webhook.core.kube.cvk_objects import read_action, read_device, read_upgrade
from webhook.core.kube.decode import read
from webhook.core.kube.demand import demand_of
from webhook.core.kube.exception_requests import read_exception
from webhook.core.kube.field_managers import manager_of, managers_of_spec
from webhook.core.kube.kinds import KINDS, POD, REPLICA_SET
from webhook.core.kube.limit_ranges import read_limit_range
from webhook.core.kube.pdbs import AUTOSCALER, PDB, read_autoscaler, read_pdb
from webhook.core.kube.quantities import in_scheduler_units, thousandths
from webhook.core.kube.quotas import read_quota
from webhook.core.kube.rollouts import read_rollout
from webhook.core.kube.workload import (
    PORTABLE_VOLUMES,
    REVISION,
    first_finalizer,
    read_pace,
    read_workload,
    volume_source,
)
from webhook.core.model.cluster import (
    Demand,
    Node,
    Origin,
    Pod,
    PodShape,
    PriorityClass,
    ResourceKind,
    RuntimeClass,
)
from webhook.core.model.cvk import ACTION, DEVICE, MANAGED, NODE_ANNOTATIONS, ROLLOUT, UPGRADE
from webhook.core.model.exceptions import POLICY_EXCEPTION
from webhook.core.model.objects import (
    Json,
    Labels,
    OwnerReference,
    PodSpec,
    Quantities,
    Record,
    Taint,
)
from webhook.core.model.paths import value_at
from webhook.core.model.workload import Pace, Workload, WorkloadKind

_SERIALS = "machineID", "systemUUID"
_OUR_ANNOTATIONS = "cvk-guard.io/"


@dataclass(frozen=True)
class Resource:
    plural: str
    group: str
    kind: str
    read: Callable[[Json], Any]
    version: str = "v1"
    is_namespaced: bool = True
    workload_kind: WorkloadKind | None = None

    @property
    def is_custom(self) -> bool:
        """Its CRD may be absent, or arrive later."""
        return self.group.endswith(("cisco.vk", POLICY_EXCEPTION[0]))

    @property
    def path(self) -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        return f"{root}/{self.version}/{self.plural}"


class _Meta(Record, frozen=True):
    name: str = ""
    namespace: str = ""
    labels: Labels = {}
    generate_name: str = ""
    uid: str = ""
    deletion_timestamp: str = ""
    owner_references: tuple[OwnerReference, ...] = ()


class _NodeSpec(Record, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Condition(Record, frozen=True):
    type: str = ""
    status: str = ""


class _NodeStatus(Record, frozen=True):
    allocatable: Quantities = {}
    capacity: Quantities = {}
    conditions: tuple[_Condition, ...] = ()
    declared_features: tuple[str, ...] = ()
    node_info: Json = {}


class _Overhead(Record, frozen=True):
    pod_fixed: Quantities = {}


class _Status(Record, frozen=True):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()


class _Pod(Record, frozen=True):
    metadata: _Meta = _Meta()
    spec: PodSpec = PodSpec()
    status: _Status = _Status()


_NOT_READY = _Condition("Ready", "False")
S = TypeVar("S", PodSpec, PodShape, OwnerReference, Demand)
_shared: WeakValueDictionary[bytes, Any] = WeakValueDictionary()
_encode = msgspec.json.Encoder().encode


def _share(record: S, complete: Callable[[S], S] = lambda record: record) -> S:
    """The one copy of an equal record, for as long as anything holds it."""
    kind = type(record).__name__.encode()
    digest = hashlib.blake2b(_encode(record), digest_size=16, person=kind).digest()
    found: S | None = _shared.get(digest)
    if found is None:
        found = _shared[digest] = complete(record)
    return found


def _completed(shape: PodShape) -> PodShape:
    """Pods that differ in one label, as a StatefulSet's do, still share all the rest."""
    spec, owner = _share(shape.spec), shape.owner and _share(shape.owner)
    # What is past a limit is not worth adding up: `record_of` reads the Pod again without it.
    is_past_a_limit = any(limits.check_template((), {}, spec))
    demand = _share(demand_of(PodSpec() if is_past_a_limit else spec))
    return replace(shape, labels=_share_labels(shape.labels), spec=spec, owner=owner, demand=demand)


@lru_cache(maxsize=4096)
def _share_text(text: str) -> str:
    return text


def _share_labels(labels: Labels) -> Labels:
    return {_share_text(key): _share_text(value) for key, value in labels.items()}


def _compact(pod: PodSpec) -> PodSpec:
    # A volume's settings may hold credentials, and every Pod's token volume has a name of its own.
    volumes: tuple[Json, ...] = tuple(
        {"name": None if source in PORTABLE_VOLUMES else volume.get("name"), source: {}}
        for volume in pod.volumes
        for source in (volume_source(volume),)
    )
    return replace(pod, volumes=volumes)


def read_pod(raw: Json) -> Pod:
    pod = read(raw, (), _Pod)
    meta = pod.metadata
    owner = next((each for each in meta.owner_references if each.controller), None)
    origin, had_node_name = None, manager_of(raw, "nodeName") is not None
    if had_node_name or owner is None or (owner.group, owner.kind) not in KINDS:
        origin = Origin(manager_of(raw, "containers") or "", meta.generate_name, had_node_name)
    spec = _compact(replace(pod.spec, node_name=""))
    shape = _share(
        PodShape(meta.labels, spec, owner, origin=origin, finalizer=first_finalizer(raw)),
        _completed,
    )
    namespace, node, phase = map(sys.intern, (meta.namespace, pod.spec.node_name, pod.status.phase))
    is_terminating = bool(meta.deletion_timestamp)
    is_ready = phase == "Running" and _NOT_READY not in pod.status.conditions
    return Pod(namespace, meta.name, node, phase, is_terminating, shape, meta.uid, is_ready)


def compact_workload(kind: WorkloadKind, raw: Json) -> Workload:
    workload = read_workload(kind, raw)
    annotations = workload.meta.annotations.items()
    kept = (_OUR_ANNOTATIONS, REVISION) if kind is REPLICA_SET else _OUR_ANNOTATIONS
    ours = {key: value for key, value in annotations if key.startswith(kept)}
    owners = tuple(filter(None, [workload.meta.controller]))
    meta = replace(workload.meta, annotations=ours, owner_references=owners)
    managers = tuple(map(_share_text, managers_of_spec(raw))) if not owners else ()
    pod = _share(_compact(workload.pod))
    pace = read_pace(workload) if kind.is_drainable else Pace()
    labels = _share_labels(workload.labels)
    return replace(
        workload, meta=meta, labels=labels, pod=pod, raw={}, field_managers=managers, pace=pace
    )


def _read_node(raw: Json) -> Node:
    meta = read(raw, ("metadata",), _Meta)
    spec, status = read(raw, ("spec",), _NodeSpec), read(raw, ("status",), _NodeStatus)
    is_ready = _Condition("Ready", "True") in status.conditions
    room = in_scheduler_units(
        thousandths(status.allocatable or status.capacity, "status.allocatable")
    )
    noted = {key: value_at(raw, ("metadata", "annotations", key)) for key in NODE_ANNOTATIONS}
    annotations = {key: value for key, value in noted.items() if isinstance(value, str)}
    is_managed = annotations.get(MANAGED) == "true"
    return Node(
        meta.name,
        _share_labels(meta.labels),
        spec.taints,
        spec.unschedulable,
        is_ready,
        room,
        annotations,
        bool(status.declared_features),
        meta.uid if is_managed else "",
        tuple(str(status.node_info.get(key, "")) for key in _SERIALS) if is_managed else (),
    )


def _read_labels(raw: Json) -> Labels:
    return read(raw, ("metadata",), _Meta).labels


def _read_runtime_class(raw: Json) -> RuntimeClass:
    overhead = read(raw, ("overhead",), _Overhead).pod_fixed
    return replace(read(raw, ("scheduling",), RuntimeClass), overhead=overhead)


def _read_priority_class(raw: Json) -> PriorityClass:
    return read(raw, (), PriorityClass)


def resource_for(kind: WorkloadKind) -> Resource:
    reader = read_pod if kind is POD else partial(compact_workload, kind)
    return Resource(kind.plural, kind.group, kind.name, reader, kind.version, workload_kind=kind)


def _cvk(plural: str, kind: tuple[str, str], reader: Callable[[Json], Any]) -> Resource:
    return Resource(plural, *kind, reader, "v1alpha1")


RESOURCES = (
    Resource(ResourceKind.NODES, "", "Node", _read_node, is_namespaced=False),
    Resource(ResourceKind.NAMESPACES, "", "Namespace", _read_labels, is_namespaced=False),
    Resource(
        ResourceKind.RUNTIME_CLASSES,
        "node.k8s.io",
        "RuntimeClass",
        _read_runtime_class,
        is_namespaced=False,
    ),
    Resource(
        ResourceKind.PRIORITY_CLASSES,
        "scheduling.k8s.io",
        "PriorityClass",
        _read_priority_class,
        is_namespaced=False,
    ),
    *map(resource_for, KINDS.values()),
    Resource(ResourceKind.PDBS, *PDB, read_pdb),
    Resource(ResourceKind.AUTOSCALERS, *AUTOSCALER, read_autoscaler, "v2"),
    Resource(ResourceKind.LIMIT_RANGES, "", "LimitRange", read_limit_range),
    Resource(ResourceKind.QUOTAS, "", "ResourceQuota", read_quota),
    # Only whether it exists matters.
    Resource(ResourceKind.SERVICE_ACCOUNTS, "", "ServiceAccount", lambda _: True),
    _cvk(ResourceKind.DEVICES, DEVICE, read_device),
    _cvk(ResourceKind.ROLLOUTS, ROLLOUT, read_rollout),
    _cvk(ResourceKind.UPGRADES, UPGRADE, read_upgrade),
    _cvk(ResourceKind.ACTIONS, ACTION, read_action),
    Resource(ResourceKind.EXCEPTIONS, *POLICY_EXCEPTION, read_exception),
)
