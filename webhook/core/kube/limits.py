"""How long the lists and maps that we judge or index may be. Real charts stay under 10 or so."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

import msgspec

from webhook.core.kube.workload import volume_source
from webhook.core.model.cluster import Node, Pdb, RuntimeClass
from webhook.core.model.limits import Excess
from webhook.core.model.objects import (
    Labels,
    LabelSelector,
    NodeAffinity,
    PodAffinity,
    PodSpec,
    Requirement,
)
from webhook.core.model.paths import Steps
from webhook.core.model.workload import Workload

LABELS = 256
TOLERATIONS = 1000
VOLUMES = 1000
CONTAINERS = 256
RESOURCE_NAMES = 100
HOST_PORTS = 1000
NODE_TERMS = 256
POD_TERMS = 100
# Over all the selectors of one field.
REQUIREMENTS, SELECTOR_VALUES = 1000, 10_000
NODE_LABELS, NODE_TAINTS = 1000, 100

_Excesses = Iterator[Excess]


def check_workload(workload: Workload) -> list[Excess]:
    found = check_template(workload.kind.template, workload.labels, workload.pod)
    return [*found, *_check_selectors(("spec", "selector"), [workload.selector])]


def check_template(template: Steps, labels: Labels, pod: PodSpec) -> _Excesses:
    at = (*template, "spec")
    if len(labels) > LABELS:
        yield _excess((*template, "metadata", "labels"), len(labels), "labels", LABELS)
    if len(pod.node_selector) > LABELS:
        yield _excess((*at, "nodeSelector"), len(pod.node_selector), "labels", LABELS)
    if (count := len(pod.tolerations)) > TOLERATIONS:
        yield _excess((*at, "tolerations"), count, "tolerations", TOLERATIONS, pod.tolerations)
    if (count := len(pod.volumes)) > VOLUMES:
        named = ((str(each.get("name")), volume_source(each)) for each in pod.volumes)
        yield _excess((*at, "volumes"), count, "volumes", VOLUMES, named)
    yield from _check_containers(at, pod)
    affinity = pod.affinity
    if affinity.node_affinity.required or affinity.node_affinity.preferred:
        yield from _check_node_affinity((*at, "affinity", "nodeAffinity"), affinity.node_affinity)
    for name, side in (
        ("podAffinity", affinity.pod_affinity),
        ("podAntiAffinity", affinity.pod_anti_affinity),
    ):
        if side.required or side.preferred:
            yield from _check_pod_affinity((*at, "affinity", name), side)
    if constraints := pod.topology_spread_constraints:
        steps = (*at, "topologySpreadConstraints")
        if len(constraints) > POD_TERMS:
            yield _excess(steps, len(constraints), "constraints", POD_TERMS)
        else:
            keys = sum(len(each.match_label_keys) for each in constraints)
            yield from _check_selectors(steps, (each.label_selector for each in constraints), keys)


def check_pdb(pdb: Pdb) -> list[Excess]:
    return list(_check_selectors(("spec", "selector"), [pdb.selector]))


def check_node(node: Node) -> list[Excess]:
    return _too_long(
        (("metadata", "labels"), len(node.labels), "labels", NODE_LABELS),
        (("spec", "taints"), len(node.taints), "taints", NODE_TAINTS),
        (("status", "allocatable"), len(node.allocatable), "resources", NODE_LABELS),
    )


def check_runtime_class(added: RuntimeClass) -> list[Excess]:
    return _too_long(
        (("scheduling", "nodeSelector"), len(added.node_selector), "labels", LABELS),
        (("scheduling", "tolerations"), len(added.tolerations), "tolerations", TOLERATIONS),
        (("overhead", "podFixed"), len(added.overhead), "resources", RESOURCE_NAMES),
    )


def _check_containers(at: Steps, pod: PodSpec) -> _Excesses:
    for field, containers in (
        ("containers", pod.containers),
        ("initContainers", pod.init_containers),
    ):
        names: set[str] = set()
        ports = 0
        for each in containers:
            names.update(each.resources.requests, each.resources.limits)
            if each.ports:
                ports += sum(bool(port.host_port or pod.host_network) for port in each.ports)
        if len(containers) > CONTAINERS:
            yield _excess((*at, field), len(containers), "containers", CONTAINERS)
        elif len(names) > RESOURCE_NAMES:
            yield _excess((*at, field), len(names), "different resources", RESOURCE_NAMES)
        elif ports > HOST_PORTS:
            yield _excess((*at, field), ports, "host ports", HOST_PORTS)
    if (count := max(len(pod.resources.requests), len(pod.resources.limits))) > RESOURCE_NAMES:
        yield _excess((*at, "resources"), count, "different resources", RESOURCE_NAMES)
    if len(pod.overhead) > RESOURCE_NAMES:
        yield _excess((*at, "overhead"), len(pod.overhead), "different resources", RESOURCE_NAMES)


def _check_node_affinity(steps: Steps, affinity: NodeAffinity) -> list[Excess]:
    terms = [each.preference for each in affinity.preferred]
    terms += affinity.required.node_selector_terms if affinity.required else ()
    if len(terms) > NODE_TERMS:
        return [_excess(steps, len(terms), "terms", NODE_TERMS)]
    requirements = [each for term in terms for each in term.match_expressions + term.match_fields]
    return _check_requirements(steps, requirements, 0, 0)


def _check_pod_affinity(steps: Steps, side: PodAffinity) -> list[Excess]:
    terms = [*side.required, *(each.pod_affinity_term for each in side.preferred)]
    found = _too_long((steps, len(terms), "terms", POD_TERMS)) or _check_selectors(
        steps,
        chain.from_iterable((each.label_selector, each.namespace_selector) for each in terms),
        sum(len(each.match_label_keys) + len(each.mismatch_label_keys) for each in terms),
        sum(len(each.namespaces) for each in terms),
    )
    if not found:
        return []
    required = frozenset(msgspec.json.encode(each, order="sorted") for each in side.required)
    return [msgspec.structs.replace(found[0], entries=required)]


def _check_selectors(
    steps: Steps, selectors: Iterable[LabelSelector | None], keys: int = 0, names: int = 0
) -> list[Excess]:
    requirements: list[Requirement] = []
    for selector in selectors:
        if selector is not None:
            keys += len(selector.match_labels)
            requirements += selector.match_expressions
    return _check_requirements(steps, requirements, keys, names)


def _check_requirements(
    steps: Steps, requirements: list[Requirement], keys: int, names: int
) -> list[Excess]:
    """`keys` count as more requirements, and `names` as more values."""
    if (count := keys + len(requirements)) > REQUIREMENTS:
        return [_excess(steps, count, "requirements", REQUIREMENTS)]
    for each in requirements:
        names += len(each.values)
    return [_excess(steps, names, "values", SELECTOR_VALUES)] if names > SELECTOR_VALUES else []


def _too_long(*fields: tuple[Steps, int, str, int]) -> list[Excess]:
    return [_excess(steps, n, noun, limit) for steps, n, noun, limit in fields if n > limit]


def _excess(
    steps: Steps, count: int, noun: str, limit: int, entries: Iterable[Hashable] = ()
) -> Excess:
    problem = f"has {count:,} {noun}, past the limit of {limit:,}"
    return Excess(steps, problem, count, frozenset(entries))
