"""One workload's placement, worked out once for all the rules that ask about it."""

from functools import cached_property

from webhook.model.node_table import NodeSet
from webhook.model.snapshot import Snapshot
from webhook.model.workload import Workload
from webhook.placement import scheduler
from webhook.placement.candidate import Candidate, candidate_of
from webhook.placement.devices import PROVIDER, PROVIDER_LABEL, DeviceNodes
from webhook.placement.filters.base import Exclusion
from webhook.placement.view import Allowance, View

# For all the placement rules of one review together. A step is about half a microsecond.
ADMISSION_STEPS = 15_000


class Question:
    def __init__(
        self,
        workload: Workload,
        namespace: str,
        snapshot: Snapshot,
        devices: DeviceNodes,
        steps: float = ADMISSION_STEPS,
    ) -> None:
        self.workload = workload
        self.namespace = namespace
        self.snapshot = snapshot
        self.devices = devices
        self._steps = steps

    @cached_property
    def view(self) -> View:
        view = View(self.snapshot, Allowance(self._steps))
        view.leave_out_pods_of(self.workload, self.namespace)
        return view

    @cached_property
    def pod(self) -> Candidate:
        return candidate_of(self.workload, self.namespace, self.snapshot)

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        view = self.view
        return scheduler.exclusions(self.pod, view)

    @cached_property
    def feasible(self) -> NodeSet:
        return scheduler.remaining(self.view, self.exclusions)

    @cached_property
    def device_nodes(self) -> NodeSet:
        table = self.view.table
        described = table.all if self.devices.labels else 0
        for key, value in self.devices.labels.items():
            described &= table.labelled(key, value)
        return described | table.labelled(PROVIDER_LABEL, PROVIDER)
