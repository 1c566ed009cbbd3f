"""Which budgets cover which drain-safe workloads, once a request has been stored.

The same questions are asked whichever side arrives: a workload, a budget or an autoscaler.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from webhook.core.kube.selectors import cost_of, selects
from webhook.core.model.cluster import Autoscaler, Budget
from webhook.core.model.findings import Violation
from webhook.core.model.objects import Labels, LabelSelector
from webhook.core.model.workload import Workload
from webhook.core.scheduling.view import Allowance
from webhook.core.snapshot.state import WORKLOAD_PARTS, Part, Snapshot
from webhook.core.util.lazy import lazy

BARE_POD = "bare Pod"
# For all the budget rules of one review together: about 50 ms.
BUDGET_STEPS = 100_000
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
    _selected: dict[bytes, list[Workload]] = field(default_factory=dict)
    _budgets: dict[int, list[Budget]] = field(default_factory=dict)
    _allowance: Allowance = field(default_factory=lambda: Allowance(BUDGET_STEPS, None))

    def coverage(self) -> Iterator[tuple[Workload, list[Budget]]]:
        """Each drain-safe workload that the request concerns, with all its budgets."""
        for workload in self._drain_safe:
            if id(workload) not in self._budgets:
                self._budgets[id(workload)] = self._budgets_of(workload)
            yield workload, self._budgets[id(workload)]
        self._require_whole()

    def pairs(self) -> Iterator[tuple[Workload, Budget]]:
        """When a budget arrives, it answers for itself and not for its neighbours."""
        if self.budget is None:
            for workload, budgets in self.coverage():
                yield from ((workload, each) for each in budgets)
            return
        for workload in self._drain_safe:
            self.snapshot.require(Part.BUDGETS)
            if id(workload) in self._under_the_arriving:
                yield workload, self.budget
        self._require_whole()

    @lazy
    def _drain_safe(self) -> list[Workload]:
        found = []
        for workload in (self.workload,) if self.workload else self._under_the_budget():
            if self.workload is None:
                self._allowance.spend(_steps_to_scope(workload))
            if workload.replicas > 0 and self.is_drain_safe(workload):
                found.append(workload)
        return found

    @lazy
    def _under_the_arriving(self) -> set[int]:
        return set(map(id, self.selected(self.budget)))

    def _require_whole(self) -> None:
        """Called last, so that what was found stands."""
        if self.budget is not None:
            self.snapshot.require_whole(self.namespace, Part.DEPLOYMENTS, Part.REPLICA_SETS)
        if self._drain_safe:
            self.snapshot.require_whole(self.namespace, Part.BUDGETS)

    def members(self, budget: Budget) -> dict[str, list[Workload]]:
        """By kind, everything whose Pods the budget counts, drain-safe or not."""
        if budget.name not in self._members:
            self.snapshot.require(*WORKLOAD_PARTS)
            self.snapshot.require_whole(self.namespace, *WORKLOAD_PARTS)
            by_kind: dict[str, list[Workload]] = {}
            selected = self.selected(budget)
            self._allowance.spend(3 * len(selected))
            for each in selected:
                is_bare = each.is_pod and not each.meta.controller
                if each.replicas or each.kind.name != "DaemonSet":
                    by_kind.setdefault(BARE_POD if is_bare else each.kind.name, []).append(each)
            self._members[budget.name] = by_kind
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
        self.snapshot.require_whole(self.namespace, Part.AUTOSCALERS)
        found = list(self.snapshot.autoscalers[self.namespace, workload.kind.name, workload.name])
        self._allowance.spend(len(found))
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
        key = msgspec.json.encode(selector)
        if key not in self._selected:
            self._selected[key] = self._select(selector)
        return self._selected[key]

    def _select(self, selector: LabelSelector) -> list[Workload]:
        new, found = self.workload, []
        candidates = self.snapshot.pod_makers.candidates(self.namespace, selector)
        self._allowance.spend((2 + cost_of(selector)) * (1 + len(candidates)))
        for each in candidates:
            is_replaced = new is not None and each.kind is new.kind and each.name == new.name
            if not is_replaced and selects(selector, each.labels):
                found.append(each)
        if new is not None and selects(selector, new.labels):
            found.append(new)
        return sorted(found, key=_title) if len(found) > 1 else found

    def _under_the_budget(self) -> list[Workload]:
        self.snapshot.require(Part.DEPLOYMENTS, Part.REPLICA_SETS)
        selected = self.selected(self.budget) + self.selected(self.former_budget)
        return sorted({id(each): each for each in selected}.values(), key=_title)

    def _budgets_of(self, workload: Workload) -> list[Budget]:
        self.snapshot.require(Part.BUDGETS)
        budgets = stored_budgets(self.snapshot, self.namespace, workload.labels, self._allowance)
        if (arriving := self.budget) is not None:
            budgets = [each for each in budgets if each.name != arriving.name]
            if id(workload) in self._under_the_arriving:
                budgets.append(arriving)
        budgets.sort(key=_name)
        return budgets


def stored_budgets(
    snapshot: Snapshot, namespace: str, labels: Labels, allowance: Allowance
) -> list[Budget]:
    found = []
    allowance.spend(len(labels))
    for budget in snapshot.budgets.candidates(namespace, labels):
        if budget.selector is not None:
            allowance.spend(3 + 2 * cost_of(budget.selector))
            if selects(budget.selector, labels):
                found.append(budget)
    return found


def _steps_to_scope(workload: Workload) -> int:
    pod = workload.pod
    terms = (LabelSelector({}, each.match_expressions) for each in pod.node_terms)
    return 10 + len(pod.node_selector) + len(pod.tolerations) + sum(2 + cost_of(t) for t in terms)


def covers(budget: Budget, workload: Workload) -> bool:
    return budget.selector is not None and selects(budget.selector, workload.labels)


def _title(workload: Workload) -> tuple[str, str]:
    return workload.kind.name, workload.name
