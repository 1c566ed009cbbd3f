"""The fleet's readiness as the cache shows it, and who stands in its way. No device is read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from webhook.core.forecast.device import Forecast, Forecaster
from webhook.core.forecast.fleet import all_devices
from webhook.core.forecast.workloads import BlockingWorkload, blocking_workloads
from webhook.core.model.cvk import DrainTerms, FleetPolicy
from webhook.core.model.findings import BLOCKS_UPGRADE, Action, Finding
from webhook.core.model.objects import ZONE_LABEL, OwnerReference
from webhook.core.model.obstacles import NoteKind, Outcome, Reason
from webhook.core.model.readings import Fetched
from webhook.core.model.text import counted, shown, some_of
from webhook.core.scheduling.devices import DeviceNodes
from webhook.core.snapshot.state import Snapshot

# For one device. Reviews wait while it is forecast.
_STEPS = 60_000
# These pass by themselves, or are not the owner's to fix.
_NOT_THE_OWNERS = Reason.POD_TERMINATING, NoteKind.BAD_NODE


def drain_terms(fleet: FleetPolicy | None) -> DrainTerms | None:
    """All that CVK's administrator allows. Where that is not known, drains in every namespace."""
    return DrainTerms() if fleet is None or fleet.workload_drain.enabled else None


@dataclass
class Standing:
    # By outcome and zone.
    devices: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Its messages name nothing of another namespace.
    blocking: list[BlockingWorkload] = field(default_factory=list)
    # By `BlockingWorkload.owner`, for every workload that has a Pod on a device.
    references: dict[str, OwnerReference] = field(default_factory=dict)
    # The owners that have a Pod on a device that could not be judged in full.
    in_doubt: set[str] = field(default_factory=set)

    def work_out(self, snapshot: Snapshot, described: DeviceNodes, now: datetime) -> Iterator[None]:
        """In short steps, between which the snapshot may change. Raises MissingStateError."""
        fleet = snapshot.fleet_policy
        forecaster = Forecaster(
            snapshot, Fetched(fleet_policy=fleet), drain_terms(fleet), now, _STEPS
        )
        devices = all_devices(snapshot, described)
        yield
        pods = snapshot.pods_on(each.node for each in devices)
        troubled: list[Forecast] = []
        for device in devices:
            yield
            check = forecaster.check(device, snapshot.as_they_are_now(pods.pop(device.node, [])))
            forecast, node = check.forecast(), snapshot.nodes.get(device.node)
            zone = (node.labels if node else device.labels).get(ZONE_LABEL, "")
            self.devices[forecast.outcome, zone] += 1
            for each in check.device_pods:
                self.references[each.owner] = each.owner_reference
                if check.is_open:
                    self.in_doubt.add(each.owner)
            if forecast.outcome is not Outcome.COMPLETES:
                troubled.append(_of_owners(forecast))
        yield
        self.blocking = blocking_workloads(troubled, for_owners=True)


def _of_owners(forecast: Forecast) -> Forecast:
    notes = [
        each
        for each in forecast.notes
        if each.kind not in _NOT_THE_OWNERS
        and (each.kind, each.outcome) != (NoteKind.ROLLING_OUT, Outcome.MAY_STALL)
    ]
    blockers = [each for each in forecast.blockers if each.reason not in _NOT_THE_OWNERS]
    return replace(forecast, namespace="", blockers=blockers, notes=notes)


def as_finding(workload: BlockingWorkload) -> Finding:
    first, *others = workload.causes
    verb = "may hold up" if workload.outcome is Outcome.MAY_STALL else "blocks"
    names = some_of(list(map(shown, workload.devices)), 5)
    devices = f"{counted(len(workload.devices), 'device')} ({names})"
    more = dict.fromkeys(each.reason for each in others if each.reason != first.reason)
    also = f" Also: {', '.join(more)}." if more else ""
    return Finding(
        rule=BLOCKS_UPGRADE,
        action=Action.WARN,
        path="",
        message=f"It {verb} the upgrade of {devices}. {first.reason}: {first.message}{also}",
        fix=first.fix,
    )
