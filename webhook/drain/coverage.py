"""Which budgets cover which drain-safe workloads, once a request has been stored.

The same questions are asked whichever side arrives: a workload, a budget or an autoscaler.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter

from webhook.kube.selectors import selects
from webhook.model.cluster import Autoscaler, Budget
from webhook.model.findings import Violation
from webhook.model.lazy import lazy
from webhook.model.snapshot import WORKLOAD_PARTS, Part, Snapshot
from webhook.model.workload import Workload

BARE_POD = "bare Pod"
_name = attrgetter("name")


@dataclass
class BudgetCase:
    snapshot: Snapshot
    namespace: str
    # The field of the arriving object that a finding points at.
    path: str
    is_drain_safe: Callable[[Workload], bool]
    dry_run: bool = False
    # What arrives. Each takes the place of its stored version.
    workload: Workload | None = None
    budget: Budget | None = None
    autoscaler: Autoscaler | None = None
    # On an update of a budget, its stored version: the workloads that it leaves matter too.
    former_budget: Budget | None = None
    _members: dict[str, dict[str, list[Workload]]] = field(default_factory=dict)
    _totals: dict[str, int] = field(default_factory=dict)

    @lazy
    def coverage(self) -> list[tuple[Workload, list[Budget]]]:
        """Each drain-safe workload that the request concerns, with all its budgets."""
        covered = []
        for workload in (self.workload,) if self.workload else self._under_the_budget():
            if workload.replicas > 0 and self.is_drain_safe(workload):
                covered.append((workload, self._budgets_of(workload)))
        return covered

    @lazy
    def pairs(self) -> list[tuple[Workload, Budget]]:
        """When a budget arrives, it answers for itself and not for its neighbours."""
        pairs = []
        for workload, budgets in self.coverage:
            for budget in budgets:
                if self.budget is None or budget is self.budget:
                    pairs.append((workload, budget))
        return pairs

    def members(self, budget: Budget) -> dict[str, list[Workload]]:
        """By kind, everything whose Pods the budget counts, drain-safe or not."""
        if budget.name not in self._members:
            self.snapshot.require(*WORKLOAD_PARTS)
            by_kind = self._members[budget.name] = {}
            for each in self.selected(budget):
                is_bare = each.is_pod and not each.meta.controller
                if each.replicas or each.kind.name != "DaemonSet":
                    by_kind.setdefault(BARE_POD if is_bare else each.kind.name, []).append(each)
        return self._members[budget.name]

    def smallest_total(self, budget: Budget) -> int:
        if budget.name not in self._totals:
            total = 0
            for members in self.members(budget).values():
                total += sum(map(self.smallest_size, members))
            self._totals[budget.name] = total
        return self._totals[budget.name]

    def autoscaler_of(self, workload: Workload) -> Autoscaler | None:
        if self.autoscaler is not None and workload is self.workload:
            return self.autoscaler
        self.snapshot.require(Part.AUTOSCALERS)
        found = self.snapshot.autoscalers[self.namespace, workload.kind.name, workload.name]
        return min(found, key=lambda each: each.min_replicas) if found else None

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

    def selected(self, budget: Budget | None) -> list[Workload]:
        if budget is None or (selector := budget.selector) is None:
            return []
        new, found = self.workload, []
        for each in self.snapshot.pod_makers.candidates(self.namespace, selector):
            is_replaced = new is not None and each.kind is new.kind and each.name == new.name
            if not is_replaced and selects(selector, each.labels):
                found.append(each)
        if new is not None and selects(selector, new.labels):
            found.append(new)
        return sorted(found, key=_title) if len(found) > 1 else found

    def _under_the_budget(self) -> list[Workload]:
        self.snapshot.require(Part.DEPLOYMENTS, Part.REPLICA_SETS)
        selected = self.selected(self.budget) + self.selected(self.former_budget)
        return sorted({each.title: each for each in selected}.values(), key=_title)

    def _budgets_of(self, workload: Workload) -> list[Budget]:
        self.snapshot.require(Part.BUDGETS)
        budgets = stored_budgets(self.snapshot, self.namespace, workload)
        if (arriving := self.budget) is not None:
            budgets = [each for each in budgets if each.name != arriving.name]
            if covers(arriving, workload):
                budgets.append(arriving)
        budgets.sort(key=_name)
        return budgets


def stored_budgets(snapshot: Snapshot, namespace: str, workload: Workload) -> list[Budget]:
    candidates = snapshot.budgets.candidates(namespace, workload.labels)
    return [each for each in candidates if covers(each, workload)]


def covers(budget: Budget, workload: Workload) -> bool:
    return budget.selector is not None and selects(budget.selector, workload.labels)


def _title(workload: Workload) -> tuple[str, str]:
    return workload.kind.name, workload.name
