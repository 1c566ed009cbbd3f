"""Toleration matching, as kube-scheduler does it."""

import re
from collections.abc import Hashable

from webhook.core.kube.selectors import compares
from webhook.core.model.objects import Taint, Toleration

KUBERNETES_TAINT_PREFIX = "node.kubernetes.io/"

# Admission gives every Pod the first two, and the DaemonSet controller adds the rest.
ADDED_BY_KUBERNETES = tuple(
    Toleration(KUBERNETES_TAINT_PREFIX + name, "Exists", "", effect)
    for name, effect in (
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
        ("network-unavailable", "NoSchedule"),
    )
)
ON_EVERY_POD = ADDED_BY_KUBERNETES[:2]

# Unlike label values, these may have no plus sign and no leading zero.
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect and toleration.effect != taint.effect:
        return False
    if toleration.key and toleration.key != taint.key:
        return False
    match toleration.operator:
        case "" | "Equal":
            return toleration.value == taint.value
        case "Exists":
            return True
        case "Gt" | "Lt":
            numbers = all(map(_CANONICAL_INTEGER.fullmatch, (taint.value, toleration.value)))
            return numbers and compares(taint.value, toleration.operator, toleration.value)
    return False


def tolerates_for_cvk(toleration: Toleration, taint: Taint) -> bool:
    """A keyless wildcard does not count, and nor does an omitted operator."""
    return (
        toleration.key == taint.key
        and toleration.effect in ("", taint.effect)
        and (
            toleration.operator == "Exists"
            or (toleration.operator, toleration.value) == ("Equal", taint.value)
        )
    )


def is_added_by_kubernetes(toleration: Toleration) -> bool:
    return toleration in ADDED_BY_KUBERNETES


def meaning_of(toleration: Toleration) -> Hashable:
    """Equal for two spellings of one toleration."""
    return toleration.key, toleration.operator or "Equal", toleration.value, toleration.effect
