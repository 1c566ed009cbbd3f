"""The ConfigMap in which each running stream has its latest head."""

from collections.abc import Iterator

from webhook.audit.reading.lines import Entry, LogReader
from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NamedObject
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at

NAME = "cvk-guard-audit-heads"


class Heads:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.object = NamedObject(api, f"/api/v1/namespaces/{namespace}/configmaps", NAME)

    async def publish(self, by_stream: dict[str, str | None]) -> None:
        """None removes a stream. Raises ApiError."""
        try:
            await self._api.merge(self.object.path, {"data": by_stream})
        except ApiError as error:
            if error.status != 404:
                raise
            await self.object.create({})
            await self._api.merge(self.object.path, {"data": by_stream})

    async def read(self) -> list[Entry]:
        """Raises ApiError."""
        return list(notes_in(await self._api.find(self.object.path)))


def notes_in(config_map: Json | None) -> Iterator[Entry]:
    """A head may follow the note for the records that were last left out."""
    for text in (value_at(config_map, ("data",)) or {}).values():
        yield from LogReader().read_lines(text.encode().splitlines())
