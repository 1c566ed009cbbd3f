"""What a filter yields."""

from collections.abc import Callable

from msgspec import Struct

from webhook.core.model.cluster import Node
from webhook.core.snapshot.node_table import NodeSet


class Exclusion(Struct, frozen=True):
    nodes: NodeSet
    # The scheduler's own words for it, as in a FailedScheduling event.
    summary: str
    # Ours, for one of those Nodes. They are built only when someone reads them.
    reason: Callable[[Node], str]
    # Whether evicting Pods of lower priority could help.
    is_resolvable: bool = False
    # Whether it is the resource filter's, which names every shortage of a Node.
    is_shortage: bool = False
    # Those of the Nodes that the scheduler drops before any filter, since an affinity names others.
    unnamed: NodeSet = 0
