"""No Node can take the Pod now, and preemption would not make room."""

from collections.abc import Iterator
from contextlib import suppress

from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Action, Violation
from webhook.core.model.text import counted
from webhook.core.rules.base import Rule, Settings
from webhook.core.scheduling import preemption, scheduler
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.relaxations import relaxations
from webhook.core.scheduling.replicas import shortfall


def check(case: PlacementCase, _: Settings) -> Iterator[Violation]:
    workload = case.workload
    if workload.kind.has_scale and not workload.replicas:
        return
    if not workload.pod.uses_default_scheduler:
        raise MissingStateError("only the default scheduler is modelled")
    surely_fits = case.surely_feasible
    if workload.pod.priority_class_name:
        # Kubernetes makes no Pod whose class it does not know.
        preemption.priority_of(workload.pod, case.snapshot)
    has_fit = bool(surely_fits) or _fits(case)
    if not has_fit:
        summary = scheduler.summary(case.view, case.exclusions)
        yield Violation(
            path=workload.spec_path(),
            problem=f"fits on no Node, so it would stay Pending: {summary}",
            fix=_fix(case),
            value="unschedulable",
        )
    elif not surely_fits and case.view.in_doubt and not _fits(case.avoiding_doubt()):
        raise case.view.doubt(case.feasible or -1)
    elif workload.kind.has_scale and workload.replicas > max(1, surely_fits.bit_count()):
        yield from _check_replicas(case)
    case.require_whole(has_fit=has_fit)


def _fix(case: PlacementCase) -> str:
    """Its owner may not list the Nodes, so the change that would help is named here."""
    with suppress(MissingStateError):
        view = case.with_own_steps().view
        for change, nodes in relaxations(case.pod, view, may_tolerate=False):
            return f"{change}, and it fits on {counted(nodes, 'Node')}."
    return "loosen its placement, or ask your platform team for a Node that meets it."


def _check_replicas(case: PlacementCase) -> Iterator[Violation]:
    wanted = case.workload.replicas
    if short := shortfall(case.pod, case.with_own_steps().view, wanted):
        fit, why = short
        yield Violation(
            path=case.workload.spec_path(),
            problem=f"has room for {fit} of {wanted} replicas, so the rest stay Pending: {why}",
            fix="run fewer, loosen its placement, or add a Node that meets it.",
            value="unschedulable",
        )


def _fits(case: PlacementCase) -> bool:
    if case.feasible:
        return True
    view, excluded = case.view, case.exclusions
    # A DaemonSet makes Pods only for the Nodes that it selects and tolerates.
    lasting = [each for each in excluded if not each.is_resolvable]
    if case.workload.kind.is_per_node and not scheduler.remaining(view, lasting):
        return True
    return any(preemption.freed_nodes(case.pod, view, excluded))


RULE = Rule(
    id="unschedulable",
    finds="a Pod, or a replica, that no Node can take now",
    why="Otherwise its owner learns of it from a Pending Pod. A workload's own old Pods are not "
    "counted against it. This only warns by default, because Nodes come and Pods go.",
    default=Action.WARN,
    settings=Settings,
    case=PlacementCase,
    check=check,
)
