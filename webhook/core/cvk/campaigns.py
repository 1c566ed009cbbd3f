"""A campaign's targets and terms, within what CVK's administrator allows."""

from collections.abc import Iterator

from webhook.core.kube.selectors import selects
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import Device, DrainCaps, DrainTerms, FleetPolicy, Rollout
from webhook.core.model.obstacles import Obstacle, Reason
from webhook.core.model.text import listed, quoted
from webhook.core.snapshot.state import Snapshot

_GRACE_MARGIN_SECONDS = 120


def targets_of(rollout: Rollout, namespace: str, snapshot: Snapshot) -> list[Device]:
    snapshot.require(ResourceKind.DEVICES)
    if rollout.frozen_targets is None:
        snapshot.require_whole(namespace, ResourceKind.DEVICES)
    devices: dict[tuple[str, str], Device] = snapshot.records[ResourceKind.DEVICES]
    if rollout.frozen_targets is not None:
        return [
            devices.get((namespace, name)) or Device(namespace, name, each.node_name or name)
            for name, each in rollout.frozen_targets.items()
        ]
    # The administrator's fleetSelector does not narrow it.
    return [
        device
        for key, device in sorted(devices.items())
        if key[0] == namespace
        and rollout.selector is not None
        and selects(rollout.selector, device.labels)
    ]


def awaiting(device: Device, snapshot: Snapshot) -> Iterator[Rollout]:
    """The campaigns that have yet to take this device through their workload gate."""
    snapshot.require(ResourceKind.ROLLOUTS)
    rollouts: dict[tuple[str, str], Rollout] = snapshot.records[ResourceKind.ROLLOUTS]
    for (namespace, _), each in rollouts.items():
        has_passed = (
            each.phase_of(device.name) in ("Soaking", "Succeeded") and not each.only_prepares
        )
        if namespace != device.namespace or each.has_ended or has_passed:
            continue
        if each.frozen_targets is not None:
            yield from [each] if device.name in each.frozen_targets else []
        elif each.selector is not None and selects(each.selector, device.labels):
            yield each


def check_terms(terms: DrainTerms, fleet: FleetPolicy | None) -> Iterator[Obstacle]:
    """These stop the campaign as a whole. With no known policy, CVK's own maxima apply."""
    caps = fleet.workload_drain if fleet else DrainCaps(enabled=True)
    if not caps.enabled:
        yield Obstacle(
            Reason.DRAIN_DISABLED,
            "CVK's administrator has not enabled workloadDrain.",
            "enable it in CVK's chart, or use BlockIfRunning.",
        )
        return
    outside = [each for each in terms.namespaces or () if each not in caps.allowed_namespaces]
    if fleet and outside:
        yield _invalid(
            f"drain.namespaces has {listed(map(quoted, outside))}, outside the administrator's list"
        )
    grace, timeout = terms.max_termination_grace_seconds, terms.timeout_seconds
    for field, value, cap in (
        ("maxPods", terms.max_pods, caps.max_pods),
        ("timeoutSeconds", timeout, caps.max_timeout_seconds),
        ("maxTerminationGraceSeconds", grace, caps.max_termination_grace_seconds),
    ):
        if value is not None and value > cap:
            yield _invalid(f"drain.{field} is {value}, above the cap of {cap}")
    if grace is not None and timeout is not None and timeout < grace + _GRACE_MARGIN_SECONDS:
        yield _invalid(f"drain.timeoutSeconds is not {_GRACE_MARGIN_SECONDS} above the grace")


def allowed_namespaces(terms: DrainTerms, fleet: FleetPolicy | None) -> tuple[str, ...] | None:
    """None when that is not known."""
    if terms.namespaces is None and fleet and fleet.workload_drain.enabled:
        return fleet.workload_drain.allowed_namespaces
    return terms.namespaces


def how_to_allow(namespace: str, terms: DrainTerms, fleet: FleetPolicy | None) -> str:
    places = ["drain.namespaces"] if terms.namespaces is not None else []
    if fleet is None or namespace not in fleet.workload_drain.allowed_namespaces:
        places.append("CVK's workloadDrain.allowedNamespaces")
    return f"add its namespace to {listed(places)}."


def most_pods(terms: DrainTerms, fleet: FleetPolicy | None) -> int:
    cap = (fleet.workload_drain if fleet else DrainCaps()).max_pods
    return cap if terms.max_pods is None else terms.max_pods


def timeout_seconds(terms: DrainTerms, fleet: FleetPolicy | None) -> int:
    cap = (fleet.workload_drain if fleet else DrainCaps()).max_timeout_seconds
    return cap if terms.timeout_seconds is None else terms.timeout_seconds


def _invalid(problem: str) -> Obstacle:
    fix = "change the plan, or ask CVK's administrator for a wider policy."
    return Obstacle(Reason.CAMPAIGN_INVALID, f"The campaign's {problem}.", fix)
