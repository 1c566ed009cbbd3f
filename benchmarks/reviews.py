"""AdmissionReviews as the API server sends them. No two have the same name, labels or spec."""

import json
import uuid
from collections.abc import Callable

from benchmarks.fleet import DEFAULT_TOLERATIONS, TOKEN_SOURCES, Fleet, deployment
from webhook.core.kube.defaults import with_defaults
from webhook.core.kube.kinds import KINDS
from webhook.core.model.objects import HOSTNAME_LABEL, REQUIRED, ZONE_LABEL, Json

VARIANTS = 2000
_TERM = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "other"}}}
_VIOLATIONS: tuple[Json, ...] = (
    {"schedulerName": "bin-packer"},
    {"nodeName": "sw-1"},
    {"tolerations": [*DEFAULT_TOLERATIONS, {"operator": "Exists"}]},
    {"affinity": {"podAntiAffinity": {REQUIRED: [_TERM]}}},
)


def clean_pod(number: int, fleet: Fleet, **placement: object) -> Json:
    """In scope, since it does not rule devices out, so every rule runs."""
    top = deployment(number)
    container = top["spec"]["template"]["spec"]["containers"][0]
    container["resources"] = {"requests": {"memory": f"{8192 + number}Ki"}}
    token = f"kube-api-access-{number:05}"
    mount = {"name": token, "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io"}
    spec = {
        "containers": [{**container, "volumeMounts": [mount]}],
        "nodeSelector": {ZONE_LABEL: f"zone-{number % min(10, fleet.nodes)}"},
        "tolerations": DEFAULT_TOLERATIONS,
        "volumes": [{"name": token, "projected": {"sources": TOKEN_SOURCES}}],
        "priority": 0,
        **placement,
    }
    metadata = {**top["metadata"], "name": f"job-{number}", "labels": {"app": f"job-{number}"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def clean_deployment(number: int, fleet: Fleet) -> Json:
    """One that has a budget in the cache, is drain-safe, and has 15 replicas to place."""
    top = deployment(number % fleet.workloads)
    container = top["spec"]["template"]["spec"]["containers"][0]
    container["resources"] = {"requests": {"memory": f"{8192 + number}Ki"}}
    container["image"] = f"flash:app-{number}.tar"
    return top


def refused_pod(number: int, fleet: Fleet) -> Json:
    return clean_pod(number, fleet, **_VIOLATIONS[number % len(_VIOLATIONS)])


CASES: dict[str, Callable[[int, Fleet], Json]] = {
    "Clean Pod": clean_pod,
    "Clean Deployment": clean_deployment,
    "Refusal": refused_pod,
}


def review_of(manifest: Json) -> bytes:
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind, metadata = KINDS[group, manifest["kind"]], manifest["metadata"]
    stored = with_defaults(kind, manifest, metadata["namespace"])
    entry = {"manager": "kubectl", "operation": "Update", "fieldsV1": _fields_of(manifest["spec"])}
    stored["metadata"]["managedFields"] = [entry]
    typed = {"group": group, "version": version}
    request = {
        "uid": str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(manifest))),
        "kind": {**typed, "kind": kind.name},
        "resource": {**typed, "resource": kind.plural},
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "app-owner", "groups": ["system:authenticated"]},
        "object": stored,
        "oldObject": None,
        "dryRun": False,
    }
    review = {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}
    return json.dumps(review, separators=(",", ":")).encode()


def _fields_of(value: object) -> Json:
    if isinstance(value, list):
        named = (each for each in value if isinstance(each, dict) and "image" in each)
        return {f'k:{{"name":"{each["name"]}"}}': _fields_of(each) for each in named}
    items = value.items() if isinstance(value, dict) else ()
    return {f"f:{key}": _fields_of(item) for key, item in items}
