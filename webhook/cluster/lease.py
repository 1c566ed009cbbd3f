"""Electing one replica, through a Lease."""

import asyncio
import socket
import time
import uuid
from datetime import UTC, datetime

from webhook.cluster.api import Api, ApiError, malformed_reply
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at


class Election:
    """A holder is gone when its Lease has stood still for `seconds` by our own clock."""

    def __init__(self, api: Api, namespace: str, name: str, seconds: float) -> None:
        self._api = api
        self._name = name
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._seconds = seconds
        self._identity = f"{socket.gethostname()[:63]}-{uuid.uuid4().hex[:8]}"
        self._seen_version, self._seen_at = "", 0.0
        self._leads_until = 0.0

    @property
    def is_leader(self) -> bool:
        return time.monotonic() < self._leads_until

    async def run(self) -> None:
        """Raises ApiError. The lead then runs out by itself, unless this is started again."""
        while True:
            try:
                await self._try_to_lead()
            except ApiError as error:
                # A 409 is another replica's win.
                if error.status != 409:
                    raise
            await asyncio.sleep(self._seconds / 3)

    async def _try_to_lead(self) -> None:
        started = time.monotonic()
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": max(1, round(self._seconds)),
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        lease = await self._api.find(self._path)
        if lease is None:
            head = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
            body = {**head, "metadata": {"name": self._name}, "spec": spec}
            await self._api.apply(self._path, body, self._identity)
        elif self._may_take(lease):
            patch = {"metadata": {"resourceVersion": self._seen_version}, "spec": spec}
            await self._api.merge(self._path, patch)
        else:
            self._leads_until = 0
            return
        self._leads_until = started + self._seconds

    def _may_take(self, lease: Json) -> bool:
        version, now = value_at(lease, ("metadata", "resourceVersion")), time.monotonic()
        if not isinstance(version, str):
            raise malformed_reply()
        if version != self._seen_version:
            self._seen_version, self._seen_at = version, now
        holder = value_at(lease, ("spec", "holderIdentity"))
        return holder in (None, "", self._identity) or now - self._seen_at > self._seconds
