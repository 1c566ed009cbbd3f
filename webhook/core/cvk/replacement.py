"""Whether a drained Pod has somewhere to go: by CVK's check, and then by the scheduler's.

CVK's check is its own code. Where it differs from the scheduler's, a comment says so.
"""

from collections.abc import Callable, Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.cvk.contract import MAINTENANCE_TAINT
from webhook.core.kube.tolerations import tolerates_for_cvk
from webhook.core.model.objects import PodSpec, SpreadConstraint
from webhook.core.model.text import shown
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import cordon, node_affinity, resources, spread, taints
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.preemption import freed_nodes
from webhook.core.scheduling.replicas import PlacedReplicas
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, union

# What a device has while it is drained.
GUARDS = MAINTENANCE_TAINT, cordon.UNSCHEDULABLE


class NoReplacement(Struct, frozen=True):
    device: str
    # Why each says no. None where it finds a Node.
    by_cvk: str | None
    by_scheduler: str | None


def first_without_replacement(case: PlacementCase) -> NoReplacement | None:
    """With the replicas placed, the first device whose drain would find no replacement."""
    if case.surely_spare.bit_count() > case.workload.replicas:
        return None
    stuck = _first_without_replacement(case)
    if stuck is None and case.view.in_doubt and _first_without_replacement(case.avoiding_doubt()):
        raise case.view.doubt()
    return stuck


def _first_without_replacement(case: PlacementCase) -> NoReplacement | None:
    pod, view, replicas = case.pod, case.view, case.workload.replicas
    if not case.feasible & case.device_nodes:
        return None
    spare = case.feasible & scheduler.remaining(view, cvk_exclusions(pod, view))
    # Unless Pods bear on each other, a Node that gets no replica stays as good as it is now.
    if spare.bit_count() > replicas and not pod.spec.depends_on_neighbours:
        return None
    placed = PlacedReplicas(pod, view, replicas, first=case.device_nodes)
    untouched = spare & ~union(map(view.table.bit, placed.nodes))
    symmetry_key = _symmetry_key(pod, view, placed, untouched)
    passed: set[Hashable] = set()
    for name in placed.nodes:
        if view.table.bit(name) & case.device_nodes and symmetry_key(name) not in passed:
            drained = draining(placed.view, name)
            drained.change(placed.group, name, -1)
            verdicts = cvk_exclusions(pod, drained), scheduler.exclusions(pod, drained)
            left = [scheduler.remaining(drained, each) for each in verdicts]
            if not left[0] or not (left[1] or any(freed_nodes(pod, drained, verdicts[1]))):
                return NoReplacement(name, *(_objection(drained, each) for each in verdicts))
            if all(nodes & untouched for nodes in left):
                passed.add(symmetry_key(name))
    return None


def draining(view: View, node_name: str) -> View:
    """A view of its own, in which the device is guarded and cordoned."""
    drained = view.fork()
    drained.guard(node_name, GUARDS)
    return drained


def _symmetry_key(
    pod: Candidate, view: View, placed: PlacedReplicas, untouched: NodeSet
) -> Callable[[str], Hashable]:
    """A key that is equal for devices whose drains mirror each other, so that one is tried.

    That holds under one spread constraint that counts only these replicas, for domains with the
    same count that each have a Node to spare, or that each are a single Node.
    """
    hard = [each for each in pod.spec.topology_spread_constraints if each.is_hard]
    affinity = pod.spec.affinity
    if len(hard) != 1 or affinity.pod_affinity.required or affinity.pod_anti_affinity.required:
        return lambda name: name
    if any(map(view.nodes_of, view.groups(pod.namespace, spread.selector_of(hard[0], pod)))):
        return lambda name: name
    key, table = hard[0].topology_key, view.table
    counts = placed.view.pods_by_domain(placed.group, key)

    def symmetry_key(name: str) -> Hashable:
        domain = table.domain(name, key)
        is_alone = domain == table.bit(name)
        mirrors = is_alone or domain & untouched
        return (counts[table.nodes[name].labels[key]], is_alone) if mirrors else name

    return symmetry_key


def cvk_exclusions(pod: Candidate, view: View) -> list[Exclusion]:
    """The device that is being drained must be cordoned in the view."""
    # Without hard placement, CVK does not look at capacity at all.
    return hard_exclusions(pod, view) if has_hard_placement(pod.spec) else []


def has_hard_placement(spec: PodSpec) -> bool:
    has_hard_spread = any(each.is_hard for each in spec.topology_spread_constraints)
    return bool(spec.node_selector or spec.affinity.node_affinity.required or has_hard_spread)


def hard_exclusions(pod: Candidate, view: View) -> list[Exclusion]:
    view.spend(40 + len(pod.spec.node_selector))
    return [each for each in _exclusions(pod, view) if each.nodes] + scheduler.avoided(view)


def _exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    table = view.table
    # No toleration opens a Node that is cordoned or not Ready.
    usable = table.ready & ~view.cordoned
    yield _exclusion(table.all & ~usable, "node(s) would be cordoned or were not Ready")

    selected = node_affinity.meeting_affinity(pod.spec, view)
    for key, value in pod.spec.node_selector.items():
        # A missing label counts as an empty one.
        selected &= table.labelled(key, value) | (0 if value else ~table.with_key.get(key, 0))
    yield _exclusion(table.all & ~selected, "node(s) didn't match the selector or affinity")

    tainted = union(taints.untolerated(pod, view, matches=tolerates_for_cvk).values())
    yield _exclusion(tainted, "node(s) had a taint that is not tolerated by key and operator")

    # Even a request of zero needs the resource to be offered. A missing Pod limit is no limit.
    for resource, amount in pod.demand.cvk.items():
        short = resources.shortage(view, table.for_cvk, resource, amount)
        limited = table.when_empty.with_free("pods", 0) if resource == "pods" else table.all
        yield replace(short, nodes=short.nodes & limited, is_resolvable=False)

    for constraint in pod.spec.topology_spread_constraints:
        if constraint.is_hard:
            eligible = usable
            eligible &= selected if constraint.node_affinity_policy != "Ignore" else -1
            eligible &= ~tainted if constraint.node_taints_policy == "Honor" else -1
            yield from _spread(pod, view, constraint, eligible)


def _spread(
    pod: Candidate, view: View, constraint: SpreadConstraint, eligible: NodeSet
) -> Iterator[Exclusion]:
    table, key, selector = view.table, constraint.topology_key, constraint.label_selector
    keys = set(constraint.match_label_keys)
    if keys and (selector is None or keys & selector.match_labels.keys()):
        yield _exclusion(table.all, f"node(s) were ruled out by matchLabelKeys of {shown(key)}")
    labelled = table.with_key.get(key, 0) & ~table.labelled(key, "")
    yield spread.unlabelled(view, constraint, labelled)
    eligible &= labelled
    # Terminating Pods count, on any Node of an eligible domain, and so does the Pod itself.
    groups = view.groups(pod.namespace, spread.selector_of(constraint, pod))
    counts = spread.count_by_domain(view, constraint, groups, labelled)
    for value in list(counts):
        if not table.labelled(key, value) & eligible:
            del counts[value]
    yield spread.too_skewed(view, constraint, eligible, counts, 1)


def _exclusion(nodes: NodeSet, summary: str) -> Exclusion:
    return Exclusion(nodes, summary, lambda _: summary)


def _objection(view: View, excluded: list[Exclusion]) -> str | None:
    return None if scheduler.remaining(view, excluded) else scheduler.summary(view, excluded)
