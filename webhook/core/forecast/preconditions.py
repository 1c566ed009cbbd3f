"""What CVK checks of a campaign, apart from its workloads. Each row names its upstream file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Literal

from webhook.core.cvk import campaigns
from webhook.core.cvk.readiness import (
    DEFAULT_TOPOLOGY_KEYS,
    has_stale_health,
    is_in_the_fleet,
    unhealthy,
    why_no_campaign,
)
from webhook.core.kube.selectors import keys_of, selects
from webhook.core.model.cluster import Node, ResourceKind
from webhook.core.model.cvk import STOPPED, Device, DrainTerms, FleetPolicy, ImageSource, Rollout
from webhook.core.model.objects import LabelSelector, Record
from webhook.core.model.obstacles import Obstacle, Outcome, Reason
from webhook.core.model.text import counted, listed, named, quoted, shown
from webhook.core.snapshot.state import Snapshot

CVK_VERSION = "v2026.11.1"
_COHORT = "operations.cisco.vk/qualification-cohort"
_FAMILY = "operations.cisco.vk/image-family"
_MOST_TARGETS = 100
_LEAVE_OUT = "narrow the selector so that it leaves them out."
_LABEL = "correct the CiscoDevice's label, or leave it out of the selector."
_AGAIN = "create the campaign again with that corrected."
_ANOTHER = "create a new campaign for the devices that are left."


@dataclass(frozen=True)
class Campaign:
    # None for one that its operator only has in mind.
    rollout: Rollout | None
    drain: DrainTerms | None
    # Those that CVK has yet to admit.
    targets: list[Device]
    snapshot: Snapshot
    fleet: FleetPolicy | None
    now: datetime

    def node_of(self, device: Device) -> Node | None:
        return self.snapshot.nodes.get(device.node)

    @property
    def knows_nodes(self) -> bool:
        return ResourceKind.NODES not in self.snapshot.missing


# What is wrong, and its fix.
_Problems = Iterator[tuple[str, str]]
_Found = Iterator[Obstacle]


def _invalid(problem: str, fix: str) -> Obstacle:
    return Obstacle(Reason.CAMPAIGN_INVALID, problem, fix)


def _grouped(
    by_device: Iterable[tuple[Device, _Problems]], lead: str = "Planning fails on"
) -> _Found:
    names = defaultdict(list)
    for device, problems in by_device:
        for problem in problems:
            names[problem].append(device.name)
    return (_invalid(f"{lead} {named(its, 5)}: {why}.", fix) for (why, fix), its in names.items())


def _known_values(case: Campaign, rollout: Rollout) -> _Found:
    for each in rollout.unknown:
        message = f"The rollout's {each}, which CVK {CVK_VERSION} does not have."
        fix = "go by CVK's own status, or upgrade cvk-guard."
        yield Obstacle(Reason.UNCHECKED, message, fix, Outcome.UNKNOWN)


def _not_stopped(case: Campaign, rollout: Rollout) -> _Found:
    said = f" CVK says: {shown(rollout.message).removesuffix('.')}." if rollout.message else ""
    failed = [name for name in rollout.statuses if rollout.phase_of(name) == "Failed"]
    if rollout.phase in STOPPED or failed:
        phase = rollout.phase if rollout.phase in STOPPED else "Failed"
        which = f" The upgrade of {named(failed, 5)} failed." if failed else ""
        message = f"The campaign is {phase}, and admits no device again.{which}{said}"
        yield Obstacle(Reason.CAMPAIGN_STOPPED, message, _ANOTHER)
    elif rollout.phase == "Paused":
        fix = "raise spec.control.revision, with spec.control.pause false."
        yield Obstacle(Reason.CAMPAIGN_PAUSED, f"The campaign is Paused.{said}", fix)


def _window(case: Campaign, rollout: Rollout) -> _Found:
    if 0 < rollout.window_closes < case.now.timestamp():
        closed = datetime.fromtimestamp(rollout.window_closes, UTC)
        yield _invalid(f"Its maintenance window closed at {closed:%Y-%m-%d %H:%M} UTC.", _ANOTHER)


def _count(case: Campaign, rollout: Rollout) -> _Found:
    cap = (case.fleet and case.fleet.max_campaign_targets) or _MOST_TARGETS
    most, count = min(rollout.max_targets, cap, _MOST_TARGETS), len(case.targets)
    if not count:
        fix = "check the selector against their own labels."
        yield _invalid("Planning fails, because it selects no CiscoDevice.", fix)
    elif count > most:
        limit = "maxTargets" if most == rollout.max_targets else "the administrator's limit"
        problem = f"it selects {counted(count, 'device')}, and {limit} is {most}"
        yield _invalid(f"Planning fails, because {problem}.", "split it into several campaigns.")


def _canaries(case: Campaign, rollout: Rollout) -> _Found:
    cohorts = {each.name: each.labels.get(_COHORT, "").strip() for each in case.targets}
    problems = [
        f"the cohort {quoted(each)} has no canaries entry"
        for each in sorted(set(cohorts.values()) - {each.name for each in rollout.canaries} - {""})
    ]
    for entry in rollout.canaries if cohorts else ():
        if strangers := [name for name in entry.devices if cohorts.get(name) != entry.name]:
            cohort = f"the cohort {quoted(entry.name)}"
            problems.append(f"the canary {named(strangers)} is not a selected device of {cohort}")
    return (_invalid(f"Planning fails, because {each}.", _AGAIN) for each in problems)


def _sources(case: Campaign, rollout: Rollout) -> _Found:
    sources, fleet = rollout.image.sources, case.fleet
    problems = [f"the source {quoted(e.name)} {e.problem}" for e in sources if e.problem]
    if (general := sum(each.device_selector is None for each in sources)) != 1:
        problems.append(f"image.sources has {general} entries without a selector, and needs one")
    keys = {key for each in sources for key in keys_of(each.device_selector or LabelSelector())}
    if fleet and (others := sorted(keys - set(fleet.required_topology_keys))):
        problems.append(f"a source selects on {named(others)}, outside requiredTopologyKeys")
    yield from (_invalid(f"Planning fails, because {each}.", _AGAIN) for each in problems)

    def ties(device: Device) -> _Problems:
        priorities = [each.priority for each in _scoped_sources(rollout, device)]
        if len(set(priorities)) < len(priorities):
            yield "two of image.sources match it at the same priority", "give them different ones."

    yield from _grouped((each, ties(each)) for each in case.targets)


def _scoped_sources(rollout: Rollout, device: Device) -> list[ImageSource]:
    scoped = (each for each in rollout.image.sources if each.device_selector)
    return [e for e in scoped if selects(e.device_selector or LabelSelector(), device.labels)]


def _public_https(case: Campaign, rollout: Rollout) -> _Found:
    general = [each for each in rollout.image.sources if each.device_selector is None]

    def problems(device: Device) -> _Problems:
        usable = sorted(_scoped_sources(rollout, device), key=lambda each: each.priority) or general
        if usable and usable[0].is_private_https:
            problem = f"its source {quoted(usable[0].name)} is HTTPS at a private address"
            yield problem, "use SFTP for that source, in a new campaign."

    return _grouped(((each, problems(each)) for each in case.targets), "The upgrade fails on")


def _domain_budgets(case: Campaign, rollout: Rollout) -> _Found:
    for each in rollout.budgets.domains if (fleet := case.fleet) else ():
        assert fleet is not None
        for asked, key, given in (
            (each.max_unavailable, "domainMaxUnavailable", fleet.domain_max_unavailable),
            (
                each.max_concurrent_transfers,
                "domainMaxConcurrentTransfers",
                fleet.domain_max_concurrent_transfers,
            ),
        ):
            if asked is not None and each.topology_key not in given:
                yield _invalid(
                    f"Every admission fails, because the plan has a budget on "
                    f"{quoted(each.topology_key)}, and the administrator's {key} has none.",
                    "create the campaign without it, or have CVK's administrator add one.",
                )


def _drain_terms(case: Campaign) -> Iterable[Obstacle]:
    return campaigns.check_terms(case.drain, case.fleet) if case.drain else ()


def _eligible(case: Campaign) -> _Found:
    keys = (*(case.fleet.required_topology_keys if case.fleet else DEFAULT_TOPOLOGY_KEYS), _COHORT)

    def problems(device: Device) -> _Problems:
        if why := why_no_campaign(device, case.fleet):
            yield why, _LEAVE_OUT
            return
        for key in keys:
            if not device.labels.get(key, "").strip():
                yield f"it lacks the label {shown(key)}", _LABEL
        if case.rollout and device.labels.get(_FAMILY) != (
            family := case.rollout.image.image_family
        ):
            yield f"its label {_FAMILY} is not {quoted(family)}", _LABEL

    return _grouped((each, problems(each)) for each in case.targets if each.driver)


def _unprotected(case: Campaign) -> _Found:
    def problems(device: Device) -> _Problems:
        for each in case.fleet.disruption_protections if case.fleet else ():
            if selects(each.selector, device.labels):
                yield f"it is under the disruption protection {quoted(each.name)}", _LEAVE_OUT

    return _grouped(((each, problems(each)) for each in case.targets), "CVK does not take")


def _distinct(case: Campaign) -> _Found:
    by_identity = defaultdict(list)
    for each in case.targets:
        by_identity[each.physical_identity.strip().lower()].append(each.name)
    for identity, names in by_identity.items():
        if identity and len(names) > 1:
            problem = f"Planning fails, because {named(names)} have the same physicalIdentity."
            yield _invalid(problem, "delete the CiscoDevice that is a duplicate.")


def _healthy(case: Campaign) -> _Found:
    def problems(device: Device) -> _Problems:
        for why in unhealthy(device, case.node_of(device)) if case.knows_nodes else ():
            yield why, "get the device ready before you create the campaign."
        worker = "see why its CVK worker does not report."
        if not device.health_observed_at:
            yield "CVK's manager has not observed its health", worker
        elif has_stale_health(device, case.rollout, case.fleet, case.now):
            yield "its health was observed too long ago", worker
        if not device.network_worker_is_current:
            yield "its network worker is not at the desired revision", worker

    taken = (each for each in case.targets if each.driver and not why_no_campaign(each, case.fleet))
    return _grouped((each, problems(each)) for each in taken)


def _whole_fleet(case: Campaign) -> _Found:
    fleet = case.fleet
    if fleet is None or not case.knows_nodes:
        return iter(())
    budgeted = *fleet.domain_max_unavailable, *fleet.domain_max_concurrent_transfers
    keys, targets = (
        dict.fromkeys((*fleet.required_topology_keys, *budgeted)),
        {e.key for e in case.targets},
    )
    fix = "repair that device, or take it out of the administrator's fleetSelector."

    def problems(device: Device) -> _Problems:
        node, identity = case.node_of(device), device.physical_identity.strip().lower()
        if not device.is_enrolled:
            yield "its status lacks nodeIdentity or topologyProjection", fix
            return
        if node is None or _differ(device.node_uid, node.uid):
            yield "the Node that it was bound to is gone", fix
            return
        for key in fleet.projected_topology_keys:
            if key in device.labels and node.labels.get(key) != device.labels[key]:
                yield (
                    f"its label {shown(key)} has not reached its Node",
                    "wait for CVK to project it.",
                )
        for key in keys:
            # For a target, planning says so.
            is_said = device.key in targets and key in fleet.required_topology_keys
            if not (device.labels.get(key, "").strip() or is_said):
                yield f"it lacks the label {shown(key)}", fix
        if any(each.strip().lower() != identity for each in node.serials):
            yield "its physicalIdentity is not its Node's machineID and systemUUID", fix

    devices: Iterable[Device] = case.snapshot.records[ResourceKind.DEVICES].values()
    members = (each for each in devices if is_in_the_fleet(each, fleet))
    return _grouped(((e, problems(e)) for e in members), "Every admission fails on the fleet's")


def _differ(planned: object, found: object) -> bool:
    """A dump may have left either out."""
    return bool(planned and found and planned != found)


def _as_frozen(case: Campaign, rollout: Rollout) -> _Found:
    frozen, groups = rollout.frozen_targets or {}, case.fleet.risk_groups if case.fleet else None

    def changes(device: Device) -> Iterator[str]:
        was, node, labels = frozen[device.name], case.node_of(device), device.labels
        if not device.driver or _differ(was.device_uid, device.uid):
            yield "its CiscoDevice has been deleted"
            return
        if _differ(was.device_generation, device.generation):
            yield "its spec has been edited"
        if node and _differ(was.node_uid, node.uid):
            yield "its Node has been replaced"
        planned = {each.get("key", ""): each.get("value") for each in was.topology}
        planned |= {_FAMILY: was.image_family, _COHORT: was.qualification_cohort}
        if keys := [
            shown(key) for key, value in planned.items() if value and labels.get(key) != value
        ]:
            yield f"its label {listed(keys)} has changed"
        member_of = {each.name for each in groups or () if selects(each.selector, labels)}
        if groups is not None and member_of != set(was.risk_groups):
            yield "its risk groups have changed"

    fix = f"cancel it, and {_ANOTHER}"
    by_device = ((e, ((f"{why} since planning", fix) for why in changes(e))) for e in case.targets)
    return _grouped(by_device, "The campaign stops at")


def _no_receipt(case: Campaign) -> _Found:
    own = case.rollout.name if case.rollout else None

    def problems(device: Device) -> _Problems:
        upgrades = list(case.snapshot.operations[device.key])
        for each in upgrades:
            is_used = any(
                e.phase == "Succeeded" and e.changed_at >= each.changed_at and e.kind == each.kind
                for e in upgrades
            )
            is_held = each.receipt and not _differ(each.receipt, device.uid) and not is_used
            if is_held and each.campaign != own and each.phase != "PreparedInvalidated":
                problem = f"{shown(each.title)} holds it with a prepared image"
                yield problem, "activate that upgrade, or invalidate it."

    return _grouped(((each, problems(each)) for each in case.targets), "CVK does not take")


class _When(Enum):
    ALWAYS = auto()
    # These three only while it has a target to admit.
    ADMISSION = auto()
    PLANNING = auto()
    FROZEN = auto()


@dataclass(frozen=True)
class _Row:
    needs: str
    upstream: str
    when: _When = _When.ADMISSION
    of_targets: Callable[[Campaign], Iterable[Obstacle]] | None = None
    of_the_plan: Callable[[Campaign, Rollout], Iterable[Obstacle]] | None = None


_TYPES = "api/ops/v1alpha1/iosxesoftwarerollout_types.go"
_PLANS = "internal/controller/iosxesoftwarerollout_controller.go"
_EXECUTES = "internal/controller/iosxesoftwarerollout_execution.go"
_DRAINS = "internal/controller/iosxesoftwarerollout_drain.go"
_LEDGER = "internal/topologyrollout/ledger.go"
_GUIDE = "docs/topology-campaigns.md"
_ROWS = (
    _Row(
        "a phase and a strategy that cvk-guard knows",
        _TYPES,
        _When.ALWAYS,
        of_the_plan=_known_values,
    ),
    _Row("no failure, cancellation or pause", _EXECUTES, _When.ALWAYS, of_the_plan=_not_stopped),
    _Row("a number of targets within the limits", _PLANS, _When.PLANNING, of_the_plan=_count),
    _Row("canaries for each cohort", _PLANS, _When.PLANNING, of_the_plan=_canaries),
    _Row("one image source for each target", _PLANS, _When.PLANNING, of_the_plan=_sources),
    _Row("managed IOS-XE targets with their labels", _PLANS, _When.PLANNING, _eligible),
    _Row("targets with identities of their own", _PLANS, _When.PLANNING, _distinct),
    _Row("healthy targets", _PLANS, _When.PLANNING, _healthy),
    _Row("targets that are as they were frozen", _EXECUTES, _When.FROZEN, of_the_plan=_as_frozen),
    _Row("no target under a disruption protection", _PLANS, of_targets=_unprotected),
    _Row("no target that a prepared image holds", _EXECUTES, of_targets=_no_receipt),
    _Row("a fleet whose every member is well formed", _EXECUTES, of_targets=_whole_fleet),
    _Row("budgets that the administrator has too", _LEDGER, of_the_plan=_domain_budgets),
    _Row("drain terms within the administrator's", _DRAINS, of_targets=_drain_terms),
    _Row("a maintenance window that has not closed", _TYPES, of_the_plan=_window),
    _Row("no HTTPS source at a private address", _GUIDE, of_the_plan=_public_https),
    # What we cannot see.
    _Row("the address behind a source's host name, and its Secret", _GUIDE),
    _Row("the reservations in CVK's ledger", _LEDGER),
    _Row("changes to CVK's policy, or to other devices' risk groups, since planning", _EXECUTES),
    _Row("the upgrade itself, and the health checks after it", _EXECUTES),
)


class Precondition(Record, frozen=True):
    needs: str
    upstream: str
    result: Literal["passed", "failed", "not-checked"]


def check(case: Campaign) -> tuple[list[Obstacle], list[Precondition]]:
    """With each row that applies to the campaign as it is now."""
    rollout = case.rollout
    is_frozen = rollout is not None and rollout.frozen_targets is not None
    stages = {_When.ALWAYS}
    if not (rollout and (rollout.has_ended or (is_frozen and not case.targets))):
        stages |= {_When.ADMISSION, _When.FROZEN if is_frozen else _When.PLANNING}
    obstacles: list[Obstacle] = []
    rows = []
    for row in (each for each in _ROWS if each.when in stages):
        found = None
        if row.of_targets:
            found = list(row.of_targets(case))
        elif row.of_the_plan and rollout:
            found = list(row.of_the_plan(case, rollout))
        elif row.of_the_plan:
            continue
        obstacles += found or ()
        if found is None or (not found and case.fleet is None and row.when is not _When.ALWAYS):
            rows.append(Precondition(row.needs, row.upstream, "not-checked"))
        else:
            rows.append(Precondition(row.needs, row.upstream, "failed" if found else "passed"))
    return obstacles, rows
