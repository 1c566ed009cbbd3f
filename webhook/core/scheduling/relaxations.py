"""Single changes that would let a Pod schedule. Each is tried, not guessed."""

from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from webhook.core.model.objects import REQUIRED, NodeSelector, Toleration
from webhook.core.model.text import shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters import taints
from webhook.core.scheduling.mistakes import corrected
from webhook.core.scheduling.scheduler import feasible
from webhook.core.scheduling.view import View

T = TypeVar("T")
_Changes = Iterator[tuple[str, Candidate]]


def relaxations(
    pod: Candidate, view: View, *, may_tolerate: bool = True
) -> Iterator[tuple[str, int]]:
    """Each change that helps, with the number of Nodes that it opens."""
    of_taints = _relax_taints(pod, view) if may_tolerate else iter(())
    for changes in (
        _relax_selectors(pod, view),
        of_taints,
        _relax_requests(pod),
        _relax_neighbours(pod),
    ):
        for change, changed in changes:
            if nodes := feasible(changed, view):
                yield change, nodes.bit_count()


def _relax_selectors(pod: Candidate, view: View) -> _Changes:
    spec = pod.spec
    if spec.node_name:
        yield "remove nodeName", _with(pod, node_name="")
    for key in spec.node_selector:
        others = {name: value for name, value in spec.node_selector.items() if name != key}
        # Removing a mistyped one would let the Pod go where its author never meant it to.
        if label := corrected(key, spec.node_selector[key], view):
            change = f"correct its nodeSelector to {shown(label[0])}: {shown(label[1])}"
            yield change, _with(pod, node_selector={**others, label[0]: label[1]})
        yield f"remove nodeSelector {shown(key)}", _with(pod, node_selector=others)
    if spec.affinity.node_affinity.required is not None:
        yield "remove the required node affinity", _with_affinity(pod, "node_affinity", None)
    for number, term in enumerate(spec.node_terms):
        for index, rest in _each_left_out(term.match_expressions):
            if rest or term.match_fields:
                terms = (*spec.node_terms, replace(term, match_expressions=rest))
                key = shown(term.match_expressions[index].key)
                change = f"remove {key} from nodeSelectorTerms[{number}]"
                yield change, _with_affinity(pod, "node_affinity", NodeSelector(terms))


def _relax_taints(pod: Candidate, view: View) -> _Changes:
    for taint in taints.untolerated(pod, view):
        added = (*pod.spec.tolerations, Toleration(taint.key, "Equal", taint.value, taint.effect))
        yield f"tolerate the taint {shown(str(taint))}", _with(pod, tolerations=added)


def _relax_requests(pod: Candidate) -> _Changes:
    demand = pod.demand
    for resource in demand.scheduler:
        if resource != "pods":
            less = replace(demand, scheduler={**demand.scheduler, resource: 0})
            yield f"remove the request and limit for {shown(resource)}", replace(pod, demand=less)
    for index, rest in _each_left_out(demand.ports):
        less = replace(demand, ports=rest)
        yield f"remove host port {demand.ports[index].port}", replace(pod, demand=less)


def _relax_neighbours(pod: Candidate) -> _Changes:
    for side, name in (("pod_affinity", "podAffinity"), ("pod_anti_affinity", "podAntiAffinity")):
        for index, rest in _each_left_out(getattr(pod.spec.affinity, side).required):
            yield f"remove {name}.{REQUIRED}[{index}]", _with_affinity(pod, side, rest)
    for index, others in _each_left_out(pod.spec.topology_spread_constraints):
        changed = _with(pod, topology_spread_constraints=others)
        yield f"remove topologySpreadConstraints[{index}]", changed


def _each_left_out(items: tuple[T, ...]) -> Iterator[tuple[int, tuple[T, ...]]]:
    for index in range(len(items)):
        yield index, items[:index] + items[index + 1 :]


def _with(pod: Candidate, **fields: Any) -> Candidate:
    return replace(pod, spec=replace(pod.spec, **fields))


def _with_affinity(pod: Candidate, side: str, required: object) -> Candidate:
    changed = replace(getattr(pod.spec.affinity, side), required=required)
    return _with(pod, affinity=replace(pod.spec.affinity, **{side: changed}))
