"""Manifests that stand in for the cluster."""

from collections.abc import Iterable

from webhook.kube.decode import read
from webhook.kube.nodes import read_node
from webhook.manifest.objects import Manifest
from webhook.model.errors import FieldError, InputError
from webhook.model.objects import Labels, TemplateMeta
from webhook.model.snapshot import Node, Snapshot


def snapshot_of(manifests: Iterable[Manifest]) -> Snapshot:
    nodes: dict[str, Node] = {}
    namespace_labels: dict[str, Labels] = {}
    for manifest in manifests:
        name = manifest.metadata("name")
        try:
            match manifest.group, manifest.kind:
                case "", "Node" if name:
                    nodes[name] = read_node(manifest.body)
                case "", "Namespace":
                    namespace_labels[name] = read(manifest.body, ("metadata",), TemplateMeta).labels
        except FieldError as error:
            raise InputError(f"{manifest.file}:{manifest.line_of(error.path)}: {error}") from None
    return Snapshot(nodes, namespace_labels)
