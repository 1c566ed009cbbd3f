"""Manifests that stand in for the cluster."""

from collections.abc import Container, Iterable
from datetime import datetime

from msgspec.structs import replace

from webhook import engine
from webhook.drain.label import LABELLED_KINDS
from webhook.kube.budgets import BUDGET
from webhook.kube.resources import RESOURCES
from webhook.manifest.objects import Manifest
from webhook.model.cluster import Pod
from webhook.model.errors import FieldError
from webhook.model.request import Request
from webhook.model.snapshot import Part, Snapshot
from webhook.model.workload import KINDS
from webhook.policy.compiled import Policy

JUDGED_KINDS = {*KINDS, BUDGET}
_RESOURCES = {(resource.group, resource.kind): resource for resource in RESOURCES}


def creation_of(manifest: Manifest, default_namespace: str) -> Request:
    return Request(
        group=manifest.group,
        kind=manifest.kind,
        namespace=manifest.metadata("namespace") or default_namespace,
        name=manifest.metadata("name"),
        object=manifest.body,
    )


def snapshot_of(
    manifests: Iterable[Manifest],
    default_namespace: str,
    policy: Policy,
    now: datetime,
    judged: Container[tuple[str, str]] = (),
) -> Snapshot:
    """The cluster as it would be with all of them applied, in whatever order."""
    snapshot = Snapshot(None, from_files=True)
    # Whether a workload gets our label can depend on the Nodes and Namespaces, so those go first.
    for manifest in sorted(manifests, key=lambda each: each.kind in LABELLED_KINDS):
        resource = _RESOURCES.get((manifest.group, manifest.kind))
        if resource is None:
            continue
        request = creation_of(manifest, default_namespace)
        if manifest.kind in LABELLED_KINDS:
            _, request = engine.mutate(request, policy, snapshot, now)
        key = (request.namespace if resource.is_namespaced else "", request.object_name)
        try:
            record = resource.read(request.object)
            if isinstance(record, Pod):
                record = replace(record, namespace=request.namespace)
            snapshot.put(resource.part, key, record)
        except FieldError as error:
            # A kind that is being judged gets a finding of its own for this.
            if (manifest.group, manifest.kind) not in judged:
                raise manifest.error_at(error) from None
    if not snapshot.nodes:
        snapshot.missing[Part.NODES] = "none is among the manifests"
    return snapshot
