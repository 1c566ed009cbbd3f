"""The policy in force, reloaded from a file or a ConfigMap. A broken edit changes nothing."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime, time
from time import monotonic

from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NamedObject, Notifier
from webhook.core.engine.admit.policy_review import POLICY_KEY, policy_text
from webhook.core.model.errors import InputError
from webhook.core.model.paths import value_at
from webhook.core.model.request import User
from webhook.core.policy.compiled import Policy
from webhook.core.policy.manager import with_cvk_in
from webhook.manifests.policy_file import parse_unfailing
from webhook.manifests.source import read_text
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

DEFAULT_CONFIG_MAP = "cvk-guard-policy"
LAST_GOOD_CONFIG_MAP = "cvk-guard-last-good-policy"
POLL_SECONDS = 1.0
_REVIEW_SECONDS = 30


class LivePolicy:
    def __init__(
        self,
        own_namespace: str,
        cvk_namespace: str | None,
        metrics: Metrics,
        on_change: Callable[[Policy, User | None], None],
    ) -> None:
        self._on_change = on_change
        self.own_namespace = own_namespace
        self._cvk_namespace = cvk_namespace
        self.policy: Policy | None = None
        # What is wrong with the source now, while an earlier policy stays in force.
        self.error: str | None = None
        # By its text, who has lately been let write a policy, and when.
        self._expected: dict[str, tuple[User, float]] = {}
        self._loads = metrics.counter("policy_loads", "Policies read.", "result")
        metrics.gauge("policy_broken", "1 while the source is broken.", lambda: bool(self.error))
        metrics.gauges("policy_info", "The policy in force.", ("digest", "mode"), self._info)
        metrics.gauges(
            "exception_expiry_seconds",
            "When it ends, in Unix time.",
            ("exception",),
            self._expiries,
        )

    def _expiries(self) -> dict[tuple[str, ...], float]:
        return {
            (each.name,): datetime.combine(each.expires, time.max, UTC).timestamp()
            for each in (self.policy.spec.exceptions if self.policy else ())
        }

    def current(self) -> Policy:
        assert self.policy is not None, "the admission port opens only once there is a policy"
        return self.policy

    def parse(self, text: str, name: str, own_namespace: str) -> tuple[Policy, list[str]]:
        return parse_unfailing(text, name, own_namespace, self._cvk_namespace)

    def expect(self, text: str, author: User) -> None:
        self._expected.pop(text, None)
        self._expected = {**dict(list(self._expected.items())[-4:]), text: (author, monotonic())}

    def _author_of(self, text: str) -> User | None:
        """A write that passed its review can still fail, so an old review says nothing."""
        author, reviewed = self._expected.pop(text, (None, 0))
        return author if monotonic() - reviewed < _REVIEW_SECONDS else None

    def use_default(self) -> None:
        self._use(with_cvk_in(self._cvk_namespace, Policy(own_namespace=self.own_namespace)))

    def _use(self, policy: Policy, author: User | None = None) -> None:
        earlier, self.policy, self.error = self.policy, policy, None
        if earlier is None or earlier.digest != policy.digest:
            self._on_change(policy, author)

    async def load(self, text: str, name: str) -> None:
        """Put `text` in force, or raise InputError."""
        author = self._author_of(text)
        # In a thread: a long policy takes a while to validate, and reviews must not wait for that.
        policy, warnings = await asyncio.to_thread(self.parse, text, name, self.own_namespace)
        self._use(policy, author)
        self._loads.labels("ok").inc()
        log.info(
            "Policy %s from %s is in force, in mode %s.", policy.digest, name, policy.spec.mode
        )
        for warning in warnings:
            log.warning(warning)

    def reject(self, error: InputError) -> None:
        if str(error) != self.error:
            self._loads.labels("error").inc()
            log.error("Keeping the last good policy, because the new one is broken:\n%s", error)
        self.error = str(error)

    def _info(self) -> dict[tuple[str, ...], float]:
        return {(self.policy.digest, self.policy.spec.mode): 1} if self.policy else {}


async def follow_file(live: LivePolicy, path: str) -> None:
    """Raises InputError if the file is broken at the start."""
    earlier = seen = None
    if live.policy is None:
        earlier = seen = read_text(path)
        await live.load(seen, path)
    while True:
        await asyncio.sleep(POLL_SECONDS / 2)
        text = None
        try:
            text = read_text(path)
            # Half of a file can be a valid policy, so wait until two readings agree.
            if text == earlier and text != seen:
                await live.load(text, path)
                seen = text
            earlier = text
        except InputError as error:
            live.reject(error)
            seen = text


class ConfigMapPolicy:
    """Follows the ConfigMap, and keeps a copy of the last good text for replicas that restart."""

    def __init__(self, api: Api, live: LivePolicy, name: str) -> None:
        self._live = live
        self._notifier = Notifier()
        self._seen: str | None = None
        self._is_failing_to_save = False
        collection = f"/api/v1/namespaces/{live.own_namespace}/configmaps"
        self.source = NamedObject(api, collection, name)
        self.last_good = NamedObject(api, collection, LAST_GOOD_CONFIG_MAP)
        for followed in (self.source, self.last_good):
            followed.notifiers.append(self._notifier)

    @property
    def problem(self) -> str | None:
        return self.source.problem or self.last_good.problem

    async def run(self) -> None:
        """Raises InputError if there is neither a good policy nor a last good one."""
        while True:
            if self.problem is None:
                try:
                    await self._follow()
                except InputError as error:
                    if self._live.policy is None:
                        await self._fall_back(error)
                    self._live.reject(error)
            await self._notifier.wait(POLL_SECONDS)

    async def _follow(self) -> None:
        seen, self._seen = self._seen, None
        self._seen = text = policy_text(self.source.raw, self.source.name)
        if text != seen:
            await self._live.load(text, f"{self.source.name}/{POLICY_KEY}")
        saved = value_at(self.last_good.raw, ("data", POLICY_KEY))
        if self._live.error is None and saved != text:
            await self._save(text)

    async def _fall_back(self, cause: InputError) -> None:
        try:
            text = policy_text(self.last_good.raw, LAST_GOOD_CONFIG_MAP)
            await self._live.load(text, f"{LAST_GOOD_CONFIG_MAP}/{POLICY_KEY}")
        except InputError as error:
            raise InputError(f"{cause}\nThere is no last good policy to use: {error}") from None

    async def _save(self, text: str) -> None:
        try:
            await self.last_good.write({POLICY_KEY: text})
            self._is_failing_to_save = False
        except ApiError as error:
            if not self._is_failing_to_save:
                log.error("Cannot save the last good policy: %s", error)
            self._is_failing_to_save = True
