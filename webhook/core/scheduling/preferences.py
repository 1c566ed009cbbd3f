"""Which of the feasible Nodes a Pod's soft preferences favour.

Only a hint: the scheduler also weighs free resources, images and other Pods' preferences.
"""

from collections import Counter
from collections.abc import Iterator

from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import node_affinity, pod_affinity, spread, taints
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet

# Points for a set of Nodes.
_Points = Iterator[tuple[NodeSet, int]]


def favoured(pod: Candidate, view: View, feasible: NodeSet) -> list[str]:
    """Empty when the preferences make no difference."""
    scores = {node.name: 0.0 for node in view.table.members(feasible)}
    # The default scheduler's weights.
    for weight, plugin in ((3, _taints), (2, _node_affinity), (2, _pod_affinity), (2, _spread)):
        raw: Counter[str] = Counter(dict.fromkeys(scores, 0))
        for nodes, points in plugin(pod, view):
            for node in view.table.members(nodes & feasible):
                raw[node.name] += points
        low, high = min(raw.values(), default=0), max(raw.values(), default=0)
        for name in scores if high > low else ():
            scores[name] += weight * (raw[name] - low) / (high - low)
    best = max(scores.values(), default=0)
    names = sorted(name for name, score in scores.items() if score == best)
    return names if len(names) < len(scores) else []


def _taints(pod: Candidate, view: View) -> _Points:
    for nodes in taints.untolerated(pod, view, ("PreferNoSchedule",)).values():
        yield nodes, -1


def _node_affinity(pod: Candidate, view: View) -> _Points:
    for each in pod.spec.affinity.node_affinity.preferred:
        yield node_affinity.meeting_term(each.preference, view), each.weight


def _pod_affinity(pod: Candidate, view: View) -> _Points:
    for sign, side in (
        (1, pod.spec.affinity.pod_affinity),
        (-1, pod.spec.affinity.pod_anti_affinity),
    ):
        for each in side.preferred:
            term = each.pod_affinity_term
            for group in pod_affinity.groups_matching(term, pod, view):
                for name, pods in view.nodes_of(group).items():
                    yield view.table.domain(name, term.topology_key), sign * each.weight * pods


def _spread(pod: Candidate, view: View) -> _Points:
    for constraint in pod.spec.topology_spread_constraints:
        if not constraint.is_hard:
            key = constraint.topology_key
            labelled = view.table.with_key.get(key, 0)
            groups = spread.counted_groups(pod, view, spread.selector_of(constraint, pod))
            counts = spread.count_by_domain(view, constraint, groups, labelled)
            yield ~labelled, -1 - counts.total()
            for value, pods in counts.items():
                yield view.table.labelled(key, value), -pods
