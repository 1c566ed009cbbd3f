"""Writing Kubernetes Events, each under a name of its own, so that a repeat updates it."""

import hashlib
from datetime import UTC, datetime

from msgspec import Struct

from webhook.cluster.api import Api, ApiError
from webhook.cluster.listing import Listing
from webhook.core.kube.decode import read
from webhook.core.model.objects import OwnerReference
from webhook.core.model.text import clipped
from webhook.core.policy.resource import NAME

_LABEL = "app.kubernetes.io/managed-by"
_LONGEST_MESSAGE = 1000


class Event(Struct, frozen=True):
    namespace: str
    about: OwnerReference
    # Tells it from other Events about the same object.
    topic: str
    reason: str
    message: str
    is_warning: bool = True
    count: int = 1
    since: str = ""


def now_as_text() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


async def write_event(api: Api, event: Event) -> None:
    """Raises ApiError, but not for a namespace that is going or gone."""
    about, now = event.about, now_as_text()
    identity = "/".join((about.kind, about.name, about.uid, event.topic))
    name = f"{NAME}.{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    involved = {
        "apiVersion": about.api_version,
        "kind": about.kind,
        "name": about.name,
        "uid": about.uid,
    }
    body = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "labels": {_LABEL: NAME}},
        "involvedObject": {**involved, "namespace": event.namespace},
        "type": "Warning" if event.is_warning else "Normal",
        "reason": event.reason,
        "message": clipped(event.message, _LONGEST_MESSAGE),
        "source": {"component": NAME},
        "reportingComponent": NAME,
        "count": event.count,
        "firstTimestamp": event.since or now,
        "lastTimestamp": now,
    }
    try:
        await api.apply(
            f"/api/v1/namespaces/{event.namespace}/events/{name}", body, NAME, force=True
        )
    except ApiError as error:
        if error.status != 404 and error.cause != "NamespaceTerminating":
            raise


async def stored_events(api: Api, reason: str, topic: str) -> list[Event]:
    """Ours, in every namespace. Raises ApiError."""
    query = {"labelSelector": f"{_LABEL}={NAME}", "fieldSelector": f"reason={reason}"}
    return [
        Event(
            raw["metadata"]["namespace"],
            read(raw, ("involvedObject",), OwnerReference),
            topic,
            reason,
            raw.get("message", ""),
            count=raw.get("count", 1),
            since=raw.get("firstTimestamp") or "",
        )
        async for raw, _ in Listing(api, "/api/v1/events", query).objects({})
    ]
