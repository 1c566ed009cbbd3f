"""Following the Policy, with a copy of the last good one for when it is broken or deleted."""

import json
import logging
from functools import partial

from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NamedObject, Notifier
from webhook.core.engine.admit.policy_review import content_of
from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.policy.resource import (
    LAST_GOOD_CONFIG_MAP,
    NAME,
    POLICIES,
    POLICY_KEY,
    document_of,
)
from webhook.manifests.policy_file import spec_in
from webhook.manifests.writing import dump
from webhook.server.jobs.policy_source import POLL_SECONDS, LivePolicy

log = logging.getLogger(__name__)

# With it, `kubectl apply` of a file removes the keys that the file lacks.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LONGEST_ANNOTATION = 100_000


class ClusterPolicy:
    def __init__(self, api: Api, live: LivePolicy, *, creates: bool) -> None:
        self._api = api
        self._live = live
        self._creates = creates
        self._notifier = Notifier()
        self._failure: str | None = None
        self._seen_last_good: object = None
        # The Policy as it was last read, whether or not it is sound.
        self.seen: Json | None = None
        self._has_seen = False
        # As it was written. None until the latest sound one is in force, or if we cannot read that.
        self.spec: Json | None = None
        # The latest sound Policy, as its copy holds it.
        self._text = ""
        self.notifiers: list[Notifier] = []
        self.source = NamedObject(api, POLICIES, NAME)
        config_maps = f"/api/v1/namespaces/{live.own_namespace}/configmaps"
        self.last_good = NamedObject(api, config_maps, LAST_GOOD_CONFIG_MAP)
        for followed in (self.source, self.last_good):
            followed.notifiers.append(self._notifier)

    @property
    def problem(self) -> str | None:
        """Why this replica has no policy."""
        if self._live.policy:
            return None
        cause = self.source.problem or self.last_good.problem or self._failure or self._live.error
        return f"there is no policy, and no last good one: {cause or 'not yet'}"

    def has_read(self, raw: Json | None) -> bool:
        return self._has_seen and _content(raw) == _content(self.seen)

    async def run(self) -> None:
        while True:
            if not (self.source.problem or self.last_good.problem):
                try:
                    await self._follow()
                    self._failure = None
                except ApiError as error:
                    if error.status != 409 and str(error) != self._failure:
                        log.error("Cannot store the policy: %s", error)
                    self._failure = str(error)
            await self._notifier.wait(POLL_SECONDS)

    async def _follow(self) -> None:
        raw = self.source.raw
        if raw is None and self._creates:
            await self._create()
            self._creates = False
            return
        self._creates = False
        if not self.has_read(raw):
            self._has_seen, self.spec, self._seen_last_good = False, None, None
            try:
                if raw is None:
                    raise InputError(f"The Policy {NAME} does not exist.")
                await self._live.load(partial(self._live.parse, raw), f"the Policy {NAME}")
                self.spec = raw.get("spec") or {}
                self._text = dump(document_of(self.spec))
            except InputError as error:
                self._live.reject(error)
        if self._live.error:
            await self._fall_back()
        self.seen, self._has_seen = raw, True
        for notifier in self.notifiers:
            notifier.notify()
        if not self._live.error:
            await self._save()

    async def _fall_back(self) -> None:
        """Also in a replica that has a policy, since it may have missed the last good one."""
        saved, error = self.last_good.raw, self._live.error
        if saved is None or saved.get("data") == self._seen_last_good:
            return
        self._seen_last_good, self.spec = saved.get("data"), None
        try:
            await self._live.load(partial(self._live.parse, saved), LAST_GOOD_CONFIG_MAP)
            self.spec = spec_in(saved)
        except InputError as unreadable:
            log.error("Cannot use the last good policy: %s", unreadable)
        self._live.error = error

    async def _save(self) -> None:
        if value_at(self.last_good.raw, ("data", POLICY_KEY)) == self._text:
            return
        # Our watch may lag, and must not undo what another replica has saved.
        if self.has_read(await self._api.find(self.source.path)):
            await self.last_good.write({POLICY_KEY: self._text})

    async def _create(self) -> None:
        saved = self.last_good.raw
        document = document_of(spec_in(saved) if saved else {})
        applied = json.dumps({"spec": document["spec"]})
        if len(applied) < _LONGEST_ANNOTATION:
            document["metadata"]["annotations"] = {_LAST_APPLIED: applied}
        await self._api.call("POST", POLICIES, None, document)
        log.info(
            "Created the Policy %s from %s.", NAME, "the last good one" if saved else "the defaults"
        )


def _content(raw: Json | None) -> object:
    return raw and content_of(raw)
