"""Nodes as bits, so that a question about all of them is a few operations on integers.

A set of Nodes is an int, in which each Node has one bit.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import TypeVar

from webhook.core.model.cluster import Amounts, Node, Pod
from webhook.core.model.objects import Taint

NodeSet = int
K = TypeVar("K")


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


class Column:
    """A number for each Node, kept as one NodeSet for each binary digit."""

    def __init__(self) -> None:
        self._digits: list[NodeSet] = []
        self._stored: dict[int, int] = {}
        self._any: NodeSet = 0

    def set(self, slot: int, value: int | None) -> None:
        # Zero stands for "none, or less than none", which is at least nothing.
        stored = 0 if value is None or value < 0 else value + 1
        changed, bit = stored ^ self._stored.get(slot, 0), 1 << slot
        self._stored[slot] = stored
        self._any = self._any | bit if stored else self._any & ~bit
        self._digits += [0] * (stored.bit_length() - len(self._digits))
        while changed:
            digit = changed.bit_length() - 1
            self._digits[digit] ^= bit
            changed ^= 1 << digit

    def at_least(self, value: int) -> NodeSet:
        wanted, digit = value + 1, len(self._digits)
        if wanted >> digit:
            return 0
        # From the highest digit down: the Nodes that are known to have more, and those still level.
        more, level = 0, self._any
        while level and digit:
            digit -= 1
            with_digit = level & self._digits[digit]
            if wanted >> digit & 1:
                level = with_digit
            else:
                more, level = more | with_digit, level ^ with_digit
        return more | level


class Usage:
    """What Pods use of each Node, by one way of adding up, and what that leaves."""

    def __init__(self) -> None:
        self._used: dict[str, Amounts] = {}
        self._free: dict[str, Column] = {}

    def use(self, node_name: str, amounts: Amounts, change: int) -> None:
        used = self._used.setdefault(node_name, {})
        for resource, amount in amounts.items():
            used[resource] = used.get(resource, 0) + amount * change
            if not used[resource]:
                del used[resource]
        if not used.get("pods"):
            del self._used[node_name]

    def free(self, node: Node, resource: str) -> int | None:
        """None when the Node does not offer the resource."""
        if resource not in node.allocatable:
            return None
        return node.allocatable[resource] - self._used.get(node.name, {}).get(resource, 0)

    def with_free(self, resource: str, amount: int) -> NodeSet:
        column = self._free.get(resource)
        return column.at_least(amount) if column else 0

    def refresh(self, slot: int, node: Node, resources: Iterable[str]) -> None:
        for resource in resources:
            # A Pod can request any name, so only what a Node offers gets a column.
            if resource in node.allocatable and resource not in self._free:
                self._free[resource] = Column()
            if resource in self._free:
                self._free[resource].set(slot, self.free(node, resource))


class NodeTable:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.all: NodeSet = 0
        self.cordoned: NodeSet = 0
        self.ready: NodeSet = 0
        self.with_key: dict[str, NodeSet] = {}
        self.with_label: dict[str, dict[str, NodeSet]] = {}
        self.with_taint: dict[Taint, NodeSet] = {}
        self.for_scheduler, self.for_cvk = Usage(), Usage()
        # No Pod is entered here, so it has what each Node offers in all.
        self.when_empty = Usage()
        self._slots: dict[str, int] = {}
        self._by_slot: dict[int, Node] = {}

    def bit(self, name: str) -> NodeSet:
        return 1 << self._slots[name] if name in self._slots else 0

    def labelled(self, key: str, value: str) -> NodeSet:
        return self.with_label[key].get(value, 0) if key in self.with_label else 0

    def domain(self, node_name: str, key: str) -> NodeSet:
        """The Nodes that have the same value for `key` as this one."""
        node = self.nodes.get(node_name)
        return self.with_label[key][node.labels[key]] if node and key in node.labels else 0

    def first(self, nodes: NodeSet) -> Node:
        return self._by_slot[(nodes & -nodes).bit_length() - 1]

    def members(self, nodes: NodeSet) -> Iterator[Node]:
        while nodes:
            yield self.first(nodes)
            nodes &= nodes - 1

    def add(self, node: Node) -> None:
        slot = (~self.all & (self.all + 1)).bit_length() - 1
        self.nodes[node.name] = self._by_slot[slot] = node
        self._slots[node.name] = slot
        self._toggle(node, 1 << slot)
        for usage in (self.for_scheduler, self.for_cvk, self.when_empty):
            usage.refresh(slot, node, node.allocatable)

    def remove(self, node: Node) -> None:
        slot = self._slots.pop(node.name)
        del self.nodes[node.name], self._by_slot[slot]
        self._toggle(node, 1 << slot)
        for usage in (self.for_scheduler, self.for_cvk, self.when_empty):
            usage.refresh(slot, Node(node.name), node.allocatable)

    def count(self, pod: Pod, change: int) -> None:
        """A Pod may be counted before its Node is known."""
        entries = [(self.for_cvk, pod.shape.demand.cvk)]
        if not pod.has_finished:
            entries.append((self.for_scheduler, pod.shape.demand.scheduler))
        for usage, amounts in entries:
            usage.use(pod.node, amounts, change)
            if pod.node in self.nodes:
                usage.refresh(self._slots[pod.node], self.nodes[pod.node], amounts)

    def _toggle(self, node: Node, bit: NodeSet) -> None:
        self.all ^= bit
        if node.is_cordoned:
            self.cordoned ^= bit
        if node.is_ready:
            self.ready ^= bit
        for taint in set(node.taints):
            _toggle(self.with_taint, taint, bit)
        for key, value in node.labels.items():
            _toggle(self.with_key, key, bit)
            _toggle(self.with_label.setdefault(key, {}), value, bit)
            if key not in self.with_key:
                del self.with_label[key]


def _toggle(sets: dict[K, NodeSet], key: K, bit: NodeSet) -> None:
    sets[key] = sets.get(key, 0) ^ bit
    if not sets[key]:
        del sets[key]
