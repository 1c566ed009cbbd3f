"""What is to be drained, in which order, and how much of it at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.core.cvk.drain.replacements import Replacement
from webhook.core.model.cluster import Pod
from webhook.core.scheduling.candidate import Candidate
from webhook.core.snapshot.node_table import NodeSet
from webhook.core.snapshot.pod_table import PodGroup

# A topology key, and a value of it.
Domain = tuple[str, str]


class Occupant(NamedTuple):
    """A Pod on a target. It stands for its replacement too, once that has landed on another."""

    # CVK evicts in this order.
    key: tuple[str, str]
    pod: Candidate
    group: PodGroup
    replacement: Replacement
    has_moved: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    node: str
    occupants: tuple[Occupant, ...]
    # The canaries are 0, and all finish before another starts.
    wave: int = 0
    domains: tuple[Domain, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    # In the order in which CVK tries them.
    targets: list[Target]
    max_pods: int
    timeout_seconds: int
    at_once: int = 1
    at_once_in: dict[Domain, int] = field(default_factory=dict)
    # Nodes that the scheduler may pick, and where a Pod would not start.
    dead_ends: NodeSet = 0
    # Pods that wait for the scheduler now, and may take any room that comes.
    pending: Iterable[Pod] = ()
