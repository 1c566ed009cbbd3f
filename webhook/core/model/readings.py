"""What a device said, and what else was fetched for one question.

A reply holds Secret values, so a reading keeps none of its run options.
"""

from collections.abc import Callable
from datetime import datetime

from msgspec import Struct

from webhook.core.model.cluster import Pod, Reach
from webhook.core.model.cvk import Device, FleetPolicy
from webhook.core.model.findings import Answer
from webhook.core.model.objects import Labels, Sparse


class App(Sparse, frozen=True):
    id: str
    # Empty for an app that is configured and not installed.
    state: str = ""
    # With no hyphens, from an ID in CVK's form. Empty for any other ID.
    pod_uid: str = ""
    # `namespace/name`, where the labels are beyond doubt CVK's.
    pod: str = ""
    # How its ID and its labels contradict each other.
    contradiction: str = ""


class Room(Sparse, frozen=True):
    free: int
    total: int


class Reading(Sparse, frozen=True):
    time: datetime | None = None
    seconds: float = 0
    apps: tuple[App, ...] = ()
    nameless_entries: int = 0
    iox_enabled: bool | None = None
    # `cpuUnits`, `memoryMb` and `storageMb`.
    resources: dict[str, Room] = {}
    # Why the reading is not whole. What one tree showed before the other failed is kept.
    failure: str = ""
    # The failure's class, for metrics and advice.
    cause: str = ""
    # Why the device was not asked at all.
    not_read: str = ""


# Two of the causes.
NOT_ASKED, OUT_OF_TIME = "not-asked", "out-of-time"
_NO_READING = Reading(not_read="no device is read here", cause=NOT_ASKED)


class Needs(Struct, frozen=True):
    """What must be fetched before a request can be judged."""

    devices: tuple[Device, ...] = ()
    # True when a reading from a moment ago will not do.
    afresh: bool = False
    fleet_policy: bool = False


class DryRun(Struct, frozen=True):
    """What the API server made of a ReplicaSet's next Pod. One field is set."""

    pod: Pod | None = None
    refusal: str = ""
    # A failure that may pass, as of a webhook that is down.
    failure: str = ""
    # Why it shows nothing.
    unknown: str = ""


class Recorded(Struct, frozen=True):
    """In a replay, what a record has in place of the cluster."""

    # Whether it has the answer to a query of `Lookups`.
    has: Callable[[str], bool]
    reach: dict[str, Reach]
    # These stand in for the rules that ask about the whole cluster.
    answers: dict[str, tuple[Answer, ...]]
    topologies: tuple[Labels, ...] = ()


class Fetched(Struct, frozen=True):
    readings: dict[tuple[str, str], Reading] = {}
    fleet_policy: FleetPolicy | None = None
    # Why there is none, and whether that is a failure and not merely its absence.
    no_fleet_policy: str = "it is not read here"
    fleet_policy_failed: bool = False
    # By the namespace and name of the ReplicaSet.
    dry_runs: dict[tuple[str, str], DryRun] = {}
    no_dry_run: str = "run `cvk-guard forecast` for that"
    recorded: Recorded | None = None

    def reading_of(self, device: Device) -> Reading:
        return self.readings.get(device.key, _NO_READING)


NOTHING_FETCHED = Fetched()
