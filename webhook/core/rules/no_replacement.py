"""Draining a device would leave one of the workload's Pods nowhere to go."""

from collections.abc import Iterator

from webhook.core.cvk.contract import blockers
from webhook.core.cvk.label import DRAIN_SAFE, is_labelled_kind
from webhook.core.cvk.replacement import NoReplacement, first_without_replacement
from webhook.core.model.findings import Action, Violation
from webhook.core.model.text import quoted
from webhook.core.rules.base import Rule, Settings
from webhook.core.scheduling.placement_case import PlacementCase


def check(case: PlacementCase, _: Settings) -> Iterator[Violation]:
    workload = case.workload
    if not (is_labelled_kind(workload) and workload.replicas):
        return
    # CVK would not get as far as looking for a replacement.
    if workload.labels.get(DRAIN_SAFE) == "false" or any(blockers(workload)):
        return
    stuck = first_without_replacement(case)
    if stuck is not None:
        yield _violation(case, stuck)
    case.require_whole(has_fit=stuck is None)


def _violation(case: PlacementCase, stuck: NoReplacement) -> Violation:
    verdict = (
        f"CVK would not start the drain: {stuck.by_cvk}"
        if stuck.by_cvk
        else f"CVK would evict it, and its replacement would stay Pending: {stuck.by_scheduler}"
    )
    return Violation(
        path=case.workload.spec_path(),
        problem=f"leaves a Pod on {quoted(stuck.device)} nowhere to go. {verdict}",
        fix="loosen its placement, or add a Node that meets it.",
        value="stranded",
        from_label=True,
    )


RULE = Rule(
    id="no-replacement",
    finds="a workload whose Pod would have nowhere to go when its device is drained",
    why="CVK evicts a Pod only if its own check finds another Node, and goes on only once the "
    "scheduler has placed the replacement. The two differ, and either can stall an upgrade.",
    default=Action.WARN,
    settings=Settings,
    case=PlacementCase,
    check=check,
)
