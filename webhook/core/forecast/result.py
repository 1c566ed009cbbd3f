"""The forecast for one device, and the names of what it can leave unchecked."""

from typing import Literal

from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, blocking

# What is unchecked when the device was not read.
DEVICE_CHECK = "device"
POLICY_CHECK = "fleet-policy"
NO_DRAIN_SETTINGS = "CVK's policy, which says what may be drained, is not known"


class Forecast(Record, frozen=True):
    name: str
    namespace: str
    node: str
    # What would really happen to its workloads.
    outcome: Outcome
    # What CVK's own gate would say.
    verdict: Literal["clear", "blocked", "unknown"]
    # Under `Drain`, whether it completes.
    drainable: bool | None
    obstacles: list[Obstacle]
    unchecked: list[Unchecked]

    @property
    def blockers(self) -> list[Obstacle]:
        return blocking(self.obstacles)

    @property
    def notes(self) -> list[Obstacle]:
        return [each for each in self.obstacles if each.outcome is not Outcome.BLOCKED]

    @property
    def causes(self) -> list[Obstacle]:
        """The blockers, and then the notes that change the outcome."""
        return self.blockers + [e for e in self.notes if e.outcome is not Outcome.COMPLETES]

    @property
    def is_gated(self) -> bool:
        return any(each.reason in (Reason.GATE, Reason.RELOAD) for each in self.obstacles)

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}".lstrip("/")
