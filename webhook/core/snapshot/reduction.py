"""The record of a stored object that is past a limit, or cannot be read.

It keeps what can be relied on, and says where its gaps could change an answer.
"""

from typing import Any

from webhook.core.kube import limits
from webhook.core.kube.patch import without
from webhook.core.model.cluster import (
    Demand,
    Node,
    Pdb,
    Pod,
    PodShape,
    Reduced,
    ResourceKind,
    RuntimeClass,
)
from webhook.core.model.cvk import Device
from webhook.core.model.errors import FieldError
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json, LabelSelector, ObjectMeta, PodSpec
from webhook.core.model.paths import value_at
from webhook.core.model.text import shown
from webhook.core.model.workload import Workload
from webhook.core.snapshot.resources import Resource
from webhook.core.snapshot.state import Key

# Leaving these out loses nothing.
_UNREAD = frozenset({"managedFields", "images", "containerStatuses"})
# These say what a Pod takes of its Node, or which Pods it keeps away.
_OF_THE_NODE = frozenset({"containers", "initContainers", "resources", "overhead", "affinity"})
_ONE_POD = PodShape({}, PodSpec(), None, Demand({"pods": 1}, {"pods": 1}))


def record_of(
    resource: Resource, key: Key, raw: Json, left_out: tuple[Excess, ...] = ()
) -> tuple[Any, Reduced | None]:
    """`left_out` are the fields that were not parsed. Raises FieldError."""
    record = resource.read(raw)
    too_long = _excesses_of(record)
    if not (left_out or too_long):
        return record, None
    lost = [each for each in (*too_long, *left_out) if each.steps[-1] not in _UNREAD]
    is_pod_of_node = isinstance(record, Pod) and any(_bears_on_node(e, record) for e in lost)
    reduced = _reduced(
        resource,
        key,
        str((lost or left_out)[0]),
        has_gaps=bool(lost),
        node=record.node if is_pod_of_node and record.is_active else "",
    )
    if not lost:
        return record, reduced
    if not resource.is_namespaced:
        # Every namespace would rely on it. A whole Node still serves the fence, by its name.
        return (record if isinstance(record, Node) and not left_out else None), reduced
    return resource.read(without(raw, [each.steps for each in too_long])), reduced


def record_of_any(
    resource: Resource, key: Key, raw: Json, left_out: tuple[Excess, ...]
) -> tuple[Any, Reduced | None]:
    """Never raises. Every replica sees the same object, so a crash would blind them all at once."""
    try:
        return record_of(resource, key, raw, left_out)
    except Exception as error:
        cause = error if isinstance(error, FieldError) else type(error).__name__
        return unreadable_record(resource, key, raw, str(cause))


def unreadable_record(resource: Resource, key: Key, raw: Json, problem: str) -> tuple[Any, Reduced]:
    """Enough to count a Pod against its Node, and to name the others."""
    namespace, name = key
    node, kind = _text(raw, "spec", "nodeName"), resource.workload_kind
    record: Any = None
    if resource.plural == ResourceKind.PODS:
        phase, uid = _text(raw, "status", "phase"), _text(raw, "metadata", "uid")
        is_terminating = bool(_text(raw, "metadata", "deletionTimestamp"))
        record = Pod(namespace, name, node, phase, is_terminating, _ONE_POD, uid)
    elif resource.plural == ResourceKind.DEVICES:
        record = Device(namespace, name, node or name)
    elif kind is not None:
        record = Workload(kind, ObjectMeta(name), {}, PodSpec(), False, LabelSelector(), 1, {})
    is_on_node = isinstance(record, Pod) and record.is_active
    return record, _reduced(resource, key, problem, has_gaps=True, node=node if is_on_node else "")


def _excesses_of(record: object) -> list[Excess]:
    match record:
        case Pod(shape=shape):
            return list(limits.check_template((), shape.labels, shape.spec))
        case Workload():
            return limits.check_workload(record)
        case Pdb():
            return limits.check_pdb(record)
        case Node():
            return limits.check_node(record)
        case RuntimeClass():
            return limits.check_runtime_class(record)
    return []


def _bears_on_node(excess: Excess, pod: Pod) -> bool:
    if excess.steps[-1] == "podAntiAffinity":
        terms = pod.shape.spec.affinity.pod_anti_affinity.required
        return any(term.reaches_beyond(pod.namespace) for term in terms)
    return excess.steps[-1] in _OF_THE_NODE


def _reduced(resource: Resource, key: Key, problem: str, *, has_gaps: bool, node: str) -> Reduced:
    problem = shown(problem.removesuffix("."))
    return Reduced(str(resource.plural), resource.kind, *key, problem, has_gaps, node)


def _text(raw: Json, *steps: str) -> str:
    value = value_at(raw, steps)
    return value if isinstance(value, str) else ""
