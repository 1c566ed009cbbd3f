"""What each format of a forecast says, in the order in which it says it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from webhook.core.forecast.campaign import CampaignForecast
from webhook.core.forecast.device import DEVICE_CHECK, Forecast
from webhook.core.forecast.fleet import Fleet
from webhook.core.forecast.replacements import ADMISSION_CHECK
from webhook.core.forecast.workloads import (
    BlockingWorkload,
    Cause,
    blocking_workloads,
    causes_of,
)
from webhook.core.model.cvk import BLOCK_IF_RUNNING, DRAIN
from webhook.core.model.objects import ZONE_LABEL, Json
from webhook.core.model.obstacles import NoteKind, Outcome
from webhook.core.model.text import counted, shown, some_of


class Row(NamedTuple):
    outcome: Outcome
    # With what it rests on.
    headline: str
    device: str
    node: str
    zone: str
    verdict: str
    causes: str


@dataclass(frozen=True)
class ForecastReport:
    fleet: Fleet
    forecasts: list[Forecast]
    campaign: CampaignForecast | None
    drains: bool
    # When there are any, only their workloads are listed. The summary stays that of all.
    namespaces: tuple[str, ...]

    @property
    def policy(self) -> str:
        return DRAIN if self.drains else BLOCK_IF_RUNNING

    @property
    def completes(self) -> bool:
        outcomes = [each.outcome for each in (*self.forecasts, self.campaign) if each]
        return all(each is Outcome.COMPLETES for each in outcomes)

    @cached_property
    def workloads(self) -> list[BlockingWorkload]:
        found = blocking_workloads(self.forecasts)
        return [each for each in found if not self.namespaces or each.namespace in self.namespaces]

    @cached_property
    def listed(self) -> list[Forecast]:
        held_up = {device for each in self.workloads for device in each.devices}
        return [each for each in self.forecasts if not self.namespaces or each.title in held_up]

    @cached_property
    def rows(self) -> list[Row]:
        labels = {each.key: each.labels for each in self.fleet.devices}
        nodes = self.fleet.snapshot.nodes
        return [
            Row(
                each.outcome,
                _headline(each),
                shown(each.title),
                shown(each.node),
                shown(
                    labels[each.namespace, each.name].get(ZONE_LABEL)
                    or (nodes[each.node].labels.get(ZONE_LABEL, "") if each.node in nodes else "")
                ),
                each.verdict,
                ", ".join(dict.fromkeys(cause.reason for _, cause in causes_of(each))) or "-",
            )
            for each in self.listed
        ]

    @property
    def other_causes(self) -> dict[Cause, list[str]]:
        """Those of no workload and not of the whole campaign, with their devices."""
        told = {each.message for each in self.campaign.planning} if self.campaign else set()
        devices = defaultdict(list)
        for each in () if self.namespaces else self.listed:
            for owner, cause in causes_of(each):
                if (
                    owner is None
                    and cause.message not in told
                    and cause.reason != NoteKind.AFTER_A_FAILURE
                ):
                    devices[cause].append(each.title)
        return devices

    @property
    def remarks(self) -> Iterator[tuple[str, str, str]]:
        """Each is `note` or `unchecked`, its devices, and its sentence."""
        devices = defaultdict(list)
        for each in self.listed:
            for note in () if self.namespaces else each.notes:
                if note.outcome is Outcome.COMPLETES:
                    devices["note", note.message].append(shown(each.name))
            for entry in each.unchecked:
                devices["unchecked", f"{entry.reason.removesuffix('.')}."].append(shown(each.name))
        for (kind, text), names in sorted(devices.items(), key=lambda each: each[0][0]):
            yield kind, some_of(names, 3), text

    @property
    def campaign_lines(self) -> list[tuple[str, str | None]]:
        """Each sentence with its fix."""
        campaign = self.campaign
        if campaign is None:
            return []
        head = f"The campaign {_VERBS[campaign.outcome]}."
        if campaign.planning:
            return [(head, None), *((each.message, each.fix) for each in campaign.planning)]
        head += f" Its budgets allow {counted(campaign.concurrency, 'device')} at once"
        safe = campaign.safe_concurrency
        head += (
            f", and up to {safe} would be safe." if safe else ", and no number is shown to be safe."
        )
        if (step := campaign.first_failure) is None:
            return [(head, None)]
        where = f"Step {step.number} of {len(campaign.order)}, {shown(step.device or '')}"
        return [(head, None), (f"{where}: {step.message}", step.fix)]

    @property
    def summary(self) -> str:
        counts = Counter(each.outcome for each in self.forecasts)
        totals = {each: f"{counts[each]} {each}" for each in Outcome if counts[each]}
        if self._qualified:
            totals[Outcome.COMPLETES] += f" ({self._qualified} not fully checked)"
        devices = counted(len(self.forecasts), "device")
        return f"{devices} under {self.policy}: {', '.join(totals.values()) or 'none'}."

    def as_json(self) -> Json:
        verdicts = Counter[str](each.verdict for each in self.forecasts)
        outcomes = Counter(each.outcome for each in self.forecasts)
        return {
            "workloads": self.policy,
            "devices": self.listed,
            "owners": self.workloads,
            "campaign": self.campaign,
            "summary": {each: verdicts[each] for each in ("clear", "blocked", "unknown")},
            "outcomes": {each.value: outcomes[each] for each in Outcome},
            "notFullyChecked": self._qualified,
        }

    @property
    def _qualified(self) -> int:
        return sum(e.outcome is Outcome.COMPLETES and bool(e.unchecked) for e in self.forecasts)


_VERBS = {
    Outcome.COMPLETES: "completes",
    Outcome.MAY_STALL: "may stall",
    Outcome.UNKNOWN: "cannot be judged",
    Outcome.STALLS: "stalls",
    Outcome.BLOCKED: "is blocked",
}


def _headline(forecast: Forecast) -> str:
    if forecast.outcome is not Outcome.COMPLETES:
        return forecast.outcome
    unchecked = {entry.rule for entry in forecast.unchecked}
    parts = ["completes in Kubernetes" if DEVICE_CHECK in unchecked else "completes"]
    if unchecked - {DEVICE_CHECK}:
        parts.append("admission unchecked" if ADMISSION_CHECK in unchecked else "not fully checked")
    return ", ".join([*parts, "but not ready"] if forecast.is_gated else parts)
