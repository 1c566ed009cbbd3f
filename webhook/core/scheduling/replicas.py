"""Where a workload's replicas would go."""

from collections import Counter

from webhook.core.model.cluster import Node, PodShape
from webhook.core.model.objects import ZONE_LABEL
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.scheduler import feasible
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet
from webhook.core.snapshot.pod_table import PodGroup


class PlacedReplicas:
    """Placed one by one, in a view of their own. It spreads them over zones and Nodes."""

    def __init__(self, pod: Candidate, view: View, replicas: int, first: NodeSet = -1) -> None:
        self.group = PodGroup(pod.namespace, PodShape(pod.labels, pod.spec, None, pod.demand))
        self.view = view = view.fork()
        view.hypothetical += (self.group,)
        self.nodes: Counter[str] = Counter()
        self._unused_zones = self._unused_nodes = -1
        for _ in range(replicas):
            if not (nodes := feasible(pod, view)):
                break
            node = self._pick(nodes, first)
            view.change(self.group, node.name, 1)
            self.nodes[node.name] += 1

    def _pick(self, nodes: NodeSet, first: NodeSet) -> Node:
        if not nodes & self._unused_nodes:
            self._unused_nodes = -1
        nodes &= self._unused_nodes
        if not nodes & self._unused_zones:
            self._unused_zones = -1
        nodes &= self._unused_zones
        table = self.view.table
        node = table.first(nodes & first or nodes)
        self._unused_nodes &= ~table.bit(node.name)
        self._unused_zones &= ~table.domain(node.name, ZONE_LABEL)
        return node
