"""Reads `nodeName` on a template or a new Pod. A scheduled Pod always has one."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from webhook.core.kube import cel
from webhook.core.model.findings import Action, Violation
from webhook.core.model.objects import HOSTNAME_LABEL, Json
from webhook.core.rules.base import CelTwin, Rule, Settings, WorkloadCase
from webhook.core.scheduling.devices import is_device
from webhook.core.util.text import quoted


class NodeNameSettings(Settings, frozen=True):
    allow_ordinary_nodes: Annotated[
        bool, Meta(description="Accept a nodeName that names a Node known not to be a device.")
    ] = False


def check(case: WorkloadCase, settings: NodeNameSettings) -> Iterator[Violation]:
    workload = case.workload
    if not workload.names_a_node:
        return
    name = workload.pod.node_name
    node = case.lookups.known_node(name)
    if settings.allow_ordinary_nodes and node and not is_device(node, case.devices):
        return
    # On cloud Nodes the hostname label often differs from the Node's name.
    hostname = node.labels.get(HOSTNAME_LABEL, name) if node else name
    yield Violation(
        path=workload.spec_path("nodeName"),
        problem=f"{quoted(name)} skips the scheduler and both guard taints.",
        fix=f"remove nodeName and add nodeSelector {HOSTNAME_LABEL}: {quoted(hostname)}.",
        value=name,
    )
    if settings.allow_ordinary_nodes:
        # The finding stands, and the author learns that it may be for lack of knowing the Node.
        case.lookups.node(name)


def _caveat(keys: Json) -> str | None:
    if keys.get("allowOrdinaryNodes"):
        return "node-name.allowOrdinaryNodes has no effect, since Nodes are not known."
    return None


RULE = Rule(
    id="node-name",
    finds="nodeName on a template or a new Pod",
    why="A Pod with nodeName never meets the scheduler, so no NoSchedule taint stops it from "
    "starting on a device in the middle of an upgrade.",
    default=Action.DENY,
    settings=NodeNameSettings,
    case=WorkloadCase,
    check=check,
    cel=CelTwin(
        offences=f"{cel.NAMES_A_NODE} ? [pod.nodeName] : []",
        message="nodeName skips the scheduler and both guard taints. Fix: use a nodeSelector on "
        "kubernetes.io/hostname.",
        caveat=_caveat,
    ),
)
