"""A Node, cut down to what placement needs."""

from webhook.kube.decode import read
from webhook.model.objects import Json, Labels, Record, Taint
from webhook.model.snapshot import Node


class _Meta(Record, frozen=True):
    name: str = ""
    labels: Labels = {}


class _Spec(Record, frozen=True):
    taints: tuple[Taint, ...] = ()


def read_node(raw: Json) -> Node:
    meta = read(raw, ("metadata",), _Meta)
    return Node(meta.name, meta.labels, read(raw, ("spec",), _Spec).taints)
