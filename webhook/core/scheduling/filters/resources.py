"""Requests must fit in what is allocatable and not yet requested. So must one more Pod."""

from collections.abc import Iterator
from functools import partial

from webhook.core.kube.quantities import format_amount
from webhook.core.model.cluster import Node
from webhook.core.model.text import shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import Usage


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    for resource, amount in pod.demand.scheduler.items():
        if amount:
            yield shortage(view, view.table.for_scheduler, resource, amount)


def shortage(view: View, usage: Usage, resource: str, amount: int) -> Exclusion:
    return Exclusion(
        view.table.all & ~view.with_free(usage, resource, amount),
        "Too many pods" if resource == "pods" else f"Insufficient {shown(resource)}",
        partial(_reason, view, usage, resource, amount),
        is_resolvable=True,
        is_shortage=True,
    )


def _reason(view: View, usage: Usage, resource: str, amount: int, node: Node) -> str:
    free = view.free(usage, node, resource)
    if resource == "pods":
        return f"holds its limit of {node.allocatable.get('pods', 0)} Pods"
    has = "offers no" if free is None else f"has only {format_amount(resource, max(0, free))} free"
    return f"{has} {shown(resource)}, and the Pod needs {format_amount(resource, amount)}"
