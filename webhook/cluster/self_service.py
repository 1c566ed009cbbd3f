"""Asking the installed cvk-guard with dry runs, for a caller who has `edit` in one namespace."""

from urllib.parse import quote

from msgspec.structs import replace

from webhook.cluster.api import Api, ApiError, Query, warnings_of
from webhook.core.engine import messages
from webhook.core.model.decision import Decision
from webhook.core.model.findings import Finding, Lowering
from webhook.core.model.objects import Json
from webhook.core.model.request import EXPLAIN, WITH_PLACEMENT

NO_ANSWER = "cvk-guard did not answer. It may be down, not installed, or not judge this namespace"
_ASKING: Json = {EXPLAIN: "true"}


def collection_path(api_version: str, namespace: str, plural: str) -> str:
    root = "apis" if "/" in api_version else "api"
    return f"/{root}/{quote(api_version)}/namespaces/{quote(namespace, safe='')}/{plural}"


async def about_stored(api: Api, collection: str, name: str, *, with_placement: bool) -> Decision:
    """With the actions that it would get if it were created now. Raises ApiError."""
    patch = {"metadata": {"annotations": {EXPLAIN: WITH_PLACEMENT} if with_placement else _ASKING}}
    path = f"{collection}/{quote(name, safe='')}"
    return await _ask(api, "PATCH", path, {}, patch, "application/merge-patch+json")


async def about_manifest(api: Api, collection: str, manifest: Json) -> Decision:
    """Raises ApiError."""
    metadata = manifest["metadata"]
    annotations = {**(metadata.get("annotations") or {}), **_ASKING}
    body = {**manifest, "metadata": {**metadata, "annotations": annotations}}
    if not metadata.get("name"):
        return await _ask(api, "POST", collection, {}, body, "application/json")
    path = f"{collection}/{quote(metadata['name'], safe='')}"
    query = {"fieldManager": "cvk-guard-check", "force": "true"}
    return await _ask(api, "PATCH", path, query, body, "application/apply-patch+yaml")


async def _ask(
    api: Api, method: str, path: str, query: Query, body: Json, content_type: str
) -> Decision:
    try:
        async with api.open(method, path, {**query, "dryRun": "All"}, body, content_type) as reply:
            decision = messages.from_warnings(warnings_of(reply))
    except ApiError as error:
        if (decision := messages.from_warnings(error.warnings)) is None:
            raise
    if decision is None:
        raise ApiError(0, NO_ANSWER)
    return replace(decision, findings=tuple(map(_as_on_a_create, decision.findings)))


def _as_on_a_create(finding: Finding) -> Finding:
    if finding.lowered_from and set(finding.lowered_by) <= {Lowering.ADVICE, Lowering.EXISTING}:
        return replace(finding, action=finding.lowered_from, lowered_from=None, lowered_by=())
    return finding
