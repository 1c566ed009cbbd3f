"""Our two webhook configurations, as they stand in the cluster."""

import base64
from collections.abc import Iterator

from webhook.cluster.api import Api
from webhook.cluster.named import NamedObject
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.policy.resource import NAME

CONFIGURATION_KINDS = "mutating", "validating"
COLLECTIONS = tuple(
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
    for kind in CONFIGURATION_KINDS
)


class Registration:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self.objects = [NamedObject(api, collection, NAME) for collection in COLLECTIONS]

    @property
    def problem(self) -> str | None:
        return next(filter(None, (each.problem for each in self.objects)), None)

    @property
    def configurations(self) -> dict[str, Json]:
        """Those that exist, by path."""
        return {each.path: each.raw for each in self.objects if each.raw is not None}

    def bundles(self) -> list[bytes]:
        return [
            bundle for raw in self.configurations.values() for _, bundle in self.bundles_of(raw)
        ]

    async def write_bundle(self, path: str, configuration: Json, bundle: bytes) -> None:
        """Change `caBundle` and nothing else, and only if no one has written since we read."""
        client_config = {"caBundle": base64.b64encode(bundle).decode()}
        patch = {
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": [
                {"name": name, "clientConfig": client_config}
                for name, _ in self.bundles_of(configuration)
            ],
        }
        query = {"fieldManager": NAME}
        await self._api.call("PATCH", path, query, patch, "application/strategic-merge-patch+json")

    def bundles_of(self, configuration: Json) -> Iterator[tuple[str, bytes]]:
        """By webhook. One that calls another namespace's Service is not ours to certify."""
        for webhook in configuration.get("webhooks") or ():
            client = webhook["clientConfig"]
            if value_at(client, ("service", "namespace")) in (self._namespace, None):
                yield webhook["name"], base64.b64decode(client.get("caBundle") or "")
