"""`nodeSelector`, and required node affinity: terms are ORed, and their requirements ANDed."""

from collections.abc import Iterator
from functools import partial

from webhook.core.kube.selectors import as_text, satisfies
from webhook.core.model.cluster import Node
from webhook.core.model.objects import LabelSelector, NodeSelectorTerm, PodSpec, Requirement
from webhook.core.model.text import quoted, shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, union

_SUMMARY = "node(s) didn't match Pod's node affinity/selector"


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    everything = view.table.all
    view.spend(2 * len(pod.spec.node_selector))
    for key, value in pod.spec.node_selector.items():
        reason = partial(_selector_reason, key, value)
        yield Exclusion(everything & ~view.table.labelled(key, value), _SUMMARY, reason)
    if pod.spec.affinity.node_affinity.required is not None:
        reason = partial(_affinity_reason, pod.spec)
        nodes = everything & ~meeting_affinity(pod.spec, view)
        yield Exclusion(nodes, _SUMMARY, reason, unnamed=nodes & ~_named(pod.spec, view))


def matching(pod: Candidate, view: View) -> NodeSet:
    return view.table.all & ~union(each.nodes for each in exclusions(pod, view))


def meeting_affinity(spec: PodSpec, view: View) -> NodeSet:
    if spec.affinity.node_affinity.required is None:
        return view.table.all
    return union(meeting_term(term, view) for term in spec.node_terms)


def meeting_term(term: NodeSelectorTerm, view: View) -> NodeSet:
    """An empty term matches no Node."""
    table = view.table
    nodes = table.all if term.match_expressions or term.match_fields else 0
    for requirement in term.match_expressions:
        nodes &= _meeting(requirement, view)
    for requirement in term.match_fields:
        view.spend(len(requirement.values))
        named = union(map(table.bit, requirement.values))
        nodes &= named if requirement.operator == "In" else ~named
    return nodes


def _named(spec: PodSpec, view: View) -> NodeSet:
    """All Nodes, unless every term names its own, as in a DaemonSet's Pod."""
    named = 0
    for term in spec.node_terms:
        names = tuple(each for each in term.match_fields if each.operator == "In")
        if not names:
            return view.table.all
        named |= meeting_term(NodeSelectorTerm(match_fields=names), view)
    return named if spec.node_terms else view.table.all


def _meeting(requirement: Requirement, view: View) -> NodeSet:
    table, key = view.table, requirement.key
    view.spend(2 + len(requirement.values))
    match requirement.operator:
        case "In" | "NotIn":
            nodes = union(table.labelled(key, value) for value in requirement.values)
        case "Exists" | "DoesNotExist":
            nodes = table.with_key.get(key, 0)
        case _:
            values = table.with_label.get(key, {})
            view.spend(3 * len(values))
            nodes = union(each for value, each in values.items() if satisfies(requirement, value))
    return ~nodes if requirement.operator in ("NotIn", "DoesNotExist") else nodes


def _selector_reason(key: str, value: str, node: Node) -> str:
    has = f"has {quoted(node.labels[key])}" if key in node.labels else "lacks that label"
    return f"fails nodeSelector {shown(key)}={shown(value)}: it {has}"


def _affinity_reason(spec: PodSpec, node: Node) -> str:
    unmet = (
        requirement
        for term in spec.node_terms
        for requirement, value in (
            *((each, node.labels.get(each.key)) for each in term.match_expressions),
            *((each, node.name) for each in term.match_fields),
        )
        if not satisfies(requirement, value)
    )
    text = "; ".join(as_text(LabelSelector({}, (each,))) for each in unmet)
    return f"fails the required node affinity: {shown(text) or 'it has no requirement to meet'}"
