"""Topology spread with `DoNotSchedule`. CVK's replacement check shares the arithmetic."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from webhook.core.kube.selectors import narrowed, selects
from webhook.core.model.cluster import Node
from webhook.core.model.objects import LabelSelector, SpreadConstraint
from webhook.core.model.text import quoted, shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import node_affinity, taints
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, union
from webhook.core.snapshot.pod_table import PodGroup

_SUMMARY = "node(s) didn't match pod topology spread constraints"
_EVERYTHING = LabelSelector()


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    for constraint in pod.spec.topology_spread_constraints:
        if not constraint.is_hard:
            continue
        yield unlabelled(view, constraint, view.table.with_key.get(constraint.topology_key, 0))
        selector = selector_of(constraint, pod)
        eligible = eligible_nodes(pod, view, constraint)
        counts = count_by_domain(view, constraint, counted_groups(pod, view, selector), eligible)
        itself = int(selector is not None and selects(selector, pod.labels))
        yield too_skewed(view, constraint, eligible, counts, itself)


def selector_of(constraint: SpreadConstraint, pod: Candidate) -> LabelSelector | None:
    return narrowed(constraint.label_selector, pod.labels, constraint.match_label_keys)


def counted_groups(pod: Candidate, view: View, selector: LabelSelector | None) -> list[PodGroup]:
    # The scheduler counts no Pod for an empty selector, and none that is terminating.
    groups = () if selector == _EVERYTHING else view.groups(pod.namespace, selector)
    return [group for group in groups if not group.is_terminating]


def eligible_nodes(pod: Candidate, view: View, constraint: SpreadConstraint) -> NodeSet:
    """The Nodes whose domains and Pods count. They need the key of every hard constraint."""
    nodes = view.table.all
    view.spend(len(pod.spec.topology_spread_constraints) // 4 + len(constraint.match_label_keys))
    for each in pod.spec.topology_spread_constraints:
        if each.is_hard:
            nodes &= view.table.with_key.get(each.topology_key, 0)
    if constraint.node_affinity_policy != "Ignore":
        nodes &= node_affinity.matching(pod, view)
    if constraint.node_taints_policy == "Honor":
        nodes &= ~union(taints.untolerated(pod, view).values())
    return nodes


def count_by_domain(
    view: View, constraint: SpreadConstraint, groups: Iterable[PodGroup], on: NodeSet
) -> Counter[str]:
    """Only domains that have a Pod are in the result."""
    counts: Counter[str] = Counter()
    for group in groups:
        counts.update(view.pods_by_domain(group, constraint.topology_key, on))
    return counts


def unlabelled(view: View, constraint: SpreadConstraint, labelled: NodeSet) -> Exclusion:
    return Exclusion(
        view.table.all & ~labelled,
        f"{_SUMMARY} (missing required label)",
        lambda _: (
            f"lacks the label {shown(constraint.topology_key)}, which a spread constraint needs"
        ),
    )


def too_skewed(
    view: View, constraint: SpreadConstraint, eligible: NodeSet, counts: Counter[str], itself: int
) -> Exclusion:
    view.spend(20 + len(counts))
    domains = view.table.with_label.get(constraint.topology_key, {})
    lowest = 0
    if len(counts) >= constraint.min_domains and not eligible & ~union(
        map(domains.__getitem__, counts)
    ):
        lowest = min(counts.values(), default=0)
    # A domain with no Pod always passes, because maxSkew is at least 1.
    most = lowest + constraint.max_skew - itself
    full = [domains[value] for value, pods in counts.items() if pods > most]
    reason = partial(_reason, constraint, counts, itself, lowest)
    return Exclusion(union(full), _SUMMARY, reason, is_resolvable=True)


def _reason(
    constraint: SpreadConstraint, counts: Counter[str], itself: int, lowest: int, node: Node
) -> str:
    value = node.labels[constraint.topology_key]
    return (
        f"would bring {shown(constraint.topology_key)} {quoted(value)} to {counts[value] + itself} "
        f"against a lowest count of {lowest}, past maxSkew {constraint.max_skew}"
    )
