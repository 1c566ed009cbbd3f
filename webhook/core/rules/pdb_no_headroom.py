"""A drain-safe workload whose budget allows no eviction as things stand."""

from collections.abc import Iterator

from webhook.core.cvk.pdb_coverage import BudgetCase
from webhook.core.cvk.pdb_headroom import lasting_obstacles, present_obstacle
from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import Rule, Settings


def check(case: BudgetCase, _: Settings) -> Iterator[Violation]:
    for workload, budget in case.pairs():
        if any(lasting_obstacles(case, budget)):
            continue
        if obstacle := present_obstacle(case, budget, workload):
            yield case.violation(
                f"{budget.title} {obstacle.reason}, so CVK could not drain {workload.title}.",
                f"{obstacle.fix}.",
                (workload.title, budget.name),
            )


RULE = Rule(
    id="pdb-no-headroom",
    finds="a budget that allows no eviction at the current size, or the autoscaler's minimum",
    why="CVK evicts a Pod only while its budget allows a disruption. This only warns by default, "
    "because a valid release can pass through such a state while it is being applied.",
    default=Action.WARN,
    settings=Settings,
    case=BudgetCase,
    check=check,
)
