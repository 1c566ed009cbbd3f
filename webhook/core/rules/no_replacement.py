"""Draining a device would leave one of the workload's Pods nowhere to go."""

from collections.abc import Iterator

from webhook.core.cvk.contract import blockers
from webhook.core.cvk.label import DRAIN_SAFE, is_labelled_kind
from webhook.core.cvk.replacement import Stranded, first_stranded
from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import Rule, Settings
from webhook.core.scheduling.placement_case import Question
from webhook.core.util.text import quoted


def check(question: Question, _: Settings) -> Iterator[Violation]:
    workload = question.workload
    if not (is_labelled_kind(workload) and workload.replicas):
        return
    # CVK would not get as far as looking for a replacement.
    if workload.labels.get(DRAIN_SAFE) == "false" or any(blockers(workload)):
        return
    stranded = first_stranded(question)
    if stranded is not None:
        yield _violation(question, stranded)
    question.require_whole(has_fit=stranded is None)


def _violation(question: Question, stranded: Stranded) -> Violation:
    verdict = (
        f"CVK would not start the drain: {stranded.by_cvk}"
        if stranded.by_cvk
        else f"CVK would evict it, and its replacement would stay Pending: {stranded.by_scheduler}"
    )
    return Violation(
        path=question.workload.spec_path(),
        problem=f"leaves a Pod on {quoted(stranded.device)} nowhere to go. {verdict}",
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
    case=Question,
    check=check,
)
