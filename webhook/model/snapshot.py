"""What is known of the cluster. The engine reads it and never asks for more."""

from collections.abc import Mapping

from msgspec import Struct

from webhook.model.objects import Labels, Record, Taint


class Node(Record, frozen=True):
    name: str
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()


class Snapshot(Struct, frozen=True):
    """A name that is missing here is unknown, which is not the same as absent."""

    nodes: Mapping[str, Node] = {}
    namespace_labels: Mapping[str, Labels] = {}
