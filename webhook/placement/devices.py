"""What a Pod's hard placement says about device Nodes: never there, maybe, or on purpose."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from msgspec import Meta, field

from webhook.kube.runtime_class import with_runtime_class
from webhook.kube.selectors import NEEDS_LABEL, OPERATORS, satisfies
from webhook.kube.tolerations import KUBERNETES_TAINT_PREFIX, tolerates
from webhook.model.cluster import Node
from webhook.model.objects import (
    HOSTNAME_LABEL,
    Labels,
    NodeSelectorTerm,
    PodSpec,
    Record,
    Requirement,
    Taint,
)
from webhook.model.snapshot import Snapshot
from webhook.model.workload import Workload

PROVIDER_LABEL, PROVIDER = "provider", "cisco-apphosting"
OS_LABEL = "kubernetes.io/os"
_HOST_KEYS = (HOSTNAME_LABEL, "metadata.name")
_PLATFORM_KEYS = ("platform", *_HOST_KEYS)
_NO_TERMS = (NodeSelectorTerm(),)
PLATFORMS = frozenset({"cisco-ios-xe", "cisco-nxos", "cisco-iosxr"})


class DeviceNodes(Record, frozen=True):
    """What is true of every device Node. The off-device proof rests on it."""

    labels: Annotated[Labels, Meta(description="Labels that every device Node has.")] = field(
        default_factory=lambda: {PROVIDER_LABEL: PROVIDER, "type": "virtual-kubelet"}
    )
    absent_labels: Annotated[
        tuple[str, ...], Meta(description="Label keys that no device Node has.")
    ] = (OS_LABEL, "kubernetes.io/arch")
    taints: Annotated[
        tuple[Taint, ...],
        Meta(description="Taints that you give every device Node. CVK sets none by itself."),
    ] = ()


def is_device(node: Node, devices: DeviceNodes) -> bool:
    return node.labels.get(PROVIDER_LABEL) == PROVIDER or (
        bool(devices.labels) and devices.labels.items() <= node.labels.items()
    )


def contradictions(node: Node, devices: DeviceNodes) -> list[str]:
    """How one of CVK's Nodes differs from the description. Each makes some proof untrue."""
    if node.labels.get(PROVIDER_LABEL) != PROVIDER:
        return []
    labels = devices.labels.items()
    return [
        *(f"lacks the label {key}={value}" for key, value in sorted(labels - node.labels.items())),
        *(f"has the label {key}" for key in devices.absent_labels if key in node.labels),
        *(f"lacks the taint {taint}" for taint in devices.taints if taint not in node.taints),
    ]


def is_off_device(workload: Workload, devices: DeviceNodes, snapshot: Snapshot) -> bool:
    """Whether the default scheduler provably cannot put this workload on a device."""
    if workload.names_a_node or not workload.pod.uses_default_scheduler:
        return False
    merged = with_runtime_class(workload.pod, snapshot)
    pod = merged or workload.pod
    return (
        _selector_excludes(pod, devices)
        or _affinity_excludes(pod, devices)
        # An unknown RuntimeClass may add any toleration.
        or (merged is not None and _taints_exclude(pod, devices))
    )


def _selector_excludes(pod: PodSpec, devices: DeviceNodes) -> bool:
    for key, value in pod.node_selector.items():
        if key in devices.absent_labels or devices.labels.get(key, value) != value:
            return True
    return False


def _affinity_excludes(pod: PodSpec, devices: DeviceNodes) -> bool:
    terms = pod.node_terms
    return bool(terms) and all(
        any(_no_device_meets(each, devices) for each in term.match_expressions) for term in terms
    )


def _no_device_meets(requirement: Requirement, devices: DeviceNodes) -> bool:
    known = requirement.key in devices.labels or requirement.key in devices.absent_labels
    return (
        known
        and requirement.operator in OPERATORS
        and not satisfies(requirement, devices.labels.get(requirement.key))
    )


def _taints_exclude(pod: PodSpec, devices: DeviceNodes) -> bool:
    # Kubernetes itself makes Pods tolerate its own taints.
    return bool(devices.taints) and any(
        taint.effect != "PreferNoSchedule"
        and not taint.key.startswith(KUBERNETES_TAINT_PREFIX)
        and not any(tolerates(toleration, taint) for toleration in pod.tolerations)
        for taint in devices.taints
    )


def targets_devices(pod: PodSpec, devices: DeviceNodes, nodes: Mapping[str, Node]) -> bool:
    """Whether the author asks for devices, as opposed to merely not ruling them out."""
    for each in _demands(pod):
        if _asks_for_device(each, devices, nodes):
            return True
    return bool(devices.taints) and any(
        toleration.key and tolerates(toleration, taint)
        for taint in devices.taints
        for toleration in pod.tolerations
    )


def platforms_if_devices_only(
    pod: PodSpec, devices: DeviceNodes, nodes: Mapping[str, Node]
) -> frozenset[str] | None:
    """None if an ordinary Node may do. Else its `platform` labels, or none if any may do."""
    always = list(_selected(pod))
    platforms: set[str] = set()
    is_known = True
    for term in pod.node_terms or _NO_TERMS:
        named: set[str] | None = None
        needs_device = False
        for each in (*always, *term.match_expressions, *term.match_fields):
            needs_device = needs_device or _needs_device(each, devices, nodes)
            if each.key in _PLATFORM_KEYS and (found := _platforms(each, nodes)):
                named = found if named is None else named & found
        if not needs_device:
            return None
        platforms.update(named or ())
        is_known = is_known and bool(named)
    return frozenset(platforms if is_known else ())


def _needs_device(
    requirement: Requirement, devices: DeviceNodes, nodes: Mapping[str, Node]
) -> bool:
    if requirement.operator != "In" or len(requirement.values) == 1:
        return _asks_for_device(requirement, devices, nodes)
    return bool(requirement.values) and all(
        _asks_for_device(Requirement(requirement.key, "In", (value,)), devices, nodes)
        for value in requirement.values
    )


def _platforms(requirement: Requirement, nodes: Mapping[str, Node]) -> set[str]:
    if requirement.operator == "In" and requirement.key == "platform":
        return set(requirement.values)
    if requirement.operator == "In" and requirement.key in _HOST_KEYS:
        named = (nodes[name] for name in requirement.values if name in nodes)
        return {node.labels["platform"] for node in named if "platform" in node.labels}
    return set()


def named_hosts(pod: PodSpec) -> set[str]:
    return {name for each in _demands(pod) if each.key in _HOST_KEYS for name in each.values}


def names_a_host(pod: PodSpec) -> bool:
    return any(each.key in _HOST_KEYS for each in _demands(pod))


def _selected(pod: PodSpec) -> Iterator[Requirement]:
    if pod.node_name:
        yield Requirement(HOSTNAME_LABEL, "In", (pod.node_name,))
    for key, value in pod.node_selector.items():
        yield Requirement(key, "In", (value,))


def _demands(pod: PodSpec) -> Iterator[Requirement]:
    yield from _selected(pod)
    for term in pod.node_terms:
        yield from term.match_expressions
        yield from term.match_fields


def _asks_for_device(
    requirement: Requirement, devices: DeviceNodes, nodes: Mapping[str, Node]
) -> bool:
    if requirement.operator not in NEEDS_LABEL:
        return False
    key = requirement.key
    if key in devices.labels:
        return satisfies(requirement, devices.labels[key])
    if key in _HOST_KEYS:
        return any(name in nodes and is_device(nodes[name], devices) for name in requirement.values)
    if key == "platform":
        return not PLATFORMS.isdisjoint(requirement.values)
    return key.startswith("cisco.vk/") or ".cisco.vk/" in key
