"""A forecast's result, and its JSON."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec
from msgspec.structs import asdict, replace

from webhook.core.forecast.campaign import CampaignForecast
from webhook.core.forecast.eligibility import namespace_of
from webhook.core.forecast.fleet import Fleet
from webhook.core.forecast.preconditions import CVK_VERSION
from webhook.core.forecast.replacements import ADMISSION_CHECK
from webhook.core.forecast.result import DEVICE_CHECK, Forecast
from webhook.core.forecast.workloads import BlockingWorkload, blocking_workloads
from webhook.core.model.objects import Json
from webhook.core.model.obstacles import Obstacle, Outcome, worst
from webhook.core.model.text import listed

# What `--allow-unchecked` takes, and the entries of `unchecked` that each stands for.
OPTIONAL_CHECKS = {"devices": DEVICE_CHECK, "admission": ADMISSION_CHECK, "network": "network"}


@dataclass(frozen=True)
class ForecastResult:
    fleet: Fleet
    forecasts: list[Forecast]
    campaign: CampaignForecast | None
    # `Drain` or `BlockIfRunning`.
    policy: str
    # When there are any, only their workloads are listed. The summary stays that of all.
    namespaces: tuple[str, ...]
    allow_unchecked: frozenset[str]
    now: datetime

    @property
    def outcome(self) -> Outcome:
        return worst(each.outcome for each in (*self.forecasts, self.campaign) if each)

    @cached_property
    def unchecked(self) -> set[str]:
        names = {rule: name for name, rule in OPTIONAL_CHECKS.items()}
        return {names.get(e.rule, e.rule) for each in self.forecasts for e in each.unchecked}

    @property
    def is_a_go(self) -> bool:
        return self.outcome is Outcome.COMPLETES and self.unchecked <= self.allow_unchecked

    @cached_property
    def workloads(self) -> list[BlockingWorkload]:
        return [
            replace(each, causes=list(map(self.as_shown, each.causes)))
            for each in blocking_workloads(self.forecasts)
            if not self.namespaces or each.namespace in self.namespaces
        ]

    def is_own(self, cause: Obstacle) -> bool:
        return not self.namespaces or namespace_of(cause.owner or "") in self.namespaces

    def as_shown(self, cause: Obstacle) -> Obstacle:
        """A team's report names no other team's workload. A device's cause can name an app."""
        if not self.is_own(cause):
            message = f"There is a cause outside the workloads of {listed(self.namespaces)}."
            return Obstacle(cause.reason, message, outcome=cause.outcome)
        if self.namespaces and cause.message_for_owner:
            return replace(cause, message=cause.message_for_owner)
        return cause

    @cached_property
    def listed(self) -> list[Forecast]:
        held_up = {device for each in self.workloads for device in each.devices}
        return [each for each in self.forecasts if not self.namespaces or each.title in held_up]

    @property
    def not_fully_checked(self) -> int:
        return sum(e.outcome is Outcome.COMPLETES and bool(e.unchecked) for e in self.forecasts)

    def as_json(self) -> Json:
        verdicts = Counter[str](each.verdict for each in self.forecasts)
        outcomes = Counter(each.outcome for each in self.forecasts)
        owners = [
            asdict(each) | {"causes": list(map(_obstacle_json, each.causes))}
            for each in self.workloads
        ]
        return {
            "go": self.is_a_go,
            "cvkVersion": CVK_VERSION,
            "workloads": self.policy,
            "devices": list(map(self._device_json, self.listed)),
            "owners": owners,
            "campaign": self.campaign and self._campaign_json(self.campaign),
            "summary": {each: verdicts[each] for each in ("clear", "blocked", "unknown")},
            "outcomes": {each.value: outcomes[each] for each in Outcome},
            "notFullyChecked": self.not_fully_checked,
        }

    def _cause_json(self, cause: Obstacle) -> Json:
        return _obstacle_json(self.as_shown(cause))

    def _device_json(self, forecast: Forecast) -> Json:
        found = asdict(forecast)
        del found["obstacles"]
        found["blockers"] = list(map(self._cause_json, forecast.blockers))
        found["notes"] = [
            {"kind": each.reason, **self._cause_json(each)} for each in forecast.notes
        ]
        return found

    def _campaign_json(self, campaign: CampaignForecast) -> Json:
        rollout, failure = self.fleet.rollout, None
        if campaign.first_failure:
            step = {"number": campaign.failing_step, "device": campaign.failing_device}
            failure = step | self._cause_json(campaign.first_failure)
        return {
            "outcome": campaign.outcome,
            "workloadOutcome": campaign.workloads,
            "phase": rollout.phase or None if rollout else None,
            "preconditions": campaign.preconditions,
            "steps": [
                msgspec.to_builtins(e) | {"causes": list(map(self._cause_json, e.causes))}
                for e in campaign.steps
            ],
            "planning": list(map(_obstacle_json, campaign.planning)),
            "order": campaign.order,
            "concurrency": campaign.concurrency,
            "safeConcurrency": campaign.safe_concurrency,
            "firstFailure": failure,
        }


def _obstacle_json(obstacle: Obstacle) -> Json:
    found: Json = msgspec.to_builtins(obstacle)
    del found["node"], found["moves"]
    return found
