"""What a Pod takes of its Node, with the defaults that the API server gives a Pod."""

from collections.abc import Iterable

from msgspec.structs import replace

from webhook.core.kube.quantities import in_scheduler_units, thousandths
from webhook.core.model.cluster import Amounts, Demand, HostPort
from webhook.core.model.objects import Container, PodSpec, Resources

_ONE_POD = {"pods": 1}
_NONE = Resources()


def demand_of(pod: PodSpec, path: str = "spec") -> Demand:
    """`path` is where the spec stands, for the error about a bad quantity."""
    if (
        len(pod.containers) == 1
        and not (pod.init_containers or pod.overhead)
        and pod.resources == _NONE
    ):
        # The usual Pod, with nothing to add up.
        [container] = pod.containers
        requests = requests_of(container.resources, f"{path}.containers[0].resources")
        alone = _ONE_POD | in_scheduler_units(requests)
        return Demand(alone, alone, _host_ports(pod) if container.ports else ())
    running = _sum(_requests(pod.containers, f"{path}.containers"))
    starting = _requests(pod.init_containers, f"{path}.initContainers")
    overhead = thousandths(pod.overhead, f"{path}.overhead")

    # A sidecar keeps running, beside the init containers after it and beside the main ones.
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container, requests in zip(pod.init_containers, starting, strict=True):
        for name, amount in requests.items():
            together = sidecars.get(name, 0) + amount
            peak[name] = max(peak.get(name, 0), together)
            if container.restart_policy == "Always":
                sidecars[name] = together
    containers = _largest((peak, _sum((running, sidecars)))) if starting else running

    pod_level = _pod_level(pod, containers, f"{path}.resources")
    for_scheduler = _sum((containers | pod_level, overhead))
    # CVK drops an init container's request of zero, and keeps a main one's.
    asked = ({name: amount for name, amount in each.items() if amount} for each in starting)
    for_cvk = _largest((_sum((_largest((running, *asked)), overhead)), pod_level))
    return Demand(
        _ONE_POD | in_scheduler_units(for_scheduler),
        _ONE_POD | in_scheduler_units(for_cvk),
        _host_ports(pod),
    )


def limits_of(pod: PodSpec) -> Amounts:
    """The Pod's limits, added up as its requests are. In thousandths."""

    def as_requests(each: Container) -> Container:
        return replace(each, resources=Resources(each.resources.limits))

    return total_requests(
        replace(
            pod,
            containers=tuple(map(as_requests, pod.containers)),
            init_containers=tuple(map(as_requests, pod.init_containers)),
            resources=Resources(pod.resources.limits),
            overhead={},
        )
    )


def total_requests(pod: PodSpec) -> Amounts:
    """In thousandths."""
    amounts = demand_of(pod).scheduler
    return {name: n if name == "cpu" else n * 1000 for name, n in amounts.items() if name != "pods"}


def requests_of(resources: Resources, path: str) -> Amounts:
    """In thousandths. A limit stands in for a missing request."""
    return thousandths(resources.limits | resources.requests, path)


def _requests(containers: tuple[Container, ...], path: str) -> list[Amounts]:
    return [
        requests_of(each.resources, f"{path}[{index}].resources")
        for index, each in enumerate(containers)
    ]


def _pod_level(pod: PodSpec, containers: Amounts, path: str) -> Amounts:
    requests = thousandths(pod.resources.requests, path)
    if not pod.resources.limits:
        return requests
    # With a Pod-level limit, a missing request is the containers' sum, or failing that the limit.
    summed = {name: containers[name] for name in ("cpu", "memory") if name in containers}
    return thousandths(pod.resources.limits, path) | summed | requests


def _host_ports(pod: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [each for each in pod.init_containers if each.restart_policy == "Always"]
    return tuple(
        HostPort(port.protocol or "TCP", number, "" if port.host_ip == "0.0.0.0" else port.host_ip)
        for container in (*pod.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if pod.host_network else 0))
    )


def _sum(parts: Iterable[Amounts]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def _largest(parts: Iterable[Amounts]) -> Amounts:
    largest: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            largest[name] = max(largest.get(name, 0), amount)
    return largest
