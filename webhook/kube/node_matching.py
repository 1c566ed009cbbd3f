"""Whether a Node meets a Pod's `nodeSelector` and required node affinity."""

from webhook.kube.selectors import satisfies
from webhook.model.cluster import Node
from webhook.model.objects import NodeSelectorTerm, PodSpec


def matches_node(pod: PodSpec, node: Node) -> bool:
    return pod.node_selector.items() <= node.labels.items() and meets_affinity(pod, node)


def meets_affinity(pod: PodSpec, node: Node) -> bool:
    if pod.affinity.node_affinity.required is None:
        return True
    return any(meets_term(term, node) for term in pod.node_terms)


def meets_term(term: NodeSelectorTerm, node: Node) -> bool:
    """An empty term matches nothing."""
    return (
        bool(term.match_expressions or term.match_fields)
        and all(satisfies(each, node.labels.get(each.key)) for each in term.match_expressions)
        and all(satisfies(each, node.name) for each in term.match_fields)
    )
