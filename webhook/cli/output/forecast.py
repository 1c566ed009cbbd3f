"""A forecast as JSON, and as a report for people."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec
from msgspec.structs import asdict

from webhook.core.forecast.campaign import CampaignForecast
from webhook.core.forecast.device import DEVICE_CHECK, Forecast
from webhook.core.forecast.fleet import Fleet
from webhook.core.forecast.replacements import ADMISSION_CHECK
from webhook.core.forecast.workloads import BlockingWorkload, blocking_workloads
from webhook.core.model.objects import ZONE_LABEL, Json
from webhook.core.model.obstacles import Obstacle, Outcome, Reason
from webhook.core.model.text import counted, shown, some_of
from webhook.report import Entry, Report, Section, Tile

_VERBS = {
    Outcome.COMPLETES: "completes",
    Outcome.MAY_STALL: "may stall",
    Outcome.UNKNOWN: "cannot be judged",
    Outcome.STALLS: "stalls",
    Outcome.BLOCKED: "is blocked",
}


@dataclass(frozen=True)
class ForecastResult:
    fleet: Fleet
    forecasts: list[Forecast]
    campaign: CampaignForecast | None
    # `Drain` or `BlockIfRunning`.
    policy: str
    # When there are any, only their workloads are listed. The summary stays that of all.
    namespaces: tuple[str, ...]

    @property
    def completes(self) -> bool:
        outcomes = [each.outcome for each in (*self.forecasts, self.campaign) if each]
        return all(each is Outcome.COMPLETES for each in outcomes)

    def as_json(self) -> Json:
        verdicts = Counter[str](each.verdict for each in self.forecasts)
        outcomes = Counter(each.outcome for each in self.forecasts)
        owners = [
            asdict(each) | {"causes": list(map(_obstacle_json, each.causes))}
            for each in self._workloads
        ]
        return {
            "workloads": self.policy,
            "devices": list(map(_device_json, self._listed)),
            "owners": owners,
            "campaign": self.campaign and _campaign_json(self.campaign),
            "summary": {each: verdicts[each] for each in ("clear", "blocked", "unknown")},
            "outcomes": {each.value: outcomes[each] for each in Outcome},
            "notFullyChecked": self._not_fully_checked,
        }

    def as_report(self, now: datetime, most_names: int) -> Report:
        sections = []
        for each in self._workloads:
            heading = f"{each.owner}, on {some_of(each.devices, most_names)}"
            sections.append(Section(heading, list(map(_entry, each.causes)), outcome=each.outcome))
        for cause, devices in self._other_causes().items():
            sections.append(Section(some_of(devices, most_names), [_entry(cause)]))
        if caveats := self._caveats():
            sections.append(Section("Caveats", caveats))
        rows = [
            (_headline(each), shown(each.title), shown(each.node), each.verdict, _reasons(each))
            for each in self._listed
        ]
        whose = f", for the workloads of {', '.join(self.namespaces)}" if self.namespaces else ""
        return Report(
            title=f"Upgrade forecast, {now:%Y-%m-%d %H:%M} UTC{whose}",
            headline=self._totals(),
            is_good=self.completes,
            summary=_campaign_entries(self.campaign) if self.campaign else [],
            sections=sections,
            listing=Section(
                "Every device", table=[("OUTCOME", "DEVICE", "NODE", "VERDICT", "CAUSES"), *rows]
            ),
            tiles=self._tiles(),
        )

    @cached_property
    def _workloads(self) -> list[BlockingWorkload]:
        found = blocking_workloads(self.forecasts)
        return [each for each in found if not self.namespaces or each.namespace in self.namespaces]

    @cached_property
    def _listed(self) -> list[Forecast]:
        held_up = {device for each in self._workloads for device in each.devices}
        return [each for each in self.forecasts if not self.namespaces or each.title in held_up]

    @property
    def _not_fully_checked(self) -> int:
        return sum(e.outcome is Outcome.COMPLETES and bool(e.unchecked) for e in self.forecasts)

    def _totals(self) -> str:
        counts = Counter(each.outcome for each in self.forecasts)
        totals = {each: f"{counts[each]} {each}" for each in Outcome if counts[each]}
        if self._not_fully_checked:
            totals[Outcome.COMPLETES] += f" ({self._not_fully_checked} not fully checked)"
        devices = counted(len(self.forecasts), "device")
        return f"{devices} under {self.policy}: {', '.join(totals.values()) or 'none'}."

    def _other_causes(self) -> dict[Obstacle, list[str]]:
        """Those of no workload and not of the whole campaign, with their devices."""
        told = self.campaign.planning if self.campaign else []
        devices = defaultdict(list)
        for each in () if self.namespaces else self._listed:
            for cause in each.causes:
                if not (cause.owner or cause in told or cause.reason is Reason.AFTER_A_FAILURE):
                    devices[cause].append(each.title)
        return devices

    def _caveats(self) -> list[Entry]:
        notes, unchecked = defaultdict(list), defaultdict(list)
        for each in self._listed:
            for note in () if self.namespaces else each.notes:
                if note.outcome is Outcome.COMPLETES:
                    notes[note.message].append(each.name)
            for entry in each.unchecked:
                unchecked[f"{entry.reason.removesuffix('.')}."].append(each.name)
        return [
            Entry(f"{kind} for {some_of(names, 3)}: {text}")
            for kind, devices in (("note", notes), ("unchecked", unchecked))
            for text, names in devices.items()
        ]

    def _tiles(self) -> dict[str, list[Tile]]:
        labels, nodes = {e.key: e.labels for e in self.fleet.devices}, self.fleet.snapshot.nodes
        zones: dict[str, list[Tile]] = defaultdict(list)
        for each in self._listed:
            zone = labels[each.namespace, each.name].get(ZONE_LABEL, "")
            if not zone and each.node in nodes:
                zone = nodes[each.node].labels.get(ZONE_LABEL, "")
            headline = _headline(each)
            description = f"{each.title}: {headline} ({_reasons(each)})"
            zones[zone].append(Tile(each.node, each.outcome, description, headline != each.outcome))
        by_heading = {}
        for zone, tiles in sorted(zones.items()):
            done = sum(each.outcome is Outcome.COMPLETES for each in tiles)
            by_heading[f"{zone or 'No zone'}: {done} of {len(tiles)} complete"] = tiles
        return by_heading


def _entry(cause: Obstacle) -> Entry:
    return Entry(cause.message, cause.reason, cause.fix)


def _reasons(forecast: Forecast) -> str:
    return ", ".join(dict.fromkeys(each.reason for each in forecast.causes)) or "-"


def _headline(forecast: Forecast) -> str:
    if forecast.outcome is not Outcome.COMPLETES:
        return forecast.outcome
    unchecked = {entry.rule for entry in forecast.unchecked}
    parts = ["completes in Kubernetes" if DEVICE_CHECK in unchecked else "completes"]
    if unchecked - {DEVICE_CHECK}:
        parts.append("admission unchecked" if ADMISSION_CHECK in unchecked else "not fully checked")
    return ", ".join([*parts, "but not ready"] if forecast.is_gated else parts)


def _campaign_entries(campaign: CampaignForecast) -> list[Entry]:
    head = f"The campaign {_VERBS[campaign.outcome]}."
    if campaign.planning:
        return [Entry(head), *(Entry(each.message, fix=each.fix) for each in campaign.planning)]
    safe = campaign.safe_concurrency
    proved = f"up to {safe} would be safe" if safe else "no number is shown to be safe"
    allowed = counted(campaign.concurrency, "device")
    entries = [Entry(f"{head} Its budgets allow {allowed} at once, and {proved}.")]
    if failure := campaign.first_failure:
        step = f"Step {campaign.failing_step} of {len(campaign.order)}, {campaign.failing_device}"
        entries.append(Entry(f"{step}: {failure.message}", fix=failure.fix))
    return entries


def _obstacle_json(obstacle: Obstacle) -> Json:
    found: Json = msgspec.to_builtins(obstacle)
    del found["node"], found["moves"]
    return found


def _device_json(forecast: Forecast) -> Json:
    found = asdict(forecast)
    del found["obstacles"]
    found["blockers"] = list(map(_obstacle_json, forecast.blockers))
    found["notes"] = [{"kind": each.reason, **_obstacle_json(each)} for each in forecast.notes]
    return found


def _campaign_json(campaign: CampaignForecast) -> Json:
    failure = None
    if campaign.first_failure:
        step = {"number": campaign.failing_step, "device": campaign.failing_device}
        failure = step | _obstacle_json(campaign.first_failure)
    return {
        "outcome": campaign.outcome,
        "planning": list(map(_obstacle_json, campaign.planning)),
        "order": campaign.order,
        "concurrency": campaign.concurrency,
        "safeConcurrency": campaign.safe_concurrency,
        "firstFailure": failure,
    }
