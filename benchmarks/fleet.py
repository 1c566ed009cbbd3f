"""A large, regular fleet: Nodes, Deployments with their ReplicaSets, budgets and Pods."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from webhook.core.cvk.label import DRAIN_SAFE
from webhook.core.model.objects import HOSTNAME_LABEL, ZONE_LABEL, Json
from webhook.core.snapshot.resources import RESOURCES
from webhook.core.snapshot.state import Snapshot, Source
from webhook.lab.nodes import device_node

REPLICAS = 15
NAMESPACES = 20


@dataclass(frozen=True)
class Fleet:
    nodes: int
    replicas: int = REPLICAS
    # `labels` makes StatefulSets, whose Pods each have their own. `specs` makes those differ too.
    differ: str | None = None

    @property
    def workloads(self) -> int:
        return 2 * self.nodes

    def objects(self) -> Iterator[Json]:
        for number in range(NAMESPACES):
            yield _object("v1", "Namespace", "", f"team-{number}", {})
        for number in range(self.nodes):
            node = device_node(f"sw-{number}", f"zone-{number % 10}")
            node["metadata"]["labels"]["topology.cisco.vk/site"] = f"site-{number // 10}"
            yield node
        for number in range(self.workloads):
            yield from self._workload(number)

    def snapshot(self) -> Snapshot:
        snapshot, by_kind = Snapshot(Source.CLUSTER), {each.kind: each for each in RESOURCES}
        for raw in self.objects():
            resource, metadata = by_kind[raw["kind"]], raw["metadata"]
            key = metadata.get("namespace", ""), metadata["name"]
            snapshot.put(resource.plural, key, resource.read(raw))
        return snapshot

    def _workload(self, number: int) -> Iterator[Json]:
        top = deployment(number)
        top["spec"]["replicas"] = self.replicas
        namespace, name = top["metadata"]["namespace"], top["metadata"]["name"]
        pdb = {"maxUnavailable": 1, "selector": top["spec"]["selector"]}
        top["spec"]["replicas"] = self.replicas
        replica_set = _object("apps/v1", "ReplicaSet", namespace, f"{name}-5d4f", top["spec"], top)
        owners = [{**top, "kind": "StatefulSet"}] if self.differ else [top, replica_set]
        yield from owners
        healthy = dict.fromkeys(("currentHealthy", "expectedPods"), self.replicas)
        status = {**healthy, "desiredHealthy": self.replicas - 1, "disruptionsAllowed": 1}
        yield {
            **_object("policy/v1", "PodDisruptionBudget", namespace, name, pdb),
            "status": status,
        }
        template = top["spec"]["template"]
        for replica in range(self.replicas):
            token = f"kube-api-access-{number}-{replica}"
            spec = {
                **template["spec"],
                "nodeName": f"sw-{(number * self.replicas + replica) % self.nodes}",
                "tolerations": DEFAULT_TOLERATIONS,
                "volumes": [{"name": token, "projected": {"sources": TOKEN_SOURCES}}],
            }
            if self.differ == "specs":
                spec["nodeSelector"] = {**spec["nodeSelector"], HOSTNAME_LABEL: spec["nodeName"]}
            pod = _object("v1", "Pod", namespace, f"{name}-5d4f-{replica}", spec, owners[-1])
            added = {"pod-template-hash": "5d4f"}
            if self.differ:
                added = {
                    "controller-revision-hash": f"{name}-5d4f",
                    "statefulset.kubernetes.io/pod-name": pod["metadata"]["name"],
                    "apps.kubernetes.io/pod-index": str(replica),
                }
            pod["metadata"]["labels"] = template["metadata"]["labels"] | added
            yield {**pod, "status": _RUNNING}


def deployment(number: int, **placement: object) -> Json:
    name = f"app-{number}"
    selector = {"matchLabels": {"app.kubernetes.io/part-of": "edge", "app": name}}
    container = {
        "name": "main",
        "image": f"flash:{name}.tar",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{number}-{n}"} for n in range(10)],
        "resources": {"requests": {"memory": f"{16 + number % 32}Mi"}},
    }
    spread = {"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "ScheduleAnyway"}
    pod = {
        "containers": [container],
        "nodeSelector": {"provider": "cisco-apphosting"},
        "topologySpreadConstraints": [{**spread, "labelSelector": selector}],
        **placement,
    }
    template = {
        "metadata": {"labels": {**selector["matchLabels"], DRAIN_SAFE: "true"}},
        "spec": pod,
    }
    spec = {"replicas": REPLICAS, "selector": selector, "template": template}
    return _object("apps/v1", "Deployment", f"team-{number % NAMESPACES}", name, spec)


def _object(
    api_version: str, kind: str, namespace: str, name: str, spec: Json, owner: Json | None = None
) -> Json:
    uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{kind}/{namespace}/{name}"))
    metadata: Json = {"name": name, "namespace": namespace, "uid": uid}
    if owner is not None:
        named = {key: owner["metadata"][key] for key in ("name", "uid")}
        typed = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [{**named, **typed, "controller": True}]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute"}
    for name in ("not-ready", "unreachable")
]
TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]
_RUNNING = {
    "phase": "Running",
    "conditions": [
        {"type": name, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
        for name in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    ],
}
