"""One view over a Pod and every built-in kind that makes Pods."""

from collections.abc import Hashable

import msgspec
from msgspec import Struct

from webhook.core.model.objects import (
    REQUIRED,
    Json,
    Labels,
    LabelSelector,
    ObjectMeta,
    PodAffinityTerm,
    PodSpec,
)
from webhook.core.util.paths import Steps, format_path
from webhook.core.util.text import quoted


class WorkloadKind(Struct, frozen=True):
    group: str
    name: str
    # The way to the Pod template. A Pod is its own template.
    template: Steps
    has_scale: bool = False

    @property
    def spec_path(self) -> str:
        return _SPEC_PATHS[self.name]

    @property
    def resource(self) -> str:
        return f"{self.name.lower()}s"


_TEMPLATE = ("spec", "template")
KINDS = {
    (kind.group, kind.name): kind
    for kind in (
        WorkloadKind("", "Pod", ()),
        WorkloadKind("", "ReplicationController", _TEMPLATE, has_scale=True),
        WorkloadKind("apps", "Deployment", _TEMPLATE, has_scale=True),
        WorkloadKind("apps", "ReplicaSet", _TEMPLATE, has_scale=True),
        WorkloadKind("apps", "StatefulSet", _TEMPLATE, has_scale=True),
        WorkloadKind("apps", "DaemonSet", _TEMPLATE),
        WorkloadKind("batch", "Job", _TEMPLATE),
        WorkloadKind("batch", "CronJob", ("spec", "jobTemplate", *_TEMPLATE)),
    )
}

_SPEC_PATHS = {each.name: format_path((*each.template, "spec")) for each in KINDS.values()}
POD = KINDS["", "Pod"]


class AffinityTerm(Struct, frozen=True):
    """One required Pod affinity or anti-affinity term."""

    side: str
    path: str
    body: PodAffinityTerm

    @property
    def value(self) -> Hashable:
        return self.side, msgspec.json.encode(self.body, order="sorted")


class Workload(Struct, frozen=True, gc=False):
    kind: WorkloadKind
    meta: ObjectMeta
    # The labels and the spec that its Pods get.
    labels: Labels
    pod: PodSpec
    # True for a Pod that already runs somewhere, whose `nodeName` is a fact and not a wish.
    bound: bool
    # Read for Deployments and ReplicaSets only.
    selector: LabelSelector
    # How many Pods it wants. For a kind with no scale, how many it has.
    replicas: int
    # Empty in the snapshot, which keeps no whole objects.
    raw: Json
    # A StatefulSet with `volumeClaimTemplates`.
    claims_volumes: bool = False

    @property
    def name(self) -> str:
        return self.meta.name or self.meta.generate_name

    @property
    def title(self) -> str:
        return f"{self.kind.name} {quoted(self.name)}"

    @property
    def is_pod(self) -> bool:
        return not self.kind.template

    @property
    def names_a_node(self) -> bool:
        return bool(self.pod.node_name) and not self.bound

    def spec_path(self, *field: str) -> str:
        return ".".join((self.kind.spec_path, *field))

    def label_steps(self, key: str) -> Steps:
        return (*self.kind.template, "metadata", "labels", key)

    def required_affinity_terms(self) -> list[AffinityTerm]:
        near, apart = self.pod.affinity.pod_affinity, self.pod.affinity.pod_anti_affinity
        if not (near.required or apart.required):
            return []
        return [
            AffinityTerm(side, self.spec_path(f"affinity.{side}.{REQUIRED}[{index}]"), body)
            for side, terms in (("podAffinity", near.required), ("podAntiAffinity", apart.required))
            for index, body in enumerate(terms)
        ]
