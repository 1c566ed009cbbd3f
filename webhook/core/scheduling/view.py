"""The cluster as a question supposes it: some Pods gone, some added, one device in maintenance."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy

from webhook.core.kube.kinds import DEPLOYMENT, POD, REPLICA_SET
from webhook.core.kube.selectors import cost_of, selects
from webhook.core.model.cluster import Amounts, Node, ResourceKind
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import LabelSelector, PodAffinityTerm, Taint
from webhook.core.model.text import quoted, some_of
from webhook.core.model.workload import Workload
from webhook.core.snapshot.node_table import NodeSet, Usage, union
from webhook.core.snapshot.pod_table import ANY_NAMESPACE, PodGroup
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot
from webhook.core.snapshot.step_limit import StepLimit

# The Nodes that a group has had Pods on, and how many it has in each domain of one label key.
_Tally = tuple[NodeSet, dict[str, int]]


class View:
    def __init__(self, snapshot: Snapshot, step_limit: StepLimit) -> None:
        snapshot.require(*NODES_AND_PODS)
        self.snapshot = snapshot
        self.table = snapshot.node_table
        self.step_limit = step_limit
        self.spend = step_limit.spend
        self.taints: Mapping[Taint, NodeSet] = self.table.with_taint
        self.cordoned = self.table.cordoned
        # Nodes with a Pod that we do not know in full. All forks of a view share this set.
        self.in_doubt = set(snapshot.nodes_in_doubt)
        self.avoided: NodeSet = 0
        # For each set of labels that was asked about, the terms of Pods that repel it.
        self.repelling: dict[Hashable, list[tuple[PodGroup, PodAffinityTerm]]] = {}
        # Groups that are in no index, because they do not exist yet.
        self.hypothetical: tuple[PodGroup, ...] = ()
        # Where a group's Pods are, for groups that this view has changed.
        self._placed: dict[PodGroup, dict[str, int]] = {}
        # By Node, how many more or fewer Pods of each group it has.
        self._changes: dict[str, dict[PodGroup, int]] = {}
        self._selected: dict[Hashable, list[PodGroup]] = {}
        # Answers that `change` keeps up to date, so that placing one more replica is cheap.
        self._with_free: dict[tuple[Usage, str, int], NodeSet] = {}
        self._tallies: dict[tuple[PodGroup, str], _Tally] = {}

    def fork(self) -> "View":
        self.spend(10 + len(self._changes) // 20)
        other = copy(self)
        other._placed = {group: dict(nodes) for group, nodes in self._placed.items()}
        other._changes = dict(self._changes)
        other._with_free = dict(self._with_free)
        other._tallies = {key: (on, dict(pods)) for key, (on, pods) in self._tallies.items()}
        return other

    def avoiding_doubt(self) -> "View":
        """A fork in which no Node in doubt takes a Pod."""
        other = self.fork()
        other.avoided = union(map(self.table.bit, self.in_doubt))
        return other

    def doubt(self, nodes: NodeSet = -1) -> MissingStateError:
        """For an answer that holds only if these Nodes are as free as they look."""
        names = sorted(quoted(name) for name in self.in_doubt if self.table.bit(name) & nodes)
        return MissingStateError(f"a Pod on Node {some_of(names, 3)} cannot be read in full")

    def guard(self, node_name: str, taints: Iterable[Taint]) -> None:
        bit = self.table.bit(node_name)
        self.cordoned |= bit
        self.taints = {**self.taints, **{each: self.taints.get(each, 0) | bit for each in taints}}

    def change(self, group: PodGroup, node_name: str, pods: int) -> None:
        self.spend(2)
        if group not in self._placed:
            self._placed[group] = dict(group.nodes)
        placed, changes = self._placed[group], self._changes.get(node_name, {})
        _add(placed, node_name, pods)
        self._changes[node_name] = {**changes, group: changes.get(group, 0) + pods}
        if node := self.table.nodes.get(node_name):
            self.spend(3 * (len(self._with_free) + len(self._tallies)))
            for cache_key in self._with_free:
                self._recheck(cache_key, node)
            for (its_group, key), (on, tally) in self._tallies.items():
                if its_group is group and key in node.labels:
                    _add(tally, node.labels[key], pods)
                    self._tallies[group, key] = on | self.table.bit(node_name), tally

    def leave_out_pods_of(self, workload: Workload, namespace: str) -> None:
        """A workload's own Pods make way for its new ones."""
        snapshot = self.snapshot
        if workload.kind is POD:
            pod = snapshot.records[ResourceKind.PODS].get((namespace, workload.name))
            if pod and (group := snapshot.pod_table.group_of(pod)) and pod.node in group.nodes:
                self.change(group, pod.node, -1)
            return
        owners = (workload, *snapshot.owned[namespace, workload.kind.name, workload.name])
        keys = {(namespace, owner.kind.name, owner.name) for owner in owners}
        if snapshot.from_files and workload.kind is DEPLOYMENT:
            # A dump of Pods often comes without their ReplicaSets, whose names follow a pattern.
            for group in self.groups(namespace, workload.selector):
                revision = group.shape.labels.get(DEPLOYMENT.revision_label)
                keys.add((namespace, REPLICA_SET.name, f"{workload.name}-{revision}"))
        for key in keys:
            for group in snapshot.pod_table.by_owner[key]:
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
        cache_key = namespace, frozenset(selector.match_labels.items()), selector.match_expressions
        if cache_key not in self._selected:
            indexed = self.snapshot.pod_table.by_labels.candidates(namespace, selector)
            self._selected[cache_key] = list(self._matching(selector, indexed))
        yield from self._selected[cache_key]
        hypothetical = (
            each for each in self.hypothetical if namespace in (each.namespace, ANY_NAMESPACE)
        )
        yield from self._matching(selector, hypothetical)

    def _matching(self, selector: LabelSelector, groups: Iterable[PodGroup]) -> Iterator[PodGroup]:
        steps = 3 + cost_of(selector)
        for group in groups:
            self.spend(steps)
            if selects(selector, group.shape.labels):
                yield group

    def pods_by_domain(self, group: PodGroup, key: str, on: NodeSet = -1) -> Mapping[str, int]:
        """The group's Pods on these Nodes, by their Node's value for `key`."""
        table = self.table
        if (group, key) not in self._tallies:
            nodes, tally = 0, dict[str, int]()
            for name, pods in self.nodes_of(group).items():
                self.spend(1)
                if name in table.nodes and key in table.nodes[name].labels:
                    nodes |= table.bit(name)
                    _add(tally, table.nodes[name].labels[key], pods)
            self._tallies[group, key] = nodes, tally
        nodes, tally = self._tallies[group, key]
        if elsewhere := nodes & ~on:
            tally, placed = dict(tally), self._placed.get(group, group.nodes)
            for node in table.members(elsewhere):
                self.spend(3)
                _add(tally, node.labels[key], -placed.get(node.name, 0))
        self.spend(2 + len(tally))
        return tally

    def domains_of(self, group: PodGroup, key: str) -> NodeSet:
        return union(self.table.labelled(key, value) for value in self.pods_by_domain(group, key))

    def free(self, usage: Usage, node: Node, resource: str) -> int | None:
        free = usage.free(node, resource)
        if free is not None:
            for group, pods in self._changes.get(node.name, {}).items():
                free -= pods * self._amounts(usage, group).get(resource, 0)
        return free

    def with_free(self, usage: Usage, resource: str, amount: int) -> NodeSet:
        cache_key = usage, resource, amount
        if cache_key not in self._with_free:
            self.spend(10 + 3 * len(self._changes))
            self._with_free[cache_key] = usage.with_free(resource, amount)
            for name in self._changes.keys() & self.table.nodes.keys():
                self._recheck(cache_key, self.table.nodes[name])
        return self._with_free[cache_key]

    def _recheck(self, cache_key: tuple[Usage, str, int], node: Node) -> None:
        usage, resource, amount = cache_key
        free, bit = self.free(usage, node, resource), self.table.bit(node.name)
        if free is not None and free >= amount:
            self._with_free[cache_key] |= bit
        else:
            self._with_free[cache_key] &= ~bit

    def _amounts(self, usage: Usage, group: PodGroup) -> Amounts:
        if usage is self.table.for_cvk:
            return group.shape.demand.cvk
        return {} if group.has_finished else group.shape.demand.scheduler


def _add(counts: dict[str, int], key: str, change: int) -> None:
    counts[key] = counts.get(key, 0) + change
    if not counts[key]:
        del counts[key]
