"""Nodes that surely take a Pod, found in a few operations. Most reviews need no more than that.

These may leave out a Node that would do, and never include one that would not. When they find too
few, the full model is asked.
"""

from collections.abc import Callable

from webhook.core.kube.tolerations import tolerates, tolerates_for_cvk
from webhook.core.model.cluster import Demand
from webhook.core.model.objects import PodSpec, Taint, Toleration
from webhook.core.snapshot.node_table import NodeSet, NodeTable
from webhook.core.snapshot.state import Snapshot

# Each is matched with every taint, and nothing here counts steps.
_MOST_TOLERATIONS = 20


def is_plain(pod: PodSpec, demand: Demand, snapshot: Snapshot) -> bool:
    """Whether labels, taints and free room settle it, with no look at other Pods."""
    affinity = pod.affinity
    if pod.node_name or pod.runtime_class_name or demand.ports or affinity.node_affinity.required:
        return False
    if len(pod.tolerations) > _MOST_TOLERATIONS:
        return False
    return not (snapshot.pod_table.anti_affinity or pod.depends_on_neighbours)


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
