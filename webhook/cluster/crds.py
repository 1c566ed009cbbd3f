"""Which CRDs the cluster has."""

from webhook.cluster.api import Api
from webhook.cluster.listing import list_objects
from webhook.cluster.named import Notifier
from webhook.cluster.watch import Watcher
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json
from webhook.core.snapshot.state import Key

_PATH = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Crds:
    def __init__(self, api: Api, notifier: Notifier) -> None:
        self._api = api.metadata_only()
        self._notifier = notifier
        self.names: set[str] = set()
        self.problem: str | None = "they have not been read yet"
        self.watcher = Watcher(self._api, _PATH, self)

    def __contains__(self, name: object) -> bool:
        """Without the right to know, every kind is registered."""
        return self.watcher.was_forbidden or name in self.names

    async def are_current(self) -> bool:
        if self.watcher.was_forbidden:
            return True
        listed = await list_objects(self._api, _PATH, {})
        return self.names == {each["metadata"]["name"] for each in listed}

    def put(self, key: Key, raw: Json, left_out: tuple[Excess, ...]) -> None:
        self.names.add(key[1])
        self._notifier.notify()

    def remove(self, key: Key) -> None:
        self.names.discard(key[1])
        self._notifier.notify()

    def keys(self) -> list[Key]:
        return [("", name) for name in self.names]

    def set_problem(self, problem: str | None) -> None:
        self.problem = None if self.watcher.was_forbidden else problem
        self._notifier.notify()
