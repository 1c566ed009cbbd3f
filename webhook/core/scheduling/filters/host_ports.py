"""A host port is taken when a Pod has it on the same address, or either has it on every one."""

from collections.abc import Iterator
from functools import partial

from webhook.core.model.cluster import HostPort, Node
from webhook.core.model.text import shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import union

_SUMMARY = "node(s) didn't have free ports for the requested pod ports"


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    view.spend(len(pod.demand.ports))
    for wanted in pod.demand.ports:
        taken = 0
        for group in (
            *view.snapshot.pod_table.by_port[wanted.protocol, wanted.port],
            *view.hypothetical,
        ):
            view.spend(3 + len(group.shape.demand.ports) // 4)
            if not group.has_finished and any(
                _clash(wanted, each) for each in group.shape.demand.ports
            ):
                taken |= union(map(view.table.bit, view.nodes_of(group)))
        yield Exclusion(taken, _SUMMARY, partial(_reason, wanted), is_resolvable=True)


def _clash(one: HostPort, other: HostPort) -> bool:
    return (one.protocol, one.port) == (other.protocol, other.port) and (
        one.address == other.address or "" in (one.address, other.address)
    )


def _reason(port: HostPort, _: Node) -> str:
    return f"has host port {port.port}/{shown(port.protocol)} in use"
