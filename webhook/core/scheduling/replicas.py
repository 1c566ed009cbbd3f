"""Where a workload's replicas would go."""

from collections import Counter

from webhook.core.model.cluster import Node, PodShape
from webhook.core.model.objects import ZONE_LABEL
from webhook.core.model.text import counted, shown
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import spread
from webhook.core.scheduling.preemption import freed_nodes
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

    def why_no_more(self, pod: Candidate) -> str:
        """The scheduler's summary, and what it leaves out about a spread."""
        view = self.view
        why = scheduler.summary(view, scheduler.exclusions(pod, view))
        for each in pod.spec.topology_spread_constraints:
            if each.is_hard and each.min_domains > 1:
                eligible = spread.eligible_nodes(pod, view, each)
                domains = view.table.with_label.get(each.topology_key, {}).values()
                if (count := sum(bool(nodes & eligible) for nodes in domains)) < each.min_domains:
                    why += (
                        f" Its Nodes have {counted(count, 'value')} of {shown(each.topology_key)}, "
                        f"and with minDomains: {each.min_domains} each holds only maxSkew Pods."
                    )
        return why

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


def shortfall(pod: Candidate, view: View, replicas: int) -> tuple[int, str] | None:
    """How many fit and why the next does not, unless all do or preemption might make room."""
    if not (pod.spec.depends_on_neighbours or pod.demand.ports):
        room = 0
        for node in view.table.members(feasible(pod, view)):
            view.spend(3 * len(pod.demand.scheduler))
            room += min(
                (view.free(view.table.for_scheduler, node, name) or 0) // amount
                for name, amount in pod.demand.scheduler.items()
                if amount
            )
            if room >= replicas:
                return None
    placed = PlacedReplicas(pod, view, replicas)
    if placed.nodes.total() == replicas:
        return None
    excluded = scheduler.exclusions(pod, placed.view)
    if any(freed_nodes(pod, placed.view, excluded)):
        return None
    return placed.nodes.total(), placed.why_no_more(pod)
