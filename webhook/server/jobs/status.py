"""Recording whether the API server sends us what it should, and each change of that."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from webhook.audit.record import State, StatusRecord, now_as_timestamp
from webhook.audit.writing.journal import Journal
from webhook.cluster.registration import CONFIGURATION_KINDS, Registration
from webhook.core.kube.field_managers import last_write
from webhook.core.kube.webhook_configurations import (
    Webhooks,
    narrowings,
    openings,
    webhooks_of,
)
from webhook.core.policy.registration import Configuration
from webhook.server.jobs.gaps import Gaps
from webhook.server.jobs.registrar import Registrar

# A sync or an upgrade passes through such states, one object at a time.
_SETTLING = timedelta(seconds=5)
# A watch that has failed may have been silent for this long.
_SILENCE = timedelta(seconds=60)
_CHANGES = {State.OFF: "deleted", State.NARROWED: "narrowed", State.OPENED: "opened"}


@dataclass
class _Seen:
    """The two configurations at one moment."""

    # By kind, the uid and the generation.
    versions: dict[str, tuple[str, int]] = field(default_factory=dict)
    webhooks: Webhooks = field(default_factory=dict)
    state: State = State.ON
    details: list[str] = field(default_factory=list)
    # Faults that count only when they last.
    unsettled: list[str] = field(default_factory=list)
    has_settled: bool = False
    manager: str | None = None

    def add(self, state: State, details: list[str]) -> None:
        if details:
            self.state = max(self.state, state, key=lambda each: each.severity)
            self.details += details


class Status:
    def __init__(
        self, journal: Journal, registrar: Registrar, registration: Registration, gaps: Gaps
    ) -> None:
        self._journal = journal
        self._registrar = registrar
        self._registration = registration
        self._gaps = gaps
        self._seen: _Seen | None = None
        self._state: State | None = None
        self._blind_since: datetime | None = None
        self._unsettled_since: datetime | None = None
        journal.on_pause = self._after_a_pause
        for each in registration.objects:
            each.on_change = self.update

    async def run(self) -> None:
        while True:
            self.update()
            await asyncio.sleep(1)

    def update(self) -> None:
        started, now = self._journal.serving_since, datetime.now(UTC)
        if started is None or self._journal.is_closed:
            return
        if problem := self._registration.problem:
            self._blind_since = self._blind_since or (now if self._state else started)
            if now - self._blind_since > _SETTLING and self._state is not State.UNKNOWN:
                detail = f"the webhook configurations cannot be read: {problem}"
                self._write(self._blind_since, State.UNKNOWN, "unseen", [detail])
            return
        earlier, seen = self._seen, self._look(now)
        self._seen, since = seen, now if self._state else started
        if blind_since := self._blind_since:
            self._blind_since = None
            if earlier and earlier.versions == seen.versions:
                since = blind_since
            else:
                unseen = max(started, blind_since - _SILENCE)
                self._write(unseen, State.UNKNOWN, "unseen", ["what was registered is not known"])
                self._gaps.open(unseen)
                since = now
        if earlier and seen.has_settled and not earlier.has_settled:
            since = self._unsettled_since or since
        if self._state is not seen.state or not earlier or _differ(earlier, seen):
            self._record(since, earlier, seen)

    def _look(self, now: datetime) -> _Seen:
        seen, writes = _Seen(), []
        for kind in CONFIGURATION_KINDS:
            stored = self._registrar.configurations.get(kind)
            if stored is None:
                state = State.OFF if kind == "validating" else State.NARROWED
                seen.add(state, [f"the {kind} webhook configuration does not exist"])
                continue
            raw = stored.raw
            seen.versions[kind] = raw["metadata"]["uid"], raw["metadata"].get("generation", 0)
            seen.webhooks |= webhooks_of(stored.webhooks)
            self._compare(seen, kind, stored)
            writes.append(last_write(raw, "webhooks"))
        seen.manager = max(filter(None, writes), default=(None, None))[1]
        self._unsettled_since = (self._unsettled_since or now) if seen.unsettled else None
        if self._unsettled_since and now - self._unsettled_since > _SETTLING:
            seen.has_settled = True
            seen.add(State.NARROWED, list(dict.fromkeys(seen.unsettled)))
        return seen

    def _compare(self, seen: _Seen, kind: str, stored: Configuration) -> None:
        if not all(bundle for _, bundle in self._registration.bundles_of(stored.raw)):
            seen.unsettled.append(f"the {kind} webhook configuration lacks a caBundle")
        seen.add(
            State.ON,
            [
                f"a platform keeps the {kind} webhooks to namespaces with {each}"
                for each in stored.kept_in_words
            ],
        )
        if self._registrar.is_in_step(stored):
            return
        if stored.is_intact and stored.stamp.is_complete:
            seen.unsettled.append(f"the {kind} webhooks are those of another policy")
            return
        webhooks = webhooks_of(stored.webhooks)
        intended = webhooks_of(stored.completed(self._registrar.plan.webhooks[kind], ""))
        seen.add(State.NARROWED, list(narrowings(webhooks, intended)))
        seen.add(State.OPENED, list(openings(webhooks, intended)))

    def _record(self, since: datetime, earlier: _Seen | None, seen: _Seen) -> None:
        details, manager = seen.details, seen.manager
        if earlier is None:
            change, manager = "started", None
        elif self._state in (State.UNKNOWN, State.PAUSED):
            change, manager = "resumed", None
        elif len(seen.versions) < len(earlier.versions):
            change, manager = "deleted", None
        elif seen.state.severity < earlier.state.severity or (
            len(seen.versions) > len(earlier.versions)
        ):
            change = "restored"
        else:
            change = _CHANGES.get(seen.state, "changed")
            before = earlier.webhooks
            details = details or [
                *narrowings(seen.webhooks, before),
                *openings(seen.webhooks, before),
            ]
        self._write(since, seen.state, change, details, manager)
        if seen.state in (State.OFF, State.NARROWED):
            self._gaps.open(since)
        else:
            self._gaps.close()

    def _after_a_pause(self, since: datetime) -> None:
        if self._state is not None:
            self._write(since, State.PAUSED, "paused", ["the process did not run"])
            self._gaps.open(since)
            self.update()

    def _write(
        self,
        since: datetime,
        state: State,
        change: str,
        details: list[str],
        manager: str | None = None,
    ) -> None:
        self._state = state
        record = StatusRecord(
            time=now_as_timestamp(),
            since=since,
            state=state,
            change=change,
            details=tuple(details[:30]),
            manager=manager,
            stores=self._journal.stores,
        )
        self._journal.write(record)


def _differ(one: _Seen, other: _Seen) -> bool:
    """A new caBundle is no change."""
    return (one.webhooks, one.details) != (other.webhooks, other.details)
