"""The shape of a rule.

A rule is a pure function from a case and its own settings to violations. Scope, actions,
overrides, exceptions, the update rule and reporting are the engine's business.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Struct

from webhook.kube.workload import Workload
from webhook.model.findings import Action, Violation
from webhook.model.objects import Record
from webhook.model.snapshot import Snapshot
from webhook.placement.devices import OS_LABEL, DeviceNodes, targets_devices


class Settings(Record, frozen=True):
    """A rule's own policy keys. Its fields give the schema, the defaults and the help text."""


class WorkloadCase(Struct, frozen=True):
    workload: Workload
    devices: DeviceNodes
    snapshot: Snapshot

    @property
    def targets_devices(self) -> bool:
        return targets_devices(self.workload.pod, self.devices, self.snapshot.nodes)

    @property
    def off_device_hint(self) -> str:
        """A second way out, offered only where it would be admitted and would schedule."""
        pod = self.workload.pod
        works = (
            OS_LABEL in self.devices.absent_labels
            and pod.uses_default_scheduler
            and not pod.node_name
            and not self.targets_devices
        )
        return f" If this is not for devices, add nodeSelector {OS_LABEL}: linux." if works else ""


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule(Generic[S]):
    id: str
    # Completes "Finds ...".
    finds: str
    why: str
    default: Action
    settings: type[S]
    on_workload: Callable[[WorkloadCase, S], Iterable[Violation]]
    # Stay quiet about a field that another rule refuses: one cause needs one finding.
    defers_to_refusals: bool = False
