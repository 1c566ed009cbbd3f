"""A selector, an affinity, a spread constraint or a request that cannot work as meant."""

from collections.abc import Iterator

from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import Rule, Settings
from webhook.core.scheduling.mistakes import mistakes
from webhook.core.scheduling.placement_case import PlacementCase


def check(case: PlacementCase, _: Settings) -> Iterator[Violation]:
    return mistakes(case)


RULE = Rule(
    id="placement-mistake",
    finds="a placement rule that cannot do what its author meant",
    why="Kubernetes accepts a mistyped label, a spread constraint that counts the wrong Pods or "
    "Nodes, and a CPU request that no managed IOS-XE Node can meet, and says nothing.",
    default=Action.WARN,
    settings=Settings,
    case=PlacementCase,
    check=check,
)
