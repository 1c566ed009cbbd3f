"""A forecast as a report for people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from webhook.cli.output.campaign import campaign_entries
from webhook.cli.output.forecast import OPTIONAL_CHECKS, ForecastResult
from webhook.core.forecast.replacements import ADMISSION_CHECK
from webhook.core.forecast.result import DEVICE_CHECK, Forecast
from webhook.core.forecast.steps import State, Step
from webhook.core.forecast.workloads import blocking_workloads
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.objects import ZONE_LABEL
from webhook.core.model.obstacles import Obstacle, Outcome, Reason, blocking
from webhook.core.model.text import counted, did_you_mean, listed, quoted, shown, some_of
from webhook.report import Entry, Report, Section, Tile

_TOTALS = {
    Outcome.COMPLETES: "would complete",
    Outcome.MAY_STALL: "may stall",
    Outcome.UNKNOWN: "unknown",
    Outcome.STALLS: "would stall",
    Outcome.BLOCKED: "blocked",
}


def forecast_report(result: ForecastResult, output: str) -> Report:
    return _Reporter(result, output).report()


@dataclass(frozen=True)
class _Reporter:
    result: ForecastResult
    output: str

    def report(self) -> Report:
        result, rollout = self.result, self.result.fleet.rollout
        summary = list(campaign_entries(result))
        if not (rollout and rollout.has_ended):
            summary.append(Entry(self._totals()))
        of = f" of {rollout.name}" if rollout else ""
        whose = f", for the workloads of {listed(result.namespaces)}" if result.namespaces else ""
        return Report(
            title=f"Upgrade forecast{of}, {result.now:%Y-%m-%d %H:%M} UTC{whose}",
            headline=self._verdict(),
            is_good=result.is_a_go,
            summary=[*summary, *self._for_each_team()],
            sections=list(self._to_fix()),
            listing=Section("Every device", table=self._table()),
            tiles=self._steps() | self._zones(),
            caveats=Section("Caveats", self._caveats()),
        )

    def _verdict(self) -> str:
        result, rollout = self.result, self.result.fleet.rollout
        if result.is_a_go and rollout and rollout.phase == "Succeeded":
            return "Done: the campaign has succeeded."
        if result.is_a_go and result.unchecked:
            allowed = listed(sorted(result.unchecked))
            return f"Go: every upgrade would complete, with {allowed} unchecked."
        if result.is_a_go:
            return "Go: every upgrade would complete."
        if result.outcome is Outcome.COMPLETES:
            names = sorted(result.unchecked)
            why = f"nothing is in the way, but {listed(names)} went unchecked."
            if OPTIONAL_CHECKS.keys() >= result.unchecked:
                why += f" --allow-unchecked {','.join(names)} accepts that."
            return f"No-go for now: {why}"
        if result.outcome is Outcome.UNKNOWN:
            return "No-go for now: the outcome is unknown."
        # A mistake in the plan can make a healthy workload look like the cause.
        is_the_plans = result.campaign and blocking(result.campaign.planning)
        if not is_the_plans and (to_fix := len(blocking_workloads(result.forecasts))):
            return f"No-go: {counted(to_fix, 'workload')} must be fixed first."
        return "No-go: a device or the campaign itself must be fixed first."

    def _totals(self) -> str:
        result = self.result
        left = [each for each in result.forecasts if self._state_of(each) is not State.DONE]
        waiting = sum(map(_only_waits, left))
        counts = Counter(each.outcome for each in left if not _only_waits(each))
        totals = [f"{counts[each]} {words}" for each, words in _TOTALS.items() if counts[each]]
        if result.not_fully_checked:
            totals[0] += f" ({result.not_fully_checked} not fully checked)"
        totals += [f"{waiting} only waiting for another"] if waiting else []
        return (
            f"{counted(len(left), 'device')} under {result.policy}: {', '.join(totals) or 'none'}."
        )

    def _for_each_team(self) -> Iterator[Entry]:
        records = self.result.fleet.snapshot.records
        known = {name for _, name in records[ResourceKind.NAMESPACES]}
        known |= {namespace for namespace, _ in records[ResourceKind.PODS]}
        for name in self.result.namespaces:
            count = sum(each.namespace == name for each in self.result.workloads)
            if name not in known:
                yield Entry(f"The state has no namespace {name}.{did_you_mean(name, known)}")
            else:
                to_fix = counted(count, "workload") if count else "nothing"
                yield Entry(f"Namespace {name} has {to_fix} to fix.")

    def _to_fix(self) -> Iterator[Section]:
        for each in self.result.workloads:
            heading = f"{each.owner}, on {self._names(each.devices)}"
            yield Section(heading, list(map(_entry, each.causes)), outcome=each.outcome)
        told = self.result.campaign.planning if self.result.campaign else []
        devices: dict[Obstacle, list[str]] = defaultdict(list)
        for device in () if self.result.namespaces else self.result.listed:
            for cause in device.causes:
                if not (cause.owner or cause in told or cause.reason is Reason.AFTER_A_FAILURE):
                    devices[cause].append(device.title)
        for cause, titles in devices.items():
            yield Section(self._names(titles), [_entry(cause)], outcome=cause.outcome)

    def _caveats(self) -> list[Entry]:
        result = self.result
        notes, unchecked = defaultdict(list), defaultdict(list)
        for each in result.listed:
            for note in () if result.namespaces else each.notes:
                if note.outcome is Outcome.COMPLETES:
                    notes[note.message].append(each.name)
            for entry in each.unchecked:
                unchecked[f"{entry.reason.removesuffix('.')}."].append(each.name)
        found = [
            Entry(f"{kind} for {some_of(names, 3)}: {text}")
            for kind, devices in (("note", notes), ("unchecked", unchecked))
            for text, names in devices.items()
        ]
        rows = result.campaign.preconditions if result.campaign else ()
        if unseen := [each.needs for each in rows if each.result == "not-checked"]:
            found.append(Entry(f"Of CVK's own checks, these are not checked: {'; '.join(unseen)}."))
        return found

    def _table(self) -> list[tuple[str, ...]]:
        result, rollout = self.result, self.result.fleet.rollout
        turn = {name: number for number, name in enumerate(self._steps_by_device)}
        rows = [("OUTCOME", "DEVICE", "NODE", "GATE", "CAUSES", "NOW")]
        for each in sorted(result.listed, key=lambda each: turn.get(each.name, 0)):
            reasons = ", ".join(dict.fromkeys(cause.reason for cause in each.causes)) or "-"
            name, now = self._name(each.title), str(self._state_of(each)).replace("-", " ")
            rows.append((_headline(each), name, shown(each.node), each.verdict, reasons, now))
        return [row if rollout and rollout.statuses else row[:-1] for row in rows]

    def _steps(self) -> dict[str, list[Tile]]:
        rollout, tiles = self.result.fleet.rollout, []
        by_name = {each.name: each for each in self.result.listed}
        steps = list(self._steps_by_device.values())
        for number, step in enumerate(steps, 1):
            if step.device in by_name:
                tiles.append(
                    self._tile(by_name[step.device], f"{number}. ", " (canary)" * step.is_canary)
                )
            is_last_canary = step.is_canary and number < len(steps) and not steps[number].is_canary
            if is_last_canary and rollout and rollout.pauses_after_canaries and tiles:
                tiles.append(Tile("it pauses here", "pause"))
        return {"The campaign's steps": tiles} if tiles else {}

    def _zones(self) -> dict[str, list[Tile]]:
        fleet, shown_here = self.result.fleet, {each.title for each in self.result.listed}
        labels, zones = {each.key: each.labels for each in fleet.devices}, defaultdict(list)
        for each in self.result.forecasts:
            node = fleet.snapshot.nodes.get(each.node)
            zone = labels[each.namespace, each.name].get(ZONE_LABEL)
            zones[zone or (node and node.labels.get(ZONE_LABEL)) or ""].append(each)
        by_heading = {}
        for zone, devices in sorted(zones.items()):
            good = sum(each.outcome is Outcome.COMPLETES for each in devices)
            place = f"Zone {zone}" if zone else "No zone"
            heading = f"{place}: {good} of {len(devices)} would complete"
            # A campaign's steps show each device already.
            drawn = () if self.result.campaign else devices
            by_heading[heading] = [self._tile(each) for each in drawn if each.title in shown_here]
        return by_heading

    def _tile(self, device: Forecast, before: str = "", after: str = "") -> Tile:
        name, state, look = self._name(device.title), self._state_of(device), str(device.outcome)
        if state is State.DONE or (
            state is State.UNDER_WAY and device.outcome is Outcome.COMPLETES
        ):
            look = state
        elif _only_waits(device) or (device.causes and not self._own_causes(device)):
            look = "waits"
        entries = [
            Entry(e.message, e.reason, e.fix, [f"Owner: {e.owner}"] if e.owner else ())
            for e in self._own_causes(device)
        ]
        if device.outcome is Outcome.UNKNOWN:
            entries += (Entry(f"{each.reason}.", "unchecked") for each in device.unchecked)
        card = (
            Section(name, entries, outcome=device.outcome) if entries and look != "waits" else None
        )
        return Tile(f"{before}{name}{after}", look, card)

    def _own_causes(self, device: Forecast) -> list[Obstacle]:
        """On a team's page, only its own."""
        result = self.result
        told = result.campaign.planning if result.campaign else []
        causes = (e for e in device.causes if e not in told or quoted(device.name) in e.message)
        return [result.as_shown(each) for each in causes if result.is_own(each)]

    @cached_property
    def _steps_by_device(self) -> dict[str, Step]:
        return {e.device: e for e in self.result.campaign.steps} if self.result.campaign else {}

    def _state_of(self, device: Forecast) -> State | None:
        step = self._steps_by_device.get(device.name)
        return step.state if step else None

    @cached_property
    def _has_one_namespace(self) -> bool:
        return len({each.namespace for each in self.result.forecasts}) == 1

    def _name(self, title: str) -> str:
        """A page has hundreds of these, so there it leaves out a namespace that all share."""
        return shown(
            title.rpartition("/")[2] if self.output == "html" and self._has_one_namespace else title
        )

    def _names(self, titles: Iterable[str]) -> str:
        return some_of(list(map(self._name, titles)), 1000 if self.output == "markdown" else 10)


def _entry(cause: Obstacle) -> Entry:
    return Entry(cause.message, cause.reason, cause.fix)


def _only_waits(device: Forecast) -> bool:
    return {each.reason for each in device.causes} == {Reason.AFTER_A_FAILURE}


def _headline(forecast: Forecast) -> str:
    if forecast.outcome is not Outcome.COMPLETES:
        return f"{forecast.outcome}, not ready" if forecast.is_gated else forecast.outcome
    unchecked = {entry.rule for entry in forecast.unchecked}
    parts = ["completes in Kubernetes" if DEVICE_CHECK in unchecked else "completes"]
    if unchecked - {DEVICE_CHECK}:
        parts.append("admission unchecked" if ADMISSION_CHECK in unchecked else "not fully checked")
    is_by_hand = any(each.reason is Reason.NO_CAMPAIGN for each in forecast.notes)
    return ", ".join([*parts, "but in no campaign"] if is_by_hand else parts)
