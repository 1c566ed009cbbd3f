"""The drain-safe label, and whose it is."""

from webhook.kube.decode import read
from webhook.kube.selectors import keys_of
from webhook.kube.workload import Workload
from webhook.model.objects import LabelSelector

DRAIN_SAFE = "operations.cisco.vk/drain-safe"
INJECTED = "cvk-guard.io/injected"
WITHDRAWN = "withdrawn"

LABELLED_KINDS = frozenset({"Deployment", "ReplicaSet"})
_CVK_WORKER_NAMES = frozenset({"cisco-vk", "cisco-vk-network"})


def claims_drain_safe(workload: Workload) -> bool:
    return workload.labels.get(DRAIN_SAFE) == "true"


def selector_names_label(workload: Workload) -> bool:
    if workload.kind.name not in LABELLED_KINDS:
        return False
    return DRAIN_SAFE in keys_of(read(workload.raw, ("spec", "selector"), LabelSelector))


def may_patch(workload: Workload) -> bool:
    kind = workload.kind.name
    # Any difference between a ReplicaSet's template and its owner's breeds ReplicaSets forever.
    if kind not in LABELLED_KINDS or (kind == "ReplicaSet" and workload.meta.controller):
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
