"""CVK's planning. One bad target fails the whole campaign."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from webhook.core.cvk.readiness import DEFAULT_TOPOLOGY_KEYS, unhealthy
from webhook.core.kube.selectors import keys_of, selects
from webhook.core.model.cluster import Node, ResourceKind
from webhook.core.model.cvk import Device, FleetPolicy, Rollout
from webhook.core.model.objects import LabelSelector
from webhook.core.model.obstacles import Obstacle, Reason
from webhook.core.model.text import counted, named, quoted, shown
from webhook.core.snapshot.state import Snapshot

_COHORT = "operations.cisco.vk/qualification-cohort"
_FAMILY = "operations.cisco.vk/image-family"
_MOST_TARGETS = 100
_LEAVE_OUT = "narrow the selector so that it leaves them out."
_LABEL = "correct the CiscoDevice's label, or leave it out of the selector."

# What is wrong, and its fix.
_Problems = Iterator[tuple[str, str]]


def check_rollout(
    rollout: Rollout,
    targets: list[Device],
    snapshot: Snapshot,
    fleet: FleetPolicy | None,
    now: datetime,
) -> list[Obstacle]:
    if rollout.frozen_targets is not None:
        gone = [each.name for each in targets if not each.driver]
        problem = f"The frozen plan names {named(gone)}, with no such CiscoDevice." if gone else ""
        found = [_blocker(problem, "cancel it, and create a new one.")] if gone else []
        left = (each for each in targets if each.name not in rollout.succeeded)
        return found + _grouped((each, _protections(each, fleet)) for each in left)
    nodes = None if ResourceKind.NODES in snapshot.missing else snapshot.nodes
    found = [_blocker(*each) for each in _plan_problems(rollout, targets, fleet)]
    found += check_targets(targets, fleet)
    found += _grouped((each, _against_the_plan(each, rollout, fleet, now)) for each in targets)
    if nodes is not None:
        found += _grouped(
            (each, _health_problems(each, nodes.get(each.node), fleet)) for each in targets
        )
    return found


def check_targets(targets: list[Device], fleet: FleetPolicy | None) -> list[Obstacle]:
    """What fails any campaign that selects them."""
    found = _grouped((each, _target_problems(each, fleet)) for each in targets if each.driver)
    by_identity = defaultdict(list)
    for each in targets:
        by_identity[each.physical_identity.strip().lower()].append(each.name)
    for identity, names in by_identity.items():
        if identity and len(names) > 1:
            problem = f"Planning fails, because {named(names)} have the same physicalIdentity."
            found.append(_blocker(problem, "delete the CiscoDevice that is a duplicate."))
    return found


def is_in_the_fleet(device: Device, fleet: FleetPolicy | None) -> bool:
    return selects(fleet.fleet_selector, device.labels) if fleet else device.is_managed


def has_stale_health(
    device: Device, rollout: Rollout | None, fleet: FleetPolicy | None, now: datetime
) -> bool:
    limits = [rollout.max_observation_age_seconds] if rollout else []
    limits += [fleet.health_freshness_seconds or 0] if fleet else []
    most_seconds = min(filter(None, limits), default=300)
    return 0 < device.health_observed_at < now.timestamp() - most_seconds


def _plan_problems(rollout: Rollout, targets: list[Device], fleet: FleetPolicy | None) -> _Problems:
    fails, change = "Planning fails, because", "create the campaign again with that corrected."
    most = min(
        rollout.max_targets, (fleet and fleet.max_campaign_targets) or _MOST_TARGETS, _MOST_TARGETS
    )
    if not targets:
        yield f"{fails} it selects no CiscoDevice.", "check the selector against their own labels."
        return
    if len(targets) > most:
        limit = "maxTargets" if most == rollout.max_targets else "the administrator's limit"
        yield (
            f"{fails} it selects {counted(len(targets), 'device')}, and {limit} is {most}.",
            "split it into several campaigns.",
        )

    cohorts = {each.name: each.labels.get(_COHORT, "").strip() for each in targets}
    for cohort in sorted(set(cohorts.values()) - {each.name for each in rollout.canaries} - {""}):
        yield f"{fails} the cohort {quoted(cohort)} has no canaries entry.", change
    for entry in rollout.canaries:
        if strangers := [name for name in entry.devices if cohorts.get(name) != entry.name]:
            yield (
                f"{fails} the canary {named(strangers)} is no target in {quoted(entry.name)}.",
                change,
            )

    selectors = [each.device_selector for each in rollout.image.sources]
    if (general := sum(each is None for each in selectors)) != 1:
        yield (
            f"{fails} image.sources has {general} entries without a selector, and needs one.",
            change,
        )
    keys = {key for each in selectors for key in keys_of(each or LabelSelector())}
    if fleet and (others := sorted(keys - set(fleet.required_topology_keys))):
        yield f"{fails} a source selects on {named(others)}, outside requiredTopologyKeys.", change


def _target_problems(device: Device, fleet: FleetPolicy | None) -> _Problems:
    if device.driver != "XE":
        yield f"its driver is {shown(device.driver)}, not XE", _LEAVE_OUT
    elif not is_in_the_fleet(device, fleet):
        yield "it is outside the administrator's fleetSelector", _LEAVE_OUT
    else:
        yield from _protections(device, fleet)
        for key in (*(fleet.required_topology_keys if fleet else DEFAULT_TOPOLOGY_KEYS), _COHORT):
            if not device.labels.get(key, "").strip():
                yield f"it lacks the label {shown(key)}", _LABEL


def _protections(device: Device, fleet: FleetPolicy | None) -> _Problems:
    for each in fleet.disruption_protections if fleet else ():
        if selects(each.selector, device.labels):
            yield f"it is under the disruption protection {quoted(each.name)}", _LEAVE_OUT


def _against_the_plan(
    device: Device, rollout: Rollout, fleet: FleetPolicy | None, now: datetime
) -> _Problems:
    if device.labels.get(_FAMILY) != rollout.image.image_family:
        yield f"its label {_FAMILY} is not {quoted(rollout.image.image_family)}", _LABEL
    scoped = (
        e
        for e in rollout.image.sources
        if e.device_selector and selects(e.device_selector, device.labels)
    )
    priorities = [each.priority for each in scoped]
    if priorities.count(min(priorities, default=0)) > 1:
        yield "two of image.sources match it at the same priority", "give them different ones."
    if has_stale_health(device, rollout, fleet, now):
        yield "its health was observed too long ago", "see why its CVK worker does not report."


def _health_problems(device: Device, node: Node | None, fleet: FleetPolicy | None) -> _Problems:
    for why in unhealthy(device, node):
        yield why, "get the device ready before you create the campaign."
    for key in fleet.projected_topology_keys if fleet else ():
        if node and key in device.labels and node.labels.get(key) != device.labels[key]:
            yield f"its label {shown(key)} has not reached its Node", "wait for CVK to project it."


def _grouped(by_device: Iterable[tuple[Device, _Problems]]) -> list[Obstacle]:
    names = defaultdict(list)
    for device, problems in by_device:
        for problem in problems:
            names[problem].append(device.name)
    return [
        _blocker(f"Planning fails on {named(its, 5)}: {why}.", fix)
        for (why, fix), its in names.items()
    ]


def _blocker(problem: str, fix: str) -> Obstacle:
    return Obstacle(Reason.CAMPAIGN_INVALID, problem, fix)
