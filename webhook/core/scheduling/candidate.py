"""The Pod that a workload would make, as the scheduler would get it."""

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.kube.demand import demand_of
from webhook.core.kube.tolerations import ADDED_BY_KUBERNETES, ON_EVERY_POD
from webhook.core.model.cluster import Demand, Pod
from webhook.core.model.objects import Labels, PodSpec
from webhook.core.model.workload import Workload
from webhook.core.scheduling.runtime_class import with_runtime_class
from webhook.core.snapshot.state import Snapshot

# Labels that a controller adds to its Pods. No existing Pod has the value of a new revision.
_REVISION_LABELS = {
    "Deployment": "pod-template-hash",
    "StatefulSet": "controller-revision-hash",
    "DaemonSet": "controller-revision-hash",
}


class Candidate(Struct, frozen=True):
    namespace: str
    labels: Labels
    spec: PodSpec
    demand: Demand


def pod_labels(workload: Workload) -> Labels:
    if workload.kind.name == "Job":
        names = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), workload.name)
        return {**workload.labels, **names}
    revision = _REVISION_LABELS.get(workload.kind.name)
    return {**workload.labels, revision: "(new)"} if revision else workload.labels


def running_candidate(pod: Pod) -> Candidate:
    """A Pod like one that runs, as its replacement would be."""
    return Candidate(pod.namespace, pod.shape.labels, pod.shape.spec, pod.shape.demand)


def candidate_of(workload: Workload, namespace: str, snapshot: Snapshot) -> Candidate:
    if name := workload.pod.runtime_class_name:
        snapshot.runtime_class(name)
    spec = with_runtime_class(workload.pod, snapshot) or workload.pod
    added = ON_EVERY_POD
    if workload.kind.name == "DaemonSet":
        added = ADDED_BY_KUBERNETES[: None if spec.host_network else -1]
    spec = replace(
        spec,
        tolerations=spec.tolerations + added,
        node_name="" if workload.bound else spec.node_name,
    )
    demand = demand_of(spec, workload.spec_path())
    return Candidate(namespace, pod_labels(workload), spec, demand)
