"""Typos in a manifest that would hide a field from the rules.

The API server refuses or drops these before a webhook sees them. `check` has to find them itself.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from msgspec import inspect

from webhook.core.kube.pdbs import PDB
from webhook.core.model.findings import Violation
from webhook.core.model.objects import (
    REQUIRED,
    Affinity,
    Json,
    LabelSelector,
    SpreadConstraint,
    Toleration,
)
from webhook.core.model.paths import Steps, format_path, value_at
from webhook.core.model.text import MAX_SHOWN, listed, quoted
from webhook.core.model.workload import WorkloadKind

# For a mapping, its known keys with their shapes. For a list, its item's shape, in a list. For a
# string, the values that it may have, in a tuple. TEXT is any text, and None is not looked into.
Shape = Any
TEXT = "text"

_TEMPLATE = re.compile(r"\{\{|\$\{|\$\(")
_PLACEMENT_KEYS = frozenset(
    {"nodeName", "nodeSelector", "schedulerName", "tolerations", "affinity"}
    | {"topologySpreadConstraints", "nodeAffinity", "podAffinity", "podAntiAffinity"}
)
_VALUES = {
    (Toleration, "operator"): ("Equal", "Exists", "Gt", "Lt"),
    (Toleration, "effect"): ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    (SpreadConstraint, "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
}
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
# Real fields that are close enough to one of ours to look like a typo.
_NEIGHBOURS = (
    "priority",
    "initContainers",
    "ephemeralContainers",
    "schedulingGates",
    "schedulingGroup",
)


def typos(key: tuple[str, str], kind: WorkloadKind | None, body: Json) -> list[Violation]:
    """`key` is the group and the kind's name. `kind` is None for what is no workload."""
    steps = kind.template if kind and kind.is_custom else ()
    return list(_walk(value_at(body, steps), _shape_of_kind(key, kind), steps))


@cache
def _shape_of_kind(key: tuple[str, str], kind: WorkloadKind | None) -> Shape:
    metadata = {"name": TEXT, "namespace": TEXT, "labels": TEXT, "annotations": None}
    selector = _shape_of(inspect.type_info(LabelSelector))
    if key == PDB:
        spec = {"selector": selector, "minAvailable": TEXT, "maxUnavailable": TEXT}
        return {"metadata": metadata, "spec": spec}
    if kind is None:
        return {"metadata": metadata, "spec": {"deviceRef": TEXT, "strategy": TEXT, "action": None}}
    shape: Shape = {
        "metadata": metadata,
        "spec": {
            **dict.fromkeys(
                ("nodeName", "nodeSelector", "schedulerName", "runtimeClassName"), TEXT
            ),
            **dict.fromkeys(("volumes", "priorityClassName", *_NEIGHBOURS)),
            "containers": [{}],
            "affinity": _shape_of(inspect.type_info(Affinity)),
            "tolerations": [
                {**_shape_of(inspect.type_info(Toleration)), "tolerationSeconds": None}
            ],
            "topologySpreadConstraints": [_shape_of(inspect.type_info(SpreadConstraint))],
        },
    }
    if kind.is_custom:
        # We do not know which other keys are right around its template.
        return shape
    for step in reversed(kind.template):
        shape = {step: shape, "metadata": metadata} if step == "spec" else {step: shape}
    if kind.has_scale:
        shape["spec"] |= {"replicas": TEXT, "selector": selector if kind.group else TEXT}
    return shape


def _shape_of(info: inspect.Type) -> Shape:
    match info:
        case inspect.StructType():
            return {
                each.encode_name: _VALUES.get((info.cls, each.encode_name))
                or (_OPERATORS if each.name == "operator" else _shape_of(each.type))
                for each in info.fields
            }
        case inspect.VarTupleType():
            return [_shape_of(info.item_type)]
        case inspect.UnionType():
            return _shape_of(info.types[0])
    return TEXT


def _walk(value: Any, shape: Shape, steps: Steps) -> Iterator[Violation]:
    if shape is None:
        return
    if isinstance(value, str):
        if _TEMPLATE.search(value):
            problem = f"is {quoted(value)}, which looks like a template that was not rendered."
            yield _typo(steps, problem, "check the output of helm template, kustomize or envsubst.")
        elif isinstance(shape, tuple) and value and value not in shape:
            yield _typo(steps, f"cannot be {quoted(value)}.", f"use {listed(shape, 'or')}.")
    elif isinstance(value, list) and isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _walk(item, shape[0], (*steps, index))
    elif isinstance(value, dict) and shape is TEXT:
        for key, item in value.items():
            yield from _walk(key if _TEMPLATE.search(key) else item, TEXT, (*steps, key))
    elif isinstance(value, dict) and isinstance(shape, dict):
        for key, item in value.items():
            if key in shape:
                is_plain = shape[key] is TEXT and type(item) is str and not _TEMPLATE.search(item)
                if not is_plain:
                    yield from _walk(item, shape[key], (*steps, key))
            elif fix := _fix_for(key[:MAX_SHOWN], tuple(shape)):
                yield _typo(
                    (*steps, key), "is no field of Kubernetes, so it would have no effect.", fix
                )


@lru_cache(maxsize=4096)
def _fix_for(key: str, known: tuple[str, ...]) -> str | None:
    """Other unknown keys pass, since they may be from a newer Kubernetes."""
    if key in _PLACEMENT_KEYS:
        inside = "affinity, in " if key.endswith("Affinity") else ""
        return f"move it into {inside}the Pod's spec, beside containers."
    if key == REQUIRED:
        return "move it under nodeAffinity, podAffinity or podAntiAffinity."
    by_lower_case = {each.lower(): each for each in known}
    plain = re.sub(r"[\s_-]", "", key.lower())
    close = get_close_matches(plain, by_lower_case, n=1, cutoff=0.8)
    # Such as requiredDuringScheduling, without its long tail.
    close = close or [each for each in by_lower_case if len(plain) > 7 and each.startswith(plain)]
    return f'write "{by_lower_case[close[0]]}".' if close else None


def _typo(steps: Steps, problem: str, fix: str) -> Violation:
    return Violation(path=format_path(steps), problem=problem, fix=fix, value=None)
