"""One workload's placement, worked out once for all the rules that ask about it."""

from collections.abc import Callable
from functools import cached_property

from webhook.core.kube.demand import demand_of
from webhook.core.kube.limit_ranges import with_default_resources
from webhook.core.kube.tolerations import tolerates, tolerates_for_cvk
from webhook.core.model.cluster import Demand, ResourceKind
from webhook.core.model.objects import PodSpec, Taint, Toleration
from webhook.core.model.workload import Workload
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import Candidate, candidate_of, pod_labels
from webhook.core.scheduling.devices import DeviceNodes, device_nodes
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, NodeTable, union
from webhook.core.snapshot.pod_table import ANY_NAMESPACE
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot
from webhook.core.snapshot.step_limit import StepLimit

# For all the scheduling rules of one review together. A step is about half a microsecond.
ADMISSION_STEPS = 15_000


class PlacementCase:
    def __init__(
        self,
        workload: Workload,
        namespace: str,
        snapshot: Snapshot,
        devices: DeviceNodes,
        steps: float = ADMISSION_STEPS,
    ) -> None:
        self.workload = workload
        self.namespace = namespace
        self.snapshot = snapshot
        self.devices = devices
        self._steps = steps

    @cached_property
    def demand(self) -> Demand:
        """Without the overhead of a RuntimeClass."""
        ranges = self.snapshot.limit_ranges(self.namespace)
        return demand_of(
            with_default_resources(self.workload.pod, ranges), self.workload.kind.spec_path
        )

    @cached_property
    def surely_feasible(self) -> NodeSet:
        """Some of `feasible`, perhaps none, for a fraction of its cost."""
        snapshot, pod = self.snapshot, self.workload.pod
        snapshot.require(*NODES_AND_PODS)
        if not is_plain(pod, self.demand) or self._may_be_repelled():
            return 0
        table = snapshot.node_table
        nodes = by_scheduler(pod, self.demand, table)
        return nodes & ~union(map(table.bit, snapshot.nodes_in_doubt))

    def _may_be_repelled(self) -> bool:
        if not (terms := self.snapshot.pod_table.anti_affinity):
            return False
        labels = pod_labels(self.workload)
        return any(terms.candidates(reach, labels) for reach in (self.namespace, ANY_NAMESPACE))

    @property
    def surely_spare(self) -> NodeSet:
        """Those of them that CVK's replacement check would accept too."""
        nodes, table = self.surely_feasible, self.snapshot.node_table
        return nodes and also_by_cvk(nodes, self.workload.pod, self.demand, table)

    @cached_property
    def view(self) -> View:
        view = View(self.snapshot, StepLimit(self._steps))
        view.leave_out_pods_of(self.workload, self.namespace)
        return view

    @cached_property
    def pod(self) -> Candidate:
        return candidate_of(self.workload, self.namespace, self.snapshot)

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        view = self.view
        return scheduler.exclusions(self.pod, view)

    @cached_property
    def feasible(self) -> NodeSet:
        return scheduler.remaining(self.view, self.exclusions)

    def is_like(self, other: "PlacementCase | None") -> bool:
        """As after a change of the image, when the rules could only repeat themselves."""
        if other is None:
            return False
        new, old = self.workload, other.workload
        return (new.pod, new.labels, new.replicas) == (old.pod, old.labels, old.replicas)

    def with_own_steps(self) -> "PlacementCase":
        return PlacementCase(
            self.workload, self.namespace, self.snapshot, self.devices, self._steps
        )

    def avoiding_doubt(self) -> "PlacementCase":
        """The same question, with no Pod sent to a Node in doubt. It has steps of its own."""
        other = self.with_own_steps()
        other.view.in_doubt |= self.view.in_doubt
        other.view = other.view.avoiding_doubt()
        return other

    def require_whole(self, *, has_fit: bool) -> None:
        """Call it last: what was found stands, though an object with gaps might change it."""
        self.snapshot.require_whole(self.namespace, ResourceKind.PODS)
        self.snapshot.require_all_of(ResourceKind.LIMIT_RANGES, self.namespace)
        if not has_fit or self.workload.pod.depends_on_neighbours:
            self.snapshot.require_whole("", ResourceKind.NODES)

    @cached_property
    def device_nodes(self) -> NodeSet:
        return device_nodes(self.view.table, self.devices)


# Each is matched with every taint, and nothing here counts steps.
_MOST_TOLERATIONS = 20


def is_plain(pod: PodSpec, demand: Demand) -> bool:
    """Whether labels, taints and free room settle it, with no look at other Pods."""
    affinity = pod.affinity
    if pod.node_name or pod.runtime_class_name or demand.ports or affinity.node_affinity.required:
        return False
    if len(pod.tolerations) > _MOST_TOLERATIONS:
        return False
    return not pod.depends_on_neighbours


def by_scheduler(pod: PodSpec, demand: Demand, table: NodeTable) -> NodeSet:
    nodes = table.all & ~table.cordoned
    for key, value in pod.node_selector.items():
        nodes &= table.labelled(key, value)
    for resource, amount in demand.scheduler.items():
        nodes &= table.for_scheduler.with_free(resource, amount)
    return nodes & ~_tainted(pod, table, tolerates)


def also_by_cvk(nodes: NodeSet, pod: PodSpec, demand: Demand, table: NodeTable) -> NodeSet:
    for resource, amount in demand.cvk.items():
        nodes &= table.for_cvk.with_free(resource, amount)
    return nodes & table.ready & ~_tainted(pod, table, tolerates_for_cvk)


def _tainted(
    pod: PodSpec, table: NodeTable, matches: Callable[[Toleration, Taint], bool]
) -> NodeSet:
    nodes = 0
    for taint, tainted in table.with_taint.items():
        if not any(matches(each, taint) for each in pod.tolerations):
            nodes |= tainted
    return nodes
