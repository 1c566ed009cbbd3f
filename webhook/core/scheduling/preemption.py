"""Whether evicting Pods of lower priority from one Node would make room."""

from collections.abc import Iterator

from webhook.core.model.cluster import Node, PriorityClass, ResourceKind
from webhook.core.model.objects import PodSpec
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.scheduler import feasible
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import union
from webhook.core.snapshot.pod_table import PodGroup
from webhook.core.snapshot.state import Snapshot

BUILT_IN_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


def priority_of(spec: PodSpec, snapshot: Snapshot) -> PriorityClass:
    """A real Pod has the numbers filled in. A template has only its class's name, or none."""
    if spec.priority is not None:
        return PriorityClass(spec.priority, preemption_policy=spec.preemption_policy)
    if spec.priority_class_name in BUILT_IN_PRIORITIES:
        return PriorityClass(BUILT_IN_PRIORITIES[spec.priority_class_name])
    if spec.priority_class_name:
        key = ("", spec.priority_class_name)
        named: PriorityClass = snapshot.lookup(ResourceKind.PRIORITY_CLASSES, key, "PriorityClass")
        return named
    snapshot.require(ResourceKind.PRIORITY_CLASSES)
    defaults = (
        each
        for each in snapshot.records[ResourceKind.PRIORITY_CLASSES].values()
        if each.global_default
    )
    return min(defaults, key=lambda each: each.value, default=PriorityClass())


def freed_nodes(pod: Candidate, view: View, excluded: list[Exclusion]) -> Iterator[Node]:
    """The Nodes that would take the Pod with every Pod of lower priority gone, one at a time."""
    table = view.table
    nodes = table.all & ~union(each.nodes for each in excluded if not each.is_resolvable)
    for resource, amount in pod.demand.scheduler.items():
        if amount:
            nodes &= table.when_empty.with_free(resource, amount)
    if not nodes or pod.spec.node_name:
        return
    priority = priority_of(pod.spec, view.snapshot)
    lowest = min(view.snapshot.pod_table.priorities, default=priority.value)
    if priority.preemption_policy == "Never" or lowest >= priority.value:
        return
    for node in table.members(nodes):
        trial, evicted = _without_lower(view, node, priority.value)
        if evicted and feasible(pod, trial) & table.bit(node.name):
            yield node


def victims(pod: Candidate, view: View, node: Node) -> int:
    """How many must go. Like the scheduler, this spares all that it can, highest priority first."""
    trial, evicted = _without_lower(view, node, priority_of(pod.spec, view.snapshot).value)
    count = 0
    for group in sorted(evicted, key=lambda each: -each.priority):
        trial.change(group, node.name, 1)
        if not feasible(pod, trial) & view.table.bit(node.name):
            trial.change(group, node.name, -1)
            count += 1
    return count


def _without_lower(view: View, node: Node, priority: int) -> tuple[View, list[PodGroup]]:
    """The view without them, and the group of each Pod that went."""
    trial, evicted = view.fork(), []
    for group in view.snapshot.pod_table.by_node[node.name]:
        view.spend(1)
        if group.priority < priority and not group.has_finished:
            pods = view.nodes_of(group).get(node.name, 0)
            trial.change(group, node.name, -pods)
            evicted += [group] * pods
    return trial, evicted
