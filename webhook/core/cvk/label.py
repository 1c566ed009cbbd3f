"""The drain-safe label, and whose it is."""

from webhook.core.kube.selectors import keys_of
from webhook.core.model.workload import Workload

DRAIN_SAFE = "operations.cisco.vk/drain-safe"
INJECTED = "cvk-guard.io/injected"
WITHDRAWN = "withdrawn"

_CVK_WORKER_NAMES = frozenset({"cisco-vk", "cisco-vk-network"})


def claims_drain_safe(workload: Workload) -> bool:
    return workload.labels.get(DRAIN_SAFE) == "true"


def selector_names_label(workload: Workload) -> bool:
    return DRAIN_SAFE in keys_of(workload.selector)


def is_labelled_kind(workload: Workload) -> bool:
    """Whether it is a Deployment, or a ReplicaSet that stands for itself."""
    kind = workload.kind
    return kind.is_drainable and not (kind.made_by and workload.meta.controller)


def may_patch(workload: Workload) -> bool:
    # Any difference between a ReplicaSet's template and its owner's breeds ReplicaSets forever.
    if not is_labelled_kind(workload):
        return False
    # CVK's manager hashes its workers' templates. Forging this name only costs the label.
    if workload.labels.get("app.kubernetes.io/name") in _CVK_WORKER_NAMES:
        return False
    return not selector_names_label(workload)


def is_annotated(workload: Workload | None) -> bool:
    return workload is not None and workload.meta.annotations.get(INJECTED) is not None


def label_is_ours(workload: Workload, old: Workload | None) -> bool:
    return (
        claims_drain_safe(workload)
        and (is_annotated(workload) or is_annotated(old))
        and may_patch(workload)
    )
