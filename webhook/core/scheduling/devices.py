"""What device Nodes are like, and the proof that a Pod cannot land on one."""

from collections.abc import Container
from typing import Annotated

from msgspec import Meta, field

from webhook.core.kube.selectors import OPERATORS, satisfies
from webhook.core.kube.tolerations import KUBERNETES_TAINT_PREFIX, tolerates
from webhook.core.model.cluster import Node
from webhook.core.model.objects import Labels, PodSpec, Record, Requirement, Taint
from webhook.core.model.text import is_a_typo
from webhook.core.model.workload import Workload
from webhook.core.scheduling.candidate import with_runtime_class
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.node_table import NodeSet, NodeTable

PROVIDER_LABEL, PROVIDER = "provider", "cisco-apphosting"
OS_LABEL, LINUX = "kubernetes.io/os", "linux"
KEEP_OFF = f"keep it off devices with nodeSelector {OS_LABEL}: {LINUX}"


class DeviceNodes(Record, frozen=True):
    """What is true of every device Node. It shows which workloads cannot land on one."""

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


def device_nodes(table: NodeTable, devices: DeviceNodes) -> NodeSet:
    described = table.all if devices.labels else 0
    for key, value in devices.labels.items():
        described &= table.labelled(key, value)
    return described | table.labelled(PROVIDER_LABEL, PROVIDER)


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


def is_off_device(
    workload: Workload, devices: DeviceNodes, lookups: Lookups, schedulers: Container[str]
) -> bool:
    """Whether it provably cannot be put on a device. `schedulers` are trusted like the default."""
    pod = workload.pod
    is_trusted = pod.uses_default_scheduler or pod.scheduler_name in schedulers
    if (pod.node_name and not workload.bound) or not is_trusted:
        return False
    merged = with_runtime_class(pod, lookups)
    pod = merged or pod
    for key, value in pod.node_selector.items():
        if key in devices.absent_labels or devices.labels.get(key, value) != value:
            return True
    if pod.affinity.node_affinity.required and _affinity_excludes(pod, devices):
        return True
    # An unknown RuntimeClass may add any toleration.
    return bool(devices.taints) and merged is not None and _taints_exclude(pod, devices)


def mistyped_labels(pod: PodSpec, devices: DeviceNodes) -> list[str]:
    """The keys of its nodeSelector at which a typo looks like a wish to stay off devices."""
    return [
        key
        for key, value in pod.node_selector.items()
        if devices.labels.get(key, value) != value and is_a_typo(value, devices.labels[key])
    ]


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
    return any(
        taint.effect != "PreferNoSchedule"
        and not taint.key.startswith(KUBERNETES_TAINT_PREFIX)
        and not any(tolerates(toleration, taint) for toleration in pod.tolerations)
        for taint in devices.taints
    )
