"""Required Pod affinity and anti-affinity: the Pod's own, and the anti-affinity of those there."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from webhook.core.kube.selectors import as_text, cost_of, narrowed, selects
from webhook.core.model.cluster import Node, ResourceKind
from webhook.core.model.objects import Labels, PodAffinityTerm
from webhook.core.model.text import quoted, shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import union
from webhook.core.snapshot.pod_table import ANY_NAMESPACE, PodGroup
from webhook.core.snapshot.state import NAMESPACE_NAME_LABEL

# Past these, the Nodes of that namespace's other Pods are in doubt.
_STEPS_OF_A_NAMESPACE = 5000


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
    term, steps = _filled_in(term, pod.labels), _steps_for(term) - 5
    is_local = not term.namespaces and term.namespace_selector is None
    groups = list(view.groups(pod.namespace if is_local else ANY_NAMESPACE, term.label_selector))
    view.spend(steps * (1 + len(groups)))
    return [
        group
        for group in groups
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
    hypothetical = [
        (group, term)
        for group in view.hypothetical
        for term in group.shape.spec.affinity.pod_anti_affinity.required
    ]
    view.spend(sum(_steps_for(term) for _, term in hypothetical))
    repelling = [each for each in hypothetical if _repels(*each, pod, view)]
    for group, term in (*_stored_terms_against(pod, view), *repelling):
        yield Exclusion(
            view.domains_of(group, term.topology_key),
            "node(s) didn't satisfy existing pods anti-affinity rules",
            partial(_repelled, group, term),
            is_resolvable=True,
        )


def _stored_terms_against(pod: Candidate, view: View) -> list[tuple[PodGroup, PodAffinityTerm]]:
    """One for each group and topology key. Other namespaces' terms spend steps of their own."""
    asked = pod.namespace, frozenset(pod.labels.items())
    if asked in view.repelling:
        return view.repelling[asked]
    index = view.snapshot.pod_table.anti_affinity
    found: dict[tuple[PodGroup, str], tuple[PodGroup, PodAffinityTerm]] = {}
    spent: Counter[str] = Counter()
    unread: set[PodGroup] = set()
    for reach in {pod.namespace, ANY_NAMESPACE}:
        for group, term in index.candidates(reach, pod.labels):
            if group.namespace == pod.namespace:
                view.spend(_steps_for(term))
            elif spent[group.namespace] > _STEPS_OF_A_NAMESPACE:
                unread.add(group)
                continue
            else:
                spent[group.namespace] += _steps_for(term)
            if term.topology_key in view.table.with_key and _repels(group, term, pod, view):
                found.setdefault((group, term.topology_key), (group, term))
    view.step_limit.spent_on_others += spent.total()
    view.in_doubt.update(name for group in unread for name in group.nodes)
    view.repelling[asked] = list(found.values())
    return view.repelling[asked]


def _steps_for(term: PodAffinityTerm) -> int:
    keys = len(term.match_label_keys) + len(term.mismatch_label_keys)
    selectors = filter(None, (term.label_selector, term.namespace_selector))
    return 5 + keys + len(term.namespaces) // 20 + sum(map(cost_of, selectors))


def _repels(group: PodGroup, term: PodAffinityTerm, pod: Candidate, view: View) -> bool:
    return not group.has_finished and _selects(term, group.shape.labels, group.namespace, pod, view)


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
    view.snapshot.require(ResourceKind.NAMESPACES)
    view.snapshot.require_whole_object(ResourceKind.NAMESPACES, ("", namespace))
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
