"""Which Nodes can take a Pod."""

from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import (
    cordon,
    host_ports,
    node_affinity,
    node_name,
    pod_affinity,
    resources,
    spread,
    taints,
)
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, union

# In the scheduler's order, which decides what its event says of each Node.
_FILTERS = (cordon, node_name, taints, node_affinity, host_ports, resources, spread, pod_affinity)
# A Pod with nodeName meets only the kubelet's checks.
_KUBELET_FILTERS = (node_name, taints, node_affinity, host_ports, resources)
_MOST_SUMMARIES = 8


def exclusions(pod: Candidate, view: View) -> list[Exclusion]:
    """Every reason against every Node."""
    view.spend(40)
    filters = _KUBELET_FILTERS if pod.spec.node_name else _FILTERS
    found = [each for module in filters for each in module.exclusions(pod, view) if each.nodes]
    return found + avoided(view)


def avoided(view: View) -> list[Exclusion]:
    if not view.avoided:
        return []
    reason = "had a Pod that cannot be read in full"
    return [Exclusion(view.avoided, f"node(s) {reason}", lambda _: reason)]


def remaining(view: View, excluded: list[Exclusion]) -> NodeSet:
    return view.table.all & ~union(each.nodes for each in excluded)


def feasible(pod: Candidate, view: View) -> NodeSet:
    return remaining(view, exclusions(pod, view))


def summary(view: View, excluded: list[Exclusion]) -> str:
    """As the scheduler's event has it: each Node under the first filter that it fails."""
    reported, short = union(each.unnamed for each in excluded), 0
    by_summary = {"node(s) didn't satisfy plugin(s) [NodeAffinity]": reported}
    for each in excluded:
        nodes = each.nodes & ~reported
        if each.is_shortage:
            nodes |= each.nodes & short
            short |= nodes
        by_summary[each.summary] = by_summary.get(each.summary, 0) | nodes
        reported |= nodes
    counts = sorted(f"{nodes.bit_count()} {text}" for text, nodes in by_summary.items() if nodes)
    total = view.table.all.bit_count()
    shown = [*counts[:_MOST_SUMMARIES], "..."] if len(counts) > _MOST_SUMMARIES else counts
    available = f"{total - reported.bit_count()}/{total} nodes are available"
    return f"{available}: {', '.join(shown)}." if counts else f"{available}."
