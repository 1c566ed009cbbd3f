"""Finding what slipped in: an object that gains a violation, with no decision that let it in.

Each replica knows only its own decisions. So it names in its head the violations that it has let
in, and waits for the others' heads before it records one as having slipped in.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from msgspec.structs import replace

from webhook.audit.configmaps.writer import ClusterWriter
from webhook.audit.record import GapRecord, MissedWrite
from webhook.audit.writing.journal import Journal
from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.cluster.listing import TimeSlice
from webhook.core.engine.stored.violations import Violations
from webhook.core.model.findings import UNREADABLE, Finding, strongest
from webhook.core.model.text import clipped, shown
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.stored import Stored
from webhook.server.jobs.peers import Peers
from webhook.server.jobs.policy_source import LivePolicy
from webhook.server.jobs.saved_violations import SavedViolations
from webhook.server.jobs.seen_writes import Name, SeenWrite, SeenWrites
from webhook.server.metrics import Metrics

_TICK_SECONDS = 0.25
# A write is judged after this, when every replica's cache has what was applied along with it.
_SETTLING = timedelta(seconds=1)
# A violation can also come from a change elsewhere, such as scaling. That is no slip.
_FULL_LOOK_INTERVAL = timedelta(minutes=15)
_ADMITTED_FOR, _MOST_ADMITTED = timedelta(minutes=1), 2000
_SAVED_MARKS_PER_SECOND = 10
_IN_ONE_RECORD, _LONGEST_MESSAGE = 50, 300

# By their marks.
_Found = dict[str, Finding]


@dataclass(frozen=True)
class _Doubt:
    """New violations that this replica did not let in."""

    write: SeenWrite
    findings: _Found
    # The earliest that it can have been written.
    since: datetime
    is_from_before_the_start: bool = False


@dataclass
class _Lapse:
    """A time in which a rule did not refuse. If it was ignored, it left no record."""

    since: datetime
    known_before: set[str]
    until: datetime | None = None


class Lookout:
    def __init__(
        self,
        api: Api,
        cluster: Cache,
        live: LivePolicy,
        journal: Journal,
        store: ClusterWriter,
        peers: Peers,
        metrics: Metrics,
    ) -> None:
        self._cache, self._live = cluster, live
        self._journal, self._store, self._peers = journal, store, peers
        self.writes = SeenWrites(api, cluster, journal.now)
        self.saved = SavedViolations(api, live.own_namespace)
        self.violations = Violations(live.policy or Policy(), cluster.snapshot)
        self.writes.keeps_whole = self.violations.needs_whole_objects
        self._known: dict[Name, set[str]] = {}
        self._doubts: list[_Doubt] = []
        self._admitted: dict[str, datetime] = {}
        self._lapses: dict[str, _Lapse] = {}
        # When the last full look began, and by which policy.
        self._last_look: tuple[datetime, Violations] | None = None
        # When each look was asked for that has not ended yet.
        self._asked: list[datetime] = []
        self._first_look_ended: datetime | None = None
        self._last_saved: tuple[set[str], set[str]] | None = None
        self._slipped = metrics.counter("slipped_in_total")
        # At once, since a rule may be ignored for less than a tick.
        live.observers.append(lambda policy, _: self._follow(policy))

    def _follow(self, policy: Policy) -> None:
        earlier, later = self.violations, Violations(policy, self._cache.snapshot)
        self.violations = later
        self.writes.keeps_whole = later.needs_whole_objects
        for rule in earlier.rules ^ later.rules if self._last_look else ():
            if rule not in later.rules:
                lapse = _Lapse(self._journal.now(), set().union(*self._known.values()))
                self._lapses.setdefault(rule, lapse).until = None
            elif rule in self._lapses:
                # The event of its last write may still be on its way.
                self._lapses[rule].until = self._journal.now() + _SETTLING
                self.look_again()

    @property
    def checked_until(self) -> datetime | None:
        """All that slipped in up to then is recorded."""
        looked, is_starting = self._journal.looked_until, not self._last_look
        if not looked or is_starting or any(e.is_from_before_the_start for e in self._doubts):
            return None
        return min([looked, *self._asked, *(each.since for each in self._doubts)])

    def look_again(self) -> None:
        self._asked.append(self._journal.now())

    @property
    def _can_look(self) -> bool:
        is_informed = self._peers.is_informed and not self.saved.problem
        return bool(is_informed and self._live.policy and not self.violations.lacking())

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self.look_at_writes(self._journal.now() - _SETTLING)

    async def look_at_writes(self, until: datetime) -> None:
        if not self._can_look:
            return
        time_slice, excused = TimeSlice(), cache(self._excused)
        while write := self.writes.next_until(until):
            if new := self._new_violations(write, excused):
                self._account_for(write, new)
            await time_slice.yield_if_over()
        journal = self._journal
        recent = [each for each in self._admitted.items() if each[1] > until - _ADMITTED_FOR]
        self._admitted = dict(recent[-_MOST_ADMITTED:])
        if self._admitted.keys() - set(journal.admitted):
            self._store.publish_soon()
        journal.admitted, journal.looked_until = tuple(self._admitted), until
        if self._doubts:
            self._settle_doubts()

    def _new_violations(self, write: SeenWrite, excused: Callable[[], set[str]]) -> _Found:
        known, now = self._known.pop(write.name, set()), self._journal.now()
        found = self.violations.of(write.name[1], write.subject, now) if write.subject else {}
        if found:
            self._known[write.name] = set(found)
        refusing = {mark: e for mark, e in found.items() if e.would_refuse and mark not in known}
        return {mark: each for mark, each in refusing.items() if mark not in excused()}

    def _excused(self) -> set[str]:
        """What a replica has admitted or recorded."""
        return self.saved.marks.union(*(each.admitted for each in self._peers.heads))

    def _account_for(self, write: SeenWrite, new: _Found) -> None:
        # A PDB and its workload gain such a violation together, though only one was written.
        if any(each.rule in self.violations.of_pdbs for each in new.values()):
            self.look_again()
        for mark, each in list(new.items()):
            lapse = self._lapses.get(each.rule)
            was_ignored = lapse and write.seen <= (lapse.until or write.seen)
            if write.unchecked is not None and not (each.rule in write.unchecked or was_ignored):
                self._admitted[mark] = write.seen
                del new[mark]
        # If this process stood still or was blind, the write is older than its event.
        looked = self._journal.looked_until or self._last_checked()
        since = write.seen if write.seen - looked < 2 * _SETTLING else looked
        self._doubts += [_Doubt(write, new, since)] if new else []

    def _last_checked(self) -> datetime:
        times = (self.saved.time, *(each.checked_until for each in self._peers.heads))
        return max(filter(None, times), default=self._journal.now())

    def _settle_doubts(self) -> None:
        doubts, self._doubts, excused = self._doubts, [], self._excused()
        slipped: dict[tuple[datetime, datetime], list[MissedWrite]] = defaultdict(list)
        for each in doubts:
            findings = [one for mark, one in each.findings.items() if mark not in excused]
            seen, is_early = each.write.seen, each.is_from_before_the_start
            if not findings or (is_early and self._peers.have_checked(seen)):
                continue
            if self._peers.may_yet_speak_of(seen, only_settled=is_early):
                self._doubts.append(each)
            else:
                slipped[each.since, seen].append(_missed(each, findings))
        for (since, until), missed in slipped.items():
            self._slipped.inc(len(missed))
            for start in range(0, len(missed), _IN_ONE_RECORD):
                part, time = tuple(missed[start : start + _IN_ONE_RECORD]), self._journal.time()
                self._journal.write(GapRecord(time=time, since=since, until=until, workloads=part))

    async def look_at_all(self) -> None:
        """At the start, after a change of the policy or a time of trouble, and now and then."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now, last, asked = self._journal.now(), self._last_look, self._asked[:1]
            # A look ends each lapse that is over, so the writes of that time must be judged first.
            due = max(
                filter(None, (*asked, *(e.until for e in self._lapses.values()))), default=None
            )
            if not self._can_look or (due and (self._journal.looked_until or now) < due):
                continue
            is_fresh = last and last[1] is self.violations and now - last[0] < _FULL_LOOK_INTERVAL
            if asked or self.writes.lost or not is_fresh:
                await self._look_at_all(now, self.violations)

    async def _look_at_all(self, now: datetime, violations: Violations) -> None:
        last, excused, unseen = self._last_look, cache(self._excused), set(self._known)
        # Both stand until a look has reached its end.
        asked, lost = list(self._asked), self.writes.lost
        since = last[0] if last else self._last_checked()
        # A rule that did not refuse at the last look says nothing of what was written since.
        refusing = {UNREADABLE, *(last[1].rules if last else self.saved.rules)}
        ended = {rule: each for rule, each in self._lapses.items() if each.until}
        custom = await self.writes.list_custom(violations.policy)
        async for name, subject in self.writes.all_that_is_stored(custom):
            if not self._can_look or self.violations is not violations:
                return
            unseen.discard(name)
            if name in self.writes:
                continue
            write = SeenWrite(name, subject, now)
            if not (new := self._new_violations(write, excused)):
                continue
            if last:
                is_custom = isinstance(subject, Stored) and subject.workload.kind.is_custom
                was_unwatched = bool(self.writes.lost) or (is_custom and last[1] is violations)
            else:
                was_unwatched = bool(self.saved.raw) and self.writes.may_have_changed(name, since)
            if was_unwatched and (blamed := {m: e for m, e in new.items() if e.rule in refusing}):
                self._doubts.append(_Doubt(write, blamed, since, not last))
            for rule, lapse in ended.items():
                gained = {m: new[m] for m in new.keys() - lapse.known_before if new[m].rule == rule}
                seen = SeenWrite(name, subject, lapse.until or now)
                self._doubts += [_Doubt(seen, gained, lapse.since)] if gained else []
        if not self._can_look or self.violations is not violations:
            return
        self._known = {name: marks for name, marks in self._known.items() if name not in unseen}
        self._lapses = {
            rule: e for rule, e in self._lapses.items() if not (e.until and rule in ended)
        }
        self._last_look, self.writes.created = (now, violations), {}
        self._first_look_ended = self._first_look_ended or self._journal.now()
        del self._asked[: len(asked)]
        self.writes.lost -= lost
        if asked and custom.unlisted:
            unlisted = tuple(shown(f"{name}: {why}") for name, why in custom.unlisted.items())
            time = self._journal.time()
            record = GapRecord(time=time, since=asked[0], until=asked[-1], workloads=())
            self._journal.write(replace(record, unlisted=unlisted))

    async def keep_saved(self) -> None:
        while True:
            written = await self.save()
            await asyncio.sleep(1 + written / _SAVED_MARKS_PER_SECOND)

    async def save(self) -> int:
        """How many marks it wrote. Raises ApiError."""
        if not self._last_look or self._last_look[1] is not self.violations:
            return 0
        # That look left out the objects whose writes were waiting. Their marks must not be lost.
        looked, first = self._journal.looked_until, self._first_look_ended
        if not (looked and first and looked >= first):
            return 0
        marks = set().union(*self._known.values()).difference(*(e.findings for e in self._doubts))
        rules, time = self._last_look[1].rules, self._journal.time()
        is_saved = self.saved.raw and (marks, rules) == self._last_saved
        # What slipped in counts as known only once its record is safe.
        if is_saved or not await self._store.flush():
            return 0
        await self.saved.save(marks, rules, time)
        self._last_saved = marks, rules
        return len(marks)


def _missed(doubt: _Doubt, findings: list[Finding]) -> MissedWrite:
    write, (kind, namespace, name) = doubt.write, doubt.write.name
    short = (
        replace(each, path="", fix="", message=clipped(each.message, _LONGEST_MESSAGE))
        for each in strongest(findings).values()
    )
    return MissedWrite(
        kind=kind,
        namespace=namespace,
        name=name,
        operation=write.operation,
        time=write.seen if doubt.since == write.seen else None,
        field_managers=write.field_managers,
        would_refuse=True,
        findings=tuple(short),
        unchecked=(),
    )
