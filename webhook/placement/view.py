"""The cluster as a question supposes it: some Pods gone, some added, one device in maintenance."""

import math
from collections.abc import Iterable, Iterator, Mapping
from copy import copy

from webhook.kube.selectors import selects
from webhook.model.cluster import Amounts, Node
from webhook.model.errors import MissingStateError
from webhook.model.node_table import Ledger, NodeSet
from webhook.model.objects import LabelSelector, Taint
from webhook.model.pod_table import ANY_NAMESPACE, PodGroup
from webhook.model.snapshot import Part, Snapshot
from webhook.model.workload import POD, Workload


class Allowance:
    """Bounds the work of one question by counting steps, so that the answer needs no clock."""

    def __init__(self, steps: float = math.inf) -> None:
        self._limit = self._left = steps

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise MissingStateError(
                f"it takes more than {self._limit} steps; `cvk-guard explain` has no such limit"
            )


class View:
    def __init__(self, snapshot: Snapshot, allowance: Allowance) -> None:
        snapshot.require(Part.NODES, Part.PODS)
        self.snapshot = snapshot
        self.table = snapshot.node_table
        self.spend = allowance.spend
        self.taints: Mapping[Taint, NodeSet] = self.table.with_taint
        self.cordoned = self.table.cordoned
        # Groups that are in no index, because they do not exist yet.
        self.supposed: tuple[PodGroup, ...] = ()
        # Where a group's Pods are, for groups that this view has changed.
        self._placed: dict[PodGroup, dict[str, int]] = {}
        # By Node, how many more or fewer Pods of each group it has.
        self._changes: dict[str, dict[PodGroup, int]] = {}

    def fork(self) -> "View":
        self.spend(len(self._changes) // 2)
        other = copy(self)
        other._placed = {group: dict(nodes) for group, nodes in self._placed.items()}
        other._changes = dict(self._changes)
        return other

    def guard(self, node_name: str, taints: Iterable[Taint]) -> None:
        bit = self.table.bit(node_name)
        self.cordoned |= bit
        self.taints = {**self.taints, **{each: self.taints.get(each, 0) | bit for each in taints}}

    def change(self, group: PodGroup, node_name: str, pods: int) -> None:
        self.spend(2)
        if group not in self._placed:
            self._placed[group] = dict(group.nodes)
        placed, changes = self._placed[group], self._changes.get(node_name, {})
        placed[node_name] = placed.get(node_name, 0) + pods
        if not placed[node_name]:
            del placed[node_name]
        self._changes[node_name] = {**changes, group: changes.get(group, 0) + pods}

    def leave_out_pods_of(self, workload: Workload, namespace: str) -> None:
        """A workload's own Pods make way for its new ones."""
        snapshot = self.snapshot
        if workload.kind is POD:
            pod = snapshot.records[Part.PODS].get((namespace, workload.name))
            if pod and (group := snapshot.pod_table.group_of(pod)) and pod.node in group.nodes:
                self.change(group, pod.node, -1)
            return
        for owner in (workload, *snapshot.owned[namespace, workload.kind.name, workload.name]):
            for group in snapshot.pod_table.by_owner[namespace, owner.kind.name, owner.name]:
                for node_name, pods in group.nodes.items():
                    self.change(group, node_name, -pods)

    def nodes_of(self, group: PodGroup) -> Mapping[str, int]:
        nodes = self._placed.get(group, group.nodes)
        self.spend(1 + len(nodes))
        return nodes

    def groups(self, namespace: str, selector: LabelSelector | None) -> Iterator[PodGroup]:
        """Finished Pods are among them."""
        if selector is None:
            return
        indexed = self.snapshot.pod_table.by_labels.candidates(namespace, selector)
        supposed = (each for each in self.supposed if namespace in (each.namespace, ANY_NAMESPACE))
        for groups in (indexed, supposed):
            for group in groups:
                self.spend(3)
                if selects(selector, group.shape.labels):
                    yield group

    def domains_of(self, group: PodGroup, key: str) -> NodeSet:
        found = 0
        for node_name in self.nodes_of(group):
            found |= self.table.domain(node_name, key)
        return found

    def free(self, ledger: Ledger, node: Node, resource: str) -> int | None:
        free = ledger.free(node, resource)
        if free is not None:
            for group, pods in self._changes.get(node.name, {}).items():
                free -= pods * self._amounts(ledger, group).get(resource, 0)
        return free

    def with_free(self, ledger: Ledger, resource: str, amount: int) -> NodeSet:
        found = ledger.with_free(resource, amount)
        self.spend(10 + 2 * len(self._changes))
        for name in self._changes:
            if node := self.table.nodes.get(name):
                free, bit = self.free(ledger, node, resource), self.table.bit(name)
                found = found | bit if free is not None and free >= amount else found & ~bit
        return found

    def _amounts(self, ledger: Ledger, group: PodGroup) -> Amounts:
        if ledger is self.table.for_cvk:
            return group.shape.demand.cvk
        return {} if group.has_finished else group.shape.demand.scheduler
