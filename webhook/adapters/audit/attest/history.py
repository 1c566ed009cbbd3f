"""The few records that say what was in force, gathered from a pass over all of them."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from webhook.adapters.audit.record import AnyRecord, GapRecord, PolicyRecord, StatusRecord
from webhook.core.model.objects import Json


@dataclass
class History:
    # By stream, in its order. A policy that is only said again is left out.
    statuses: dict[str, list[StatusRecord]] = field(default_factory=lambda: defaultdict(list))
    policies: dict[str, list[PolicyRecord]] = field(default_factory=lambda: defaultdict(list))
    gaps: list[GapRecord] = field(default_factory=list)
    # Records from before it have been removed.
    horizon: datetime | None = None

    def add(self, record: AnyRecord) -> None:
        if isinstance(record, StatusRecord):
            self.statuses[record.stream or ""].append(record)
        elif isinstance(record, GapRecord):
            self.gaps.append(record)
        elif isinstance(record, PolicyRecord):
            known = self.policies[record.stream or ""]
            if not known or known[-1].policy_digest != record.policy_digest:
                known.append(record)

    def sort(self) -> None:
        for statuses in self.statuses.values():
            statuses.sort(key=lambda each: each.seq or 0)
        for policies in self.policies.values():
            policies.sort(key=lambda each: each.seq or 0)

    @property
    def specs(self) -> dict[str, Json]:
        return {each.policy_digest: each.spec for known in self.policies.values() for each in known}
