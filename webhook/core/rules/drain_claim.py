"""Reads the drain-safe label of the Pod template, and holds `"true"` to CVK's drain contract."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.core.cvk.contract import blockers, causes
from webhook.core.cvk.label import DRAIN_SAFE, selector_names_label
from webhook.core.model.findings import Action, Violation
from webhook.core.model.paths import format_path
from webhook.core.model.text import quoted
from webhook.core.rules.base import Rule, Settings, WorkloadCase


def check(case: WorkloadCase, _: Settings) -> Iterator[Violation]:
    workload = case.workload
    claim = workload.labels.get(DRAIN_SAFE)
    if claim is None or claim == "false":
        return
    also = ", in the selector too" if selector_names_label(workload) else ""
    # Tools copy our label into what they make, and whoever is refused here could not remove it.
    may_be_a_copy = workload.is_pod or workload.meta.controller is not None
    if claim != "true":
        yield Violation(
            path=format_path(workload.label_steps(DRAIN_SAFE)),
            problem=f'is {quoted(claim)}, and CVK drains only on exactly "true".',
            fix=f'remove the label, or set it to "false"{also}.',
            value=claim,
            is_mild=may_be_a_copy,
        )
        return
    if may_be_a_copy and any(blockers(workload)) and not case.could_land(case.reach):
        return
    for cause in causes(workload, with_doubts=False) if may_be_a_copy else blockers(workload):
        yield replace(
            cause,
            problem=f"{cause.problem}, so CVK would refuse to drain this {workload.kind.name} "
            "despite its drain-safe label.",
            fix=f'{cause.fix}, or set the label {DRAIN_SAFE} to "false"{also}.',
            from_label=True,
            is_mild=may_be_a_copy,
        )


RULE = Rule(
    id="drain-claim",
    finds='a drain-safe label that CVK would not honour, or one that is not "true" or "false"',
    why="The label tells operators that a device can be emptied. When it is wrong, they find "
    "out in the upgrade window.",
    default=Action.DENY,
    settings=Settings,
    case=WorkloadCase,
    check=check,
)
