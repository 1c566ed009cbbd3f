"""A DaemonSet that would put a Pod on devices. No label silences this: it takes an exception."""

from collections.abc import Iterator

from webhook.core.model.findings import Action, Violation
from webhook.core.model.text import counted
from webhook.core.rules.base import Rule, Settings, WorkloadCase
from webhook.core.scheduling.devices import KEEP_OFF


def check(case: WorkloadCase, _: Settings) -> Iterator[Violation]:
    kind = case.workload.kind
    if not kind.is_per_node or kind.runs_to_completion or not case.could_land(case.reach):
        return
    where = "every device that it fits on"
    if case.reach and case.reach.devices:
        where = f"{case.reach.devices} of {counted(case.reach.of, 'device')}"
    as_deployment = "run it as a Deployment, which CVK can drain, or ask for an exception"
    yield Violation(
        path="kind",
        problem=f"is {kind.name}, so it puts a Pod on {where} and blocks every upgrade there.",
        fix=f"{KEEP_OFF if case.can_be_kept_off else as_deployment}.",
        value="per-node",
    )


RULE = Rule(
    id="daemonset-on-devices",
    finds="a DaemonSet that would put a Pod on devices",
    why="CVK's Nodes have no taint by default, so a DaemonSet lands on all of them. CVK neither "
    "drains its Pods nor upgrades a device that runs one.",
    default=Action.WARN,
    settings=Settings,
    case=WorkloadCase,
    check=check,
)
