"""Compact records of what a cluster holds. None has an environment value or a password."""

from webhook.model.objects import (
    Labels,
    LabelSelector,
    OwnerReference,
    PodSpec,
    Record,
    Taint,
    Toleration,
)
from webhook.model.text import quoted


class Node(Record, frozen=True):
    name: str
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()


class PodShape(Record, frozen=True, gc=True, weakref=True):
    """What a workload's Pods have in common. They share one of these."""

    labels: Labels
    spec: PodSpec
    owner: OwnerReference | None


class Pod(Record, frozen=True):
    namespace: str
    name: str
    node: str
    phase: str
    is_terminating: bool
    shape: PodShape

    @property
    def is_active(self) -> bool:
        """CVK's meaning: it counts against its Node until it has finished or is gone."""
        return self.is_terminating or self.phase not in ("Succeeded", "Failed")


class Budget(Record, frozen=True):
    name: str
    # None selects nothing, and an empty one selects the whole namespace.
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None

    @property
    def title(self) -> str:
        return f"PodDisruptionBudget {quoted(self.name)}"


class Autoscaler(Record, frozen=True):
    name: str
    # The kind and the name of the workload that it scales.
    target: tuple[str, str]
    min_replicas: int


class RuntimeClass(Record, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class CvkObject(Record, frozen=True):
    """A CiscoDevice, or an operation on devices."""

    labels: Labels
    phase: str
    # For a CiscoDevice, its Node. For an upgrade or an action, its CiscoDevice.
    subject: str
