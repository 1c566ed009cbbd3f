"""Bound Pods, in groups that placement cannot tell apart."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from webhook.core.model.cluster import Pod, PodShape
from webhook.core.model.objects import PodAffinityTerm
from webhook.core.snapshot.indexes import Buckets, LabelIndex, SelectorIndex

# An affinity term can reach across namespaces, so Pods and such terms are also filed here.
ANY_NAMESPACE = ""


@dataclass(eq=False, slots=True)
class PodGroup:
    namespace: str
    shape: PodShape
    is_terminating: bool = False
    # The scheduler forgets a finished Pod. CVK counts it for as long as it is terminating.
    has_finished: bool = False
    # How many are on each Node.
    nodes: dict[str, int] = field(default_factory=dict)
    ready: int = 0

    @property
    def priority(self) -> int:
        return self.shape.spec.priority or 0


class PodTable:
    def __init__(self) -> None:
        self._groups: dict[Hashable, PodGroup] = {}
        self.by_labels: LabelIndex[PodGroup] = LabelIndex()
        self.by_node: Buckets[PodGroup] = Buckets()
        # By namespace, kind and name.
        self.by_owner: Buckets[PodGroup] = Buckets()
        # By protocol and number.
        self.by_port: Buckets[PodGroup] = Buckets()
        self.anti_affinity: SelectorIndex[tuple[PodGroup, PodAffinityTerm]] = SelectorIndex()
        self.priorities: Counter[int] = Counter()

    def group_of(self, pod: Pod) -> PodGroup | None:
        return self._groups.get(_key(pod))

    def count(self, pod: Pod, change: int) -> None:
        group = self.group_of(pod)
        if group is None:
            group = PodGroup(pod.namespace, pod.shape, pod.is_terminating, pod.has_finished)
            self._groups[_key(pod)] = group
            self._index(group)
        if pod.is_ready and not pod.is_terminating:
            group.ready += change
        if pods := group.nodes.get(pod.node, 0) + change:
            group.nodes[pod.node] = pods
            self.by_node.add(pod.node, group, group)
            return
        del group.nodes[pod.node]
        self.by_node.discard(pod.node, group)
        if not group.nodes:
            del self._groups[_key(pod)]
            self._unindex(group)

    def _index(self, group: PodGroup) -> None:
        shape = group.shape
        self.priorities[group.priority] += 1
        for namespace in {group.namespace, ANY_NAMESPACE}:
            self.by_labels.add(namespace, group, shape.labels, group)
        if shape.owner:
            self.by_owner.add((group.namespace, shape.owner.kind, shape.owner.name), group, group)
        for port in shape.demand.ports:
            self.by_port.add((port.protocol, port.port), group, group)
        for index, term in enumerate(shape.spec.affinity.pod_anti_affinity.required):
            if term.label_selector is not None:
                reach, entry = _reach(group, term), (group, term)
                self.anti_affinity.add(reach, (group, index), term.label_selector, entry)

    def _unindex(self, group: PodGroup) -> None:
        shape = group.shape
        self.priorities[group.priority] -= 1
        if not self.priorities[group.priority]:
            del self.priorities[group.priority]
        for namespace in {group.namespace, ANY_NAMESPACE}:
            self.by_labels.discard(namespace, group, shape.labels)
        if shape.owner:
            self.by_owner.discard((group.namespace, shape.owner.kind, shape.owner.name), group)
        for port in shape.demand.ports:
            self.by_port.discard((port.protocol, port.port), group)
        for index, term in enumerate(shape.spec.affinity.pod_anti_affinity.required):
            if term.label_selector is not None:
                self.anti_affinity.discard(_reach(group, term), (group, index), term.label_selector)


def _reach(group: PodGroup, term: PodAffinityTerm) -> str:
    return ANY_NAMESPACE if term.reaches_beyond(group.namespace) else group.namespace


def _key(pod: Pod) -> Hashable:
    # Equal shapes are one object, and a group keeps its shape alive.
    return pod.namespace, id(pod.shape), pod.is_terminating, pod.has_finished
