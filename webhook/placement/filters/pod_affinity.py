"""Required Pod affinity and anti-affinity: the Pod's own, and the anti-affinity of those there."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from webhook.kube.selector_text import as_text
from webhook.kube.selectors import narrowed, selects
from webhook.model.cluster import Node
from webhook.model.node_table import union
from webhook.model.objects import Labels, PodAffinityTerm
from webhook.model.pod_table import ANY_NAMESPACE, PodGroup
from webhook.model.snapshot import NAMESPACE_NAME_LABEL, Part
from webhook.model.text import quoted, shown
from webhook.placement.candidate import Candidate
from webhook.placement.filters.base import Exclusion
from webhook.placement.view import View


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    affinity = pod.spec.affinity
    if affinity.pod_affinity.required:
        yield from _attraction(pod, view)
    for term in affinity.pod_anti_affinity.required:
        groups = groups_matching(term, pod, view)
        yield Exclusion(
            union(view.domains_of(group, term.topology_key) for group in groups),
            "node(s) didn't match pod anti-affinity rules",
            partial(_reason, "has a Pod", term, ", against the required anti-affinity"),
            is_resolvable=True,
        )
    yield from _repulsion(pod, view)


def groups_matching(term: PodAffinityTerm, pod: Candidate, view: View) -> list[PodGroup]:
    term = _filled_in(term, pod.labels)
    is_local = not term.namespaces and term.namespace_selector is None
    return [
        group
        for group in view.groups(pod.namespace if is_local else ANY_NAMESPACE, term.label_selector)
        if not group.has_finished and _reaches(term, pod.namespace, group.namespace, view)
    ]


def _attraction(pod: Candidate, view: View) -> Iterator[Exclusion]:
    terms = pod.spec.affinity.pod_affinity.required
    # Only a Pod that matches every term counts for any of them.
    groups = set.intersection(*(set(groups_matching(term, pod, view)) for term in terms))
    near = [union(view.domains_of(each, term.topology_key) for each in groups) for term in terms]
    # The first of a set of Pods that want each other's company may go to any domain.
    if not any(near) and all(
        _selects(term, pod.labels, pod.namespace, pod, view) for term in terms
    ):
        near = [view.table.with_key.get(term.topology_key, 0) for term in terms]
    for term, nodes in zip(terms, near, strict=True):
        yield Exclusion(
            view.table.all & ~nodes,
            "node(s) didn't match pod affinity rules",
            partial(_reason, "has no Pod", term, ", as the required affinity demands"),
        )


def _repulsion(pod: Candidate, view: View) -> Iterator[Exclusion]:
    indexed = view.snapshot.pod_table.anti_affinity.candidates(ANY_NAMESPACE, pod.labels)
    supposed = (
        (group, term)
        for group in view.supposed
        for term in group.shape.spec.affinity.pod_anti_affinity.required
    )
    for group, term in (*indexed, *supposed):
        view.spend(5)
        if not group.has_finished and _selects(
            term, group.shape.labels, group.namespace, pod, view
        ):
            yield Exclusion(
                view.domains_of(group, term.topology_key),
                "node(s) didn't satisfy existing pods anti-affinity rules",
                partial(_repelled, group, term),
                is_resolvable=True,
            )


def _filled_in(term: PodAffinityTerm, labels: Labels) -> PodAffinityTerm:
    keys = term.match_label_keys, term.mismatch_label_keys
    return replace(term, label_selector=narrowed(term.label_selector, labels, *keys))


def _selects(term: PodAffinityTerm, labels: Labels, home: str, pod: Candidate, view: View) -> bool:
    """Whether a term of a Pod with these labels, in namespace `home`, selects the candidate."""
    selector = _filled_in(term, labels).label_selector
    return (
        selector is not None
        and selects(selector, pod.labels)
        and _reaches(term, home, pod.namespace, view)
    )


def _reaches(term: PodAffinityTerm, home: str, namespace: str, view: View) -> bool:
    if term.namespace_selector is None:
        return namespace in (term.namespaces or (home,))
    view.snapshot.require(Part.NAMESPACES)
    labels = {**(view.snapshot.labels_of(namespace) or {}), NAMESPACE_NAME_LABEL: namespace}
    return namespace in term.namespaces or selects(term.namespace_selector, labels)


def _reason(has: str, term: PodAffinityTerm, why: str, node: Node) -> str:
    if term.topology_key not in node.labels:
        return f"lacks the label {shown(term.topology_key)}{why}"
    selector = as_text(term.label_selector) if term.label_selector else "nothing"
    return f"{has} matching {quoted(selector)} in its {shown(term.topology_key)}{why}"


def _repelled(group: PodGroup, term: PodAffinityTerm, _: Node) -> str:
    owner = group.shape.owner
    whose = f" of {shown(owner.kind)} {quoted(owner.name)}" if owner else ""
    return f"has a Pod{whose} in its {shown(term.topology_key)} whose anti-affinity repels this one"
