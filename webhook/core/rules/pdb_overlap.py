"""A drain-safe workload that several budgets select."""

from collections.abc import Iterator

from webhook.core.cvk.pdb_coverage import BudgetCase
from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import Rule, Settings
from webhook.core.util.text import named


def check(case: BudgetCase, _: Settings) -> Iterator[Violation]:
    for workload, budgets in case.coverage():
        if len(budgets) > 1 and (case.budget is None or any(e is case.budget for e in budgets)):
            names = tuple(budget.name for budget in budgets)
            yield case.violation(
                f"PodDisruptionBudgets {named(names)} each select the Pods of "
                f"{workload.title}, and Kubernetes evicts no Pod that has more than one.",
                "delete all but one, or narrow their selectors.",
                (workload.title, names),
            )


RULE = Rule(
    id="pdb-overlap",
    finds="a drain-safe workload with several budgets",
    why="The Eviction API fails for a Pod that two budgets select, and CVK demands exactly one.",
    default=Action.WARN,
    settings=Settings,
    case=BudgetCase,
    check=check,
)
