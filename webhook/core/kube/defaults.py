"""A workload as the API server would hand it to a webhook, for expressions that read any field."""

from typing import Any

from webhook.core.kube.decode import without_nulls
from webhook.core.kube.quantities import format_amount, thousandths
from webhook.core.kube.tolerations import ON_EVERY_POD, tolerates
from webhook.core.model.errors import FieldError
from webhook.core.model.objects import DEFAULT_SCHEDULER, Json, Taint, Toleration
from webhook.core.model.paths import value_at
from webhook.core.model.workload import WorkloadKind

_POD: Json = {
    "schedulerName": DEFAULT_SCHEDULER,
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "securityContext": {},
}
_ONLY_ON_A_POD: Json = {
    "enableServiceLinks": True,
    "serviceAccountName": "default",
    "serviceAccount": "default",
}
_CONTAINER: Json = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "resources": {},
}
_PROBE: Json = {
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
# Go writes none of these when it is empty or false.
_OMITTED = ("hostNetwork", "hostPID", "hostIPC")


def with_defaults(kind: WorkloadKind, raw: Json, namespace: str) -> Json:
    """A copy. What has the wrong type is left for the engine to name."""
    filled: Json = without_nulls(raw)
    if isinstance(filled.setdefault("metadata", {}), dict):
        filled["metadata"]["namespace"] = namespace
    if kind.has_scale and isinstance(filled.get("spec"), dict):
        filled["spec"].setdefault("replicas", 1)
    pod = value_at(filled, (*kind.template, "spec"))
    if not isinstance(pod, dict):
        return filled
    if account := pod.get("serviceAccountName") or pod.get("serviceAccount"):
        pod["serviceAccountName"] = pod["serviceAccount"] = account
    _fill(pod, _POD | ({} if kind.template else _ONLY_ON_A_POD))
    for container in (*_mappings(pod, "containers"), *_mappings(pod, "initContainers")):
        _fill_container(container, is_pod=not kind.template)
        for port in (
            _mappings(container, "ports") if pod.get("hostNetwork") and not kind.template else ()
        ):
            port.setdefault("hostPort", port.get("containerPort"))
    for volume in _mappings(pod, "volumes"):
        if volume.keys() == {"name"}:
            volume["emptyDir"] = {}
    for toleration in _mappings(pod, "tolerations"):
        _fill(toleration, {})
    if not kind.template and isinstance(pod.setdefault("tolerations", []), list):
        _add_default_tolerations(pod)
    return filled


def _fill(mapping: Json, defaults: Json) -> None:
    for key, value in list(mapping.items()):
        is_omitted = value is False and key in _OMITTED
        if value in ("", []) or is_omitted or (key, value) == ("nodeSelector", {}):
            del mapping[key]
    for key, value in defaults.items():
        mapping.setdefault(key, value.copy() if isinstance(value, dict) else value)


def _fill_container(container: Json, *, is_pod: bool) -> None:
    image = str(container.get("image", ""))
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    is_latest = "://" not in image and (tag == "latest" or not (tag or "@" in image))
    _fill(container, {**_CONTAINER, "imagePullPolicy": "Always" if is_latest else "IfNotPresent"})
    for port in _mappings(container, "ports"):
        port.setdefault("protocol", "TCP")
    for name in ("livenessProbe", "readinessProbe", "startupProbe"):
        if isinstance(probe := container.get(name), dict):
            _fill(probe, _PROBE)
            if isinstance(probe.get("httpGet"), dict):
                _fill(probe["httpGet"], {"path": "/", "scheme": "HTTP"})
    resources = container["resources"]
    if not isinstance(resources, dict) or not all(
        isinstance(e, dict | list) for e in resources.values()
    ):
        return
    for side in ("requests", "limits"):
        if isinstance(amounts := resources.get(side), dict):
            resources[side] = {name: _canonical(amount) for name, amount in amounts.items()}
    limits, requests = resources.get("limits"), resources.get("requests", {})
    if is_pod and limits and isinstance(limits, dict) and isinstance(requests, dict):
        resources["requests"] = limits | requests


def _canonical(amount: Any) -> Any:
    """As Kubernetes writes a quantity: 0.5 is 500m, and 1024Mi is 1Gi."""
    try:
        whole, rest = divmod(milli := thousandths({"": amount}, "")[""], 1000)
    except FieldError:
        return amount
    if rest:
        return f"{milli}m"
    if "e" in str(amount):
        return str(amount)
    if str(amount).endswith("i"):
        return format_amount("", whole)
    power = max(each for each in range(7) if whole % 1000**each == 0) if whole else 0
    return f"{whole // 1000**power}{' kMGTPE'[power].strip()}"


def _add_default_tolerations(pod: Json) -> None:
    own = [
        Toleration(str(each.get("key", "")), "Exists", "", str(each.get("effect", "")))
        for each in _mappings(pod, "tolerations")
    ]
    for added in ON_EVERY_POD:
        if not any(tolerates(each, Taint(key=added.key, effect=added.effect)) for each in own):
            keys = {"key": added.key, "operator": "Exists", "effect": added.effect}
            pod["tolerations"].append({**keys, "tolerationSeconds": 300})


def _mappings(parent: Json, key: str) -> list[Json]:
    items = parent.get(key)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
