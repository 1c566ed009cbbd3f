"""Each list, map and number that we read, as a function that grows it in a manifest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from webhook.core.kube import limits
from webhook.core.model.limits import MAX_DEPTH, MAX_VALUES
from webhook.core.model.objects import HOSTNAME_LABEL, PREFERRED, REQUIRED, ZONE_LABEL, Json
from webhook.core.model.paths import Steps

# JSON that is nested too deep for Python to write stands in a manifest as this, with its depth.
DEEP = "deep:"
_WORKLOADS = ("Pod", "Deployment")
_APART = ("affinity", "podAntiAffinity")
_NODE_TERMS = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")


@dataclass(frozen=True)
class Field:
    name: str
    steps: Steps
    make: Callable[[int], Any]
    # The size at which it meets its own limit, or nearly the one on all values.
    limit: int
    # For a workload, `steps` start at its Pod template, and `whole` says that they do not.
    kinds: tuple[str, ...] = _WORKLOADS
    whole: bool = False
    # Where the API server's limit is not the one on bytes.
    most: int | None = None

    def grow(self, manifest: Json, size: int) -> None:
        holder: Any = manifest
        if manifest["kind"] == "Deployment" and not self.whole:
            holder = manifest["spec"]["template"]
        for step in self.steps[:-1]:
            holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
        value, earlier = self.make(size), holder.get(self.steps[-1])
        if isinstance(earlier, dict) and isinstance(value, dict):
            value = earlier | value
        elif isinstance(earlier, list):
            value = earlier + value
        holder[self.steps[-1]] = value


def _map(value: str = "", prefix: str = "k") -> Callable[[int], Json]:
    return lambda size: {f"{prefix}{n}": value for n in range(size)}


def _list(item: Callable[[int], Any]) -> Callable[[int], list[Any]]:
    return lambda size: list(map(item, range(size)))


def _absent(n: int) -> Json:
    return {"key": f"k{n}", "operator": "DoesNotExist"}


def _values(size: int, key: str = "app", operator: str = "NotIn") -> Json:
    return {"key": key, "operator": operator, "values": [f"v{n}" for n in range(size)]}


def _term(n: int, **keys: Any) -> Json:
    selector = {"matchExpressions": [_absent(n)]}
    return {"topologyKey": HOSTNAME_LABEL, "labelSelector": selector, **keys}


def _spread(n: int, **keys: Any) -> Json:
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {**_term(n), **hard, "topologyKey": f"k{n}" if n else ZONE_LABEL, **keys}


def _container(n: int) -> Json:
    resources = {"limits": {f"a.b/r{n % limits.RESOURCE_NAMES}": "1"}}
    return {"name": f"c{n}", "image": "a", "resources": resources, "restartPolicy": "Always"}


def _pod(name: str, steps: Steps, make: Callable[[int], Any], limit: int) -> Field:
    return Field(name, ("spec", *steps), make, limit)


def _other(kind: str, steps: Steps, make: Callable[[int], Any], limit: int, **keys: Any) -> Field:
    name = f"{kind} {'.'.join(map(str, steps[1:] or steps))}"
    return Field(name, steps, make, limit, (kind,), whole=True, **keys)


def _managed(fields: Any) -> list[Json]:
    return [{"manager": "a", "fieldsV1": fields}]


_MAIN = ("containers", 0)
_PDB, _MANY = "PodDisruptionBudget", MAX_VALUES - 500
_MANAGED, _DIGITS = ("metadata", "managedFields"), 100_000
FIELDS = [
    Field("labels", ("metadata", "labels"), _map(), limits.LABELS - 4),
    Field("annotations", ("metadata", "annotations"), _map(), 30_000, most=40_000),
    Field("owners", ("metadata", "ownerReferences"), _list(lambda n: {"uid": f"{n}"}), _MANY // 2),
    Field("managedFields", _MANAGED, lambda n: _managed({f"{k}": {} for k in range(n)}), 20_000),
    Field("depth", _MANAGED, lambda n: _managed(f"{DEEP}{n}"), MAX_DEPTH - 10, most=9990),
    Field("deep values", _MANAGED, lambda n: _managed([f"{DEEP}1100"] * n), 10),
    _pod("nodeSelector", ("nodeSelector",), _map(), limits.LABELS - 1),
    _pod(
        "wildcards", ("tolerations",), _list(lambda _: {"operator": "Exists"}), limits.TOLERATIONS
    ),
    _pod("tolerations", ("tolerations",), _list(lambda n: {"key": f"k{n}"}), limits.TOLERATIONS),
    _pod("volumes", ("volumes",), _list(lambda n: {"name": f"v{n}"}), limits.VOLUMES),
    _pod("containers", ("containers",), _list(_container), limits.CONTAINERS - 1),
    _pod("initContainers", ("initContainers",), _list(_container), limits.CONTAINERS),
    _pod("requests", (*_MAIN, "resources", "limits"), _map("1", "a.b/r"), limits.RESOURCE_NAMES),
    _pod("overhead", ("overhead",), _map("1", "a.b/r"), limits.RESOURCE_NAMES),
    _pod("digits", (*_MAIN, "resources", "limits", "memory"), lambda n: "1" * n, _DIGITS),
    _pod("ports", (*_MAIN, "ports"), _list(lambda n: {"hostPort": n + 1}), limits.HOST_PORTS),
    _pod("env", (*_MAIN, "env"), _list(lambda _: {"name": "a"}), _MANY // 2),
    _pod("args", (*_MAIN, "args"), _list(lambda _: ",,"), _MANY),
    _pod("image", (*_MAIN, "image"), lambda n: "@é" * n, 100_000),
    _pod("gates", ("schedulingGates",), _list(lambda n: {"name": f"{n}"}), _MANY // 2),
    _pod("claims", ("resourceClaims",), _list(lambda n: {"name": f"{n}"}), _MANY // 2),
    _pod(
        "node terms",
        _NODE_TERMS,
        _list(lambda n: {"matchExpressions": [_absent(n)]}),
        limits.NODE_TERMS,
    ),
    _pod(
        "node requirements",
        _NODE_TERMS,
        lambda n: [{"matchExpressions": _list(_absent)(n)}],
        limits.REQUIREMENTS,
    ),
    _pod(
        "node values",
        _NODE_TERMS,
        lambda n: [{"matchExpressions": [_values(n, HOSTNAME_LABEL, "In")]}],
        limits.SELECTOR_VALUES,
    ),
    _pod("affinity", ("affinity", "podAffinity", REQUIRED), _list(_term), limits.POD_TERMS),
    _pod(
        "anti-affinity",
        (*_APART, REQUIRED),
        _list(lambda n: _term(n, namespaceSelector={})),
        limits.POD_TERMS,
    ),
    _pod(
        "preferences",
        (*_APART, PREFERRED),
        _list(lambda n: {"weight": 1, "podAffinityTerm": _term(n)}),
        limits.POD_TERMS,
    ),
    _pod(
        "term values",
        (*_APART, REQUIRED),
        lambda n: [_term(0, labelSelector={"matchExpressions": [_values(n, operator="In")]})],
        limits.SELECTOR_VALUES,
    ),
    _pod(
        "term namespaces",
        (*_APART, REQUIRED),
        lambda n: [_term(0, namespaces=list(_map()(n)))],
        limits.SELECTOR_VALUES,
    ),
    _pod("spread", ("topologySpreadConstraints",), _list(_spread), limits.POD_TERMS),
    _pod(
        "spread keys",
        ("topologySpreadConstraints",),
        lambda n: [_spread(0, matchLabelKeys=list(_map()(n)))],
        limits.REQUIREMENTS - 1,
    ),
    _other("Deployment", ("spec", "replicas"), int, 1000, most=2**31 - 1),
    _other("Deployment", ("spec", "selector", "matchExpressions"), _list(_absent), 999),
    _other(_PDB, ("spec", "selector", "matchLabels"), _map(), limits.REQUIREMENTS),
    _other(_PDB, ("spec", "selector", "matchExpressions"), _list(_absent), limits.REQUIREMENTS),
    _other(_PDB, ("spec", "maxUnavailable"), lambda n: "0" * n + "%", _DIGITS),
    _other("HorizontalPodAutoscaler", ("spec", "minReplicas"), int, 1000, most=2**31 - 1),
    _other("Node", ("metadata", "labels"), _map(), limits.NODE_LABELS - 10),
    _other("Node", ("status", "allocatable"), _map("1"), limits.NODE_LABELS - 10),
    _other("Node", ("status", "conditions"), _list(lambda n: {"type": f"{n}"}), _MANY // 2),
    _other(
        "Node",
        ("spec", "taints"),
        _list(lambda n: {"key": f"k{n}", "effect": "NoSchedule"}),
        limits.NODE_TAINTS,
    ),
    _other("Namespace", ("metadata", "labels"), _map(), _MANY),
    _other("RuntimeClass", ("scheduling", "nodeSelector"), _map(), limits.LABELS),
    _other("RuntimeClass", ("scheduling", "tolerations"), _list(lambda _: {}), limits.TOLERATIONS),
    _other("CiscoDevice", ("metadata", "labels"), _map(), _MANY),
    _other("CiscoDevice", ("status", "conditions"), _list(lambda _: {"type": ""}), _MANY // 2),
    _other(
        "IOSXESoftwareRollout",
        ("spec", "plan", "targets", "selector", "matchExpressions"),
        _list(_absent),
        limits.REQUIREMENTS,
    ),
]
