"""One view over a Pod and every built-in kind that makes Pods."""

from collections.abc import Hashable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from webhook.kube.decode import mapping_at, read, without_nulls
from webhook.model.objects import REQUIRED, Json, Labels, ObjectMeta, PodSpec, PodTemplate
from webhook.model.paths import Steps, value_at


class WorkloadKind(Struct, frozen=True):
    group: str
    name: str
    # The way to the Pod template. A Pod is its own template.
    template: Steps


_TEMPLATE = ("spec", "template")
KINDS = {
    (kind.group, kind.name): kind
    for kind in (
        WorkloadKind("", "Pod", ()),
        WorkloadKind("", "ReplicationController", _TEMPLATE),
        WorkloadKind("apps", "Deployment", _TEMPLATE),
        WorkloadKind("apps", "ReplicaSet", _TEMPLATE),
        WorkloadKind("apps", "StatefulSet", _TEMPLATE),
        WorkloadKind("apps", "DaemonSet", _TEMPLATE),
        WorkloadKind("batch", "Job", _TEMPLATE),
        WorkloadKind("batch", "CronJob", ("spec", "jobTemplate", *_TEMPLATE)),
    )
}


class AffinityTerm(Struct, frozen=True):
    """One required Pod affinity or anti-affinity term."""

    side: str
    path: str
    body: Json

    @property
    def value(self) -> Hashable:
        return self.side, msgspec.json.encode(without_nulls(self.body), order="sorted")


class Workload(Struct, frozen=True):
    kind: WorkloadKind
    meta: ObjectMeta
    # The labels and the spec that its Pods get.
    labels: Labels
    pod: PodSpec
    # True for a Pod that already runs somewhere, whose `nodeName` is a fact and not a wish.
    bound: bool
    raw: Json

    @property
    def is_pod(self) -> bool:
        return not self.kind.template

    @property
    def names_a_node(self) -> bool:
        return bool(self.pod.node_name) and not self.bound

    def spec_path(self, field: str) -> str:
        return ".".join((*map(str, self.kind.template), "spec", field))

    def label_steps(self, key: str) -> Steps:
        return (*self.kind.template, "metadata", "labels", key)

    def required_affinity_terms(self) -> Iterator[AffinityTerm]:
        affinity = self.pod.affinity
        for side, terms in (
            ("podAffinity", affinity.pod_affinity.required),
            ("podAntiAffinity", affinity.pod_anti_affinity.required),
        ):
            for index, body in enumerate(terms):
                path = self.spec_path(f"affinity.{side}.{REQUIRED}[{index}]")
                yield AffinityTerm(side, path, body)


def read_workload(kind: WorkloadKind, raw: Any, *, stored: bool = False) -> Workload:
    """`stored` says that the object exists already, as on an update."""
    template = read(raw, kind.template, PodTemplate)
    return Workload(
        kind,
        read(raw, ("metadata",), ObjectMeta),
        template.metadata.labels,
        template.spec,
        stored and not kind.template and bool(template.spec.node_name),
        raw,
    )


def keeps_template(kind: WorkloadKind, new: Any, old: Any) -> bool:
    """Whether an update leaves alone all that we judge: for a Pod, its tolerations."""
    steps = kind.template or ("spec", "tolerations")
    mapping_at(new, steps[:-1])
    return isinstance(old, dict) and bool(value_at(new, steps) == value_at(old, steps))
