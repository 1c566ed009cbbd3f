"""Reads `nodeName` on a template or a new Pod. A scheduled Pod always has one."""

from collections.abc import Iterator

from webhook.model.findings import Action, Violation
from webhook.model.objects import HOSTNAME_LABEL
from webhook.model.text import quoted
from webhook.rules.base import Rule, Settings, WorkloadCase


def check(case: WorkloadCase, _: Settings) -> Iterator[Violation]:
    workload = case.workload
    if not workload.names_a_node:
        return
    name = workload.pod.node_name
    node = case.snapshot.nodes.get(name)
    # On cloud Nodes the hostname label often differs from the Node's name.
    hostname = node.labels.get(HOSTNAME_LABEL, name) if node else name
    yield Violation(
        path=workload.spec_path("nodeName"),
        problem=f"{quoted(name)} skips the scheduler and both guard taints.",
        fix=f"remove nodeName and add nodeSelector {HOSTNAME_LABEL}: {quoted(hostname)}.",
        value=name,
    )


RULE = Rule(
    id="node-name",
    finds="nodeName on a template or a new Pod",
    why="A Pod with nodeName never meets the scheduler, so no NoSchedule taint stops it from "
    "starting on a device in the middle of an upgrade.",
    default=Action.DENY,
    settings=Settings,
    on_workload=check,
)
