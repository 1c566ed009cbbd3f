"""Objects that the API server accepts, and that are past our limits or odd to read."""

import json

from tests.build import HOSTNAME, ON_LINUX, REQUIRED, WILDCARD, workload


def keys(count, value=""):
    return {f"k{n}": value for n in range(count)}


def repelling(count, **term):
    absent = ({"key": f"k{n}", "operator": "DoesNotExist"} for n in range(count))
    terms = [
        {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [each]}, **term}
        for each in absent
    ]
    return {"podAntiAffinity": {REQUIRED: terms}}


def selector_by_terms(count):
    terms = [{"matchExpressions": [{"key": f"t{n}", "operator": "Exists"}]} for n in range(count)]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    return workload(name="heavy", nodeSelector={"provider": "cisco-apphosting", **keys(count)}, affinity=affinity)  # fmt: skip


def wildcards(count, kind="Pod", **pod):
    return workload(kind, "heavy", tolerations=[WILDCARD] * count, **pod)


def with_env(count, kind="Pod", image="flash:a.tar", **pod):
    container = {"name": "main", "image": image, "env": [{"name": "a"}] * count}
    return workload(kind, "heavy", containers=[container], **pod)


def with_init_containers(count):
    containers = [
        {"name": f"c{n}", "image": "a", "resources": {"limits": {f"a.b/r{n}": "1"}}}
        for n in range(count)
    ]
    return workload(
        "Pod",
        "heavy",
        initContainers=containers,
        nodeSelector=ON_LINUX,
        automountServiceAccountToken=False,
    )


def with_raw_fields(manifest, text, metadata=None):
    """As JSON text. The API server passes `fieldsV1` through as it is."""
    entry = {"manager": "a", "operation": "Update", "apiVersion": manifest["apiVersion"]}
    entry |= {"fieldsType": "FieldsV1", "fieldsV1": "RAW"}
    (metadata or manifest["metadata"])["managedFields"] = [entry]
    return json.dumps(manifest).replace('"RAW"', text)


def nested(depth):
    return '{"f:a":' * depth + "{}" + "}" * depth
