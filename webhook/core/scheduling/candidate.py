"""The Pod that a workload would make, as the scheduler would get it."""

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.kube.demand import demand_of
from webhook.core.kube.limit_ranges import with_default_resources
from webhook.core.kube.tolerations import ADDED_BY_KUBERNETES, ON_EVERY_POD
from webhook.core.model.cluster import Demand, Pod, ResourceKind, RuntimeClass
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import Labels, PodSpec
from webhook.core.model.workload import Workload
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.state import Snapshot


def with_runtime_class(pod: PodSpec, lookups: Lookups) -> PodSpec | None:
    """The spec as the scheduler will see it, or None when its class is not known."""
    if not pod.runtime_class_name:
        return pod
    try:
        return merged(pod, lookups.runtime_class(pod.runtime_class_name))
    except MissingStateError:
        return None


def merged(pod: PodSpec, added: RuntimeClass) -> PodSpec:
    return replace(
        pod,
        node_selector={**added.node_selector, **pod.node_selector},
        overhead=pod.overhead or added.overhead,
        tolerations=pod.tolerations + added.tolerations,
    )


class Candidate(Struct, frozen=True):
    namespace: str
    labels: Labels
    spec: PodSpec
    demand: Demand


def pod_labels(workload: Workload) -> Labels:
    kind = workload.kind
    added = dict.fromkeys(kind.name_labels, workload.name)
    if kind.revision_label:
        # No existing Pod has the value of a new revision.
        added[kind.revision_label] = "(new)"
    return workload.labels | added if added else workload.labels


def running_candidate(pod: Pod) -> Candidate:
    """A Pod like one that runs, as its replacement would be."""
    return Candidate(pod.namespace, pod.shape.labels, pod.shape.spec, pod.shape.demand)


def candidate_of(workload: Workload, namespace: str, snapshot: Snapshot) -> Candidate:
    spec = with_default_resources(workload.pod, snapshot.limit_ranges(namespace))
    if name := spec.runtime_class_name:
        key = "", name
        spec = merged(spec, snapshot.lookup(ResourceKind.RUNTIME_CLASSES, key, "RuntimeClass"))
    added = ON_EVERY_POD
    if workload.kind.is_per_node:
        added = ADDED_BY_KUBERNETES[: None if spec.host_network else -1]
    spec = replace(
        spec,
        tolerations=spec.tolerations + added,
        node_name="" if workload.bound else spec.node_name,
    )
    demand = demand_of(spec, workload.spec_path())
    return Candidate(namespace, pod_labels(workload), spec, demand)
