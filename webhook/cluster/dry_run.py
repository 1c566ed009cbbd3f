"""Dry runs: of a ReplicaSet's next Pod, and to ask the installed cvk-guard as an owner."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api, ApiError, Query
from webhook.cluster.listing import Listing
from webhook.core.engine import messages
from webhook.core.kube.bounded_json import decode_object
from webhook.core.kube.kinds import REPLICA_SET
from webhook.core.model.decision import Decision
from webhook.core.model.errors import FieldError
from webhook.core.model.findings import Finding, Lowering
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.readings import DryRun
from webhook.core.model.request import EXPLAIN, WITH_PLACEMENT
from webhook.core.model.text import printable
from webhook.core.snapshot.resources import read_pod
from webhook.core.snapshot.state import Key

_AT_ONCE = 8
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# The API server gives these causes as text alone. The real Pod meets none of them: its controller
# is exempt from our rules, and the evicted Pod frees its quota.
_NOT_THE_CONTROLLERS = {
    '.cvk-guard.io"': "cvk-guard checks your Pod, and not a controller's",
    "'cvk-guard-deny'": "cvk-guard checks your Pod, and not a controller's",
    "exceeded quota": "its quota has no room for one more Pod",
}


async def dry_runs(api: Api, replica_sets: Iterable[Key]) -> dict[Key, DryRun]:
    names: dict[str, set[str]] = defaultdict(set)
    for namespace, name in replica_sets:
        names[namespace].add(name)
    results: dict[Key, DryRun] = {}
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_namespace(namespace: str) -> None:
        try:
            async with turns:
                owners = await _owners_if_allowed(api, namespace, names[namespace])
            why = (
                f"you may not create Pods in {namespace}" if owners is None else "it has just gone"
            )
        except ApiError as error:
            owners, why = None, str(error)
        results.update({(namespace, name): DryRun(unknown=why) for name in names[namespace]})
        await asyncio.gather(*(one(namespace, each) for each in owners or ()))

    async def one(namespace: str, owner: Json) -> None:
        async with turns:
            results[namespace, owner["metadata"]["name"]] = await _dry_run(api, namespace, owner)

    await asyncio.gather(*map(in_namespace, names))
    return results


async def _owners_if_allowed(api: Api, namespace: str, names: set[str]) -> list[Json] | None:
    """Asked first, so that a later 403 is admission's."""
    attributes = {"namespace": namespace, "verb": "create", "resource": "pods"}
    answer = await api.call("POST", _REVIEWS, None, {"spec": {"resourceAttributes": attributes}})
    if not value_at(msgspec.json.decode(answer), ("status", "allowed")):
        return None
    path = f"/apis/{REPLICA_SET.api_version}/namespaces/{namespace}/{REPLICA_SET.plural}"
    listed = Listing(api, path, {}).objects({})
    return [raw async for raw, lost in listed if not lost and raw["metadata"]["name"] in names]


async def _dry_run(api: Api, namespace: str, owner: Json) -> DryRun:
    meta, template = owner["metadata"], owner["spec"]["template"]
    reference = {
        "apiVersion": REPLICA_SET.api_version,
        "kind": REPLICA_SET.name,
        "controller": True,
    }
    given = template.get("metadata", {})
    metadata = {
        **{key: given[key] for key in ("labels", "annotations", "finalizers") if key in given},
        "generateName": f"{meta['name']}-",
        "ownerReferences": [{**reference, "name": meta["name"], "uid": meta["uid"]}],
    }
    path, pod = (
        f"/api/v1/namespaces/{namespace}/pods",
        {"metadata": metadata, "spec": template["spec"]},
    )
    try:
        made, lost = decode_object(await api.call("POST", path, {"dryRun": "All"}, pod))
        return DryRun(unknown=str(lost[0])) if lost else DryRun(pod=read_pod(made))
    except (FieldError, msgspec.MsgspecError):
        return DryRun(unknown="the reply is malformed")
    except ApiError as error:
        return _read_error(error.status, str(error))


def _read_error(status: int, message: str) -> DryRun:
    if why := next((e for mark, e in _NOT_THE_CONTROLLERS.items() if mark in message), None):
        return DryRun(unknown=why)
    # It names the Pod first, by a name that is new each time.
    cause = message.partition('" is ')[2] if message.startswith(('pods "', 'Pod "')) else message
    cause = cause.removesuffix(".")
    if status in (0, 401, 429) or "does not support dry run" in message:
        return DryRun(unknown=cause)
    return DryRun(failure=cause) if status >= 500 else DryRun(refusal=cause)


NO_ANSWER = "cvk-guard did not answer. It may be down, not installed, or not check this namespace"


def _asking(with_placement: bool) -> Json:
    return {EXPLAIN: WITH_PLACEMENT if with_placement else "true"}


def collection_path(api_version: str, namespace: str, plural: str) -> str:
    root = "apis" if "/" in api_version else "api"
    return f"/{root}/{quote(api_version)}/namespaces/{quote(namespace, safe='')}/{plural}"


async def about_stored(api: Api, collection: str, name: str, *, with_placement: bool) -> Decision:
    """With the actions that it would get if it were created now. Raises ApiError."""
    patch = {"metadata": {"annotations": _asking(with_placement)}}
    path = f"{collection}/{quote(name, safe='')}"
    return await _ask(api, "PATCH", path, {}, patch, "application/merge-patch+json")


async def about_manifest(
    api: Api, collection: str, manifest: Json, *, with_placement: bool
) -> Decision:
    """Raises ApiError."""
    metadata = manifest["metadata"]
    annotations = {**(metadata.get("annotations") or {}), **_asking(with_placement)}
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
        await api.call(method, path, {**query, "dryRun": "All"}, body, content_type)
    except ApiError as error:
        if (decision := messages.from_answer(error.whole_message)) is None:
            raise
        return replace(decision, findings=tuple(map(_as_on_a_create, decision.findings)))
    raise ApiError(0, NO_ANSWER)


def _as_on_a_create(finding: Finding) -> Finding:
    if finding.lowered_from and set(finding.lowered_by) <= {Lowering.ADVICE, Lowering.EXISTING}:
        return replace(finding, action=finding.lowered_from, lowered_from=None, lowered_by=())
    return finding


async def schema_error(api: Api, namespace: str, plural: str, manifest: Json) -> str:
    """Nothing if it fits its schema, or if the caller may not create it and so cannot ask."""
    path = collection_path(manifest["apiVersion"], namespace, plural)
    try:
        await api.call("POST", path, {"dryRun": "All", "fieldValidation": "Strict"}, manifest)
    except ApiError as error:
        # An admission policy's answer depends on who asks.
        is_a_policys = "ValidatingAdmissionPolicy" in error.whole_message
        is_invalid = error.status == 422 or "strict decoding error" in error.whole_message
        return printable(error.whole_message[:1000]) if is_invalid and not is_a_policys else ""
    return ""
