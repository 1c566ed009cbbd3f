"""Which budgets cover which drain-safe workloads, once a request has been stored.

The same questions are asked whichever side arrives: a workload, a budget or an autoscaler.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import chain

from webhook.kube.selectors import selects
from webhook.model.cluster import Autoscaler, Budget
from webhook.model.findings import Violation
from webhook.model.lazy import lazy
from webhook.model.snapshot import WORKLOAD_PARTS, Part, Snapshot
from webhook.model.workload import Workload

BARE_POD = "bare Pod"


@dataclass(kw_only=True)
class BudgetCase:
    snapshot: Snapshot
    namespace: str
    # The field of the arriving object that a finding points at.
    path: str
    is_drain_safe: Callable[[Workload], bool]
    # What arrives. Each takes the place of its stored version.
    workload: Workload | None = None
    budget: Budget | None = None
    autoscaler: Autoscaler | None = None
    # On an update of a budget, its stored version: the workloads that it leaves matter too.
    former_budget: Budget | None = None
    dry_run: bool = False
    _members: dict[str, dict[str, list[Workload]]] = field(default_factory=dict)
    _totals: dict[str, int] = field(default_factory=dict)

    @lazy
    def coverage(self) -> list[tuple[Workload, list[Budget]]]:
        """Each drain-safe workload that the request concerns, with all its budgets."""
        if self.workload is not None:
            concerned = [self.workload]
        else:
            self.snapshot.require(Part.DEPLOYMENTS, Part.REPLICA_SETS)
            selected = (
                each for b in (self.budget, self.former_budget) for each in self.selected(b)
            )
            concerned = sorted({each.title: each for each in selected}.values(), key=_title)
        return [
            (workload, self._budgets_of(workload))
            for workload in concerned
            if workload.replicas > 0 and self.is_drain_safe(workload)
        ]

    @lazy
    def pairs(self) -> list[tuple[Workload, Budget]]:
        """When a budget arrives, it answers for itself and not for its neighbours."""
        return [
            (workload, budget)
            for workload, budgets in self.coverage
            for budget in budgets
            if self.budget is None or budget is self.budget
        ]

    def members(self, budget: Budget) -> dict[str, list[Workload]]:
        """By kind, everything whose Pods the budget counts, drain-safe or not."""
        if budget.name not in self._members:
            self.snapshot.require(*WORKLOAD_PARTS)
            by_kind = self._members[budget.name] = {}
            for each in sorted(self.selected(budget), key=_title):
                is_bare = each.is_pod and not each.meta.controller
                if each.replicas or each.kind.name != "DaemonSet":
                    by_kind.setdefault(BARE_POD if is_bare else each.kind.name, []).append(each)
        return self._members[budget.name]

    def smallest_total(self, budget: Budget) -> int:
        if budget.name not in self._totals:
            members = chain.from_iterable(self.members(budget).values())
            self._totals[budget.name] = sum(map(self.smallest_size, members))
        return self._totals[budget.name]

    def autoscaler_of(self, workload: Workload) -> Autoscaler | None:
        if self.autoscaler is not None and workload is self.workload:
            return self.autoscaler
        self.snapshot.require(Part.AUTOSCALERS)
        found = self.snapshot.autoscalers[self.namespace, workload.kind.name, workload.name]
        return min(found, key=lambda each: each.min_replicas, default=None)

    def smallest_size(self, workload: Workload) -> int:
        # An autoscaler leaves a workload at zero replicas alone.
        autoscaler = self.autoscaler_of(workload) if workload.replicas else None
        return max(1, autoscaler.min_replicas) if autoscaler else workload.replicas

    def violation(self, problem: str, fix: str, value: Hashable) -> Violation:
        return Violation(
            path=self.path,
            problem=problem,
            fix=fix,
            value=value,
            from_label=True,
            stands_alone=True,
        )

    def _budgets_of(self, workload: Workload) -> list[Budget]:
        self.snapshot.require(Part.BUDGETS)
        stored = self.snapshot.budgets.candidates(self.namespace, workload.labels)
        budgets = {budget.name: budget for budget in stored}
        if self.budget is not None:
            budgets[self.budget.name] = self.budget
        return [each for _, each in sorted(budgets.items()) if covers(each, workload)]

    def selected(self, budget: Budget | None) -> list[Workload]:
        if budget is None or budget.selector is None:
            return []
        found = list(self.snapshot.pod_makers.candidates(self.namespace, budget.selector))
        if new := self.workload:
            found = [each for each in found if each.name != new.name or each.kind is not new.kind]
            found.append(new)
        return [workload for workload in found if covers(budget, workload)]


def covers(budget: Budget, workload: Workload) -> bool:
    return budget.selector is not None and selects(budget.selector, workload.labels)


def _title(workload: Workload) -> tuple[str, str]:
    return workload.kind.name, workload.name
