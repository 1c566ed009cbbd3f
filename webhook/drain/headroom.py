"""Why a budget would let CVK evict nothing, even with every Pod healthy."""

from msgspec import Struct

from webhook.drain.coverage import BudgetCase
from webhook.kube.budgets import disruptions_allowed, needs_scale, never_evicts, terms_of
from webhook.model.cluster import Budget
from webhook.model.text import counted
from webhook.model.workload import Workload

_LOOSEN = "make maxUnavailable: 1 the budget's only limit"


class Obstacle(Struct, frozen=True):
    # Continues a sentence that starts with the budget.
    reason: str
    fix: str


def lasting_obstacle(case: BudgetCase, budget: Budget) -> Obstacle | None:
    """One that no number of replicas, and no waiting, removes."""
    if never_evicts(budget):
        return Obstacle(f"sets {terms_of(budget)}, which allows no eviction at any size", _LOOSEN)
    if needs_scale(budget):
        for member in case.members(budget):
            if member.kind.name == "DaemonSet" and member.replicas:
                return _without_scale(budget, member)
    return None


def present_obstacle(case: BudgetCase, budget: Budget, workload: Workload) -> Obstacle | None:
    members = case.members(budget)
    if needs_scale(budget):
        for member in members:
            # A Job's Pods stop the controller's count. A bare Pod makes it one that CVK rejects.
            is_bare = member.is_pod and not member.meta.controller
            if is_bare or member.kind.name in ("Job", "CronJob"):
                return _without_scale(budget, member)
    pods = sum(map(case.smallest_size, members))
    if disruptions_allowed(budget, pods) > 0:
        return None
    autoscaler = case.autoscaler_of(workload)
    size = counted(pods, "Pod") + (" (at the autoscaler's minimum)" if autoscaler else "")
    enough = case.smallest_size(workload) + _smallest_size_that_evicts(budget) - pods
    more = f"set {'minReplicas' if autoscaler else 'replicas'} to {enough} or more"
    reason = f"sets {terms_of(budget)}, which allows no eviction among {size}"
    return Obstacle(reason, f"{more}, or {_LOOSEN}")


def _without_scale(budget: Budget, member: Workload) -> Obstacle:
    return Obstacle(
        f"sets {terms_of(budget)} and also selects the Pods of {member.title}, which has no scale",
        f"narrow the budget's selector so that it leaves out {member.title}",
    )


def _smallest_size_that_evicts(budget: Budget) -> int:
    if isinstance(budget.min_available, int):
        return budget.min_available + 1
    return next(pods for pods in range(1, 101) if disruptions_allowed(budget, pods))
