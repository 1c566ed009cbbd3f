"""The writes of workloads and PDBs that the cache sees, and which of them this replica admitted."""

import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.cluster.cache import Cache
from webhook.cluster.listing import Listing, TimeSlice, list_custom
from webhook.core.kube.field_managers import managers_of_spec
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.pdbs import PDB
from webhook.core.kube.workload import judged_on_update
from webhook.core.model.cluster import Pdb, Pod, ResourceKind
from webhook.core.model.decision import Decision
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.request import Request
from webhook.core.model.workload import Workload, WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.resources import resource_for
from webhook.core.snapshot.state import Key
from webhook.core.snapshot.stored import CustomObjects, Stored, read_stored, stored_in

# The kind, the namespace and the name.
Name = tuple[str, str, str]

_MOST_WAITING = 10_000
_ALL_CHECKED = frozenset[str]()
_REMEMBERED_SECONDS = 60
_CONTROLLERS = "kube-controller-manager"


@dataclass(frozen=True)
class SeenWrite:
    name: Name
    # None when it is gone.
    subject: Stored | Pdb | None
    seen: datetime
    operation: str = ""
    field_managers: tuple[str, ...] = ()
    # If this replica admitted it, the rules that it could not check.
    unchecked: frozenset[str] | None = None


class SeenWrites:
    def __init__(self, api: Api, cache: Cache, now: Callable[[], datetime]) -> None:
        self._api = api
        self._cache = cache
        self._now = now
        self._waiting: deque[SeenWrite] = deque()
        self._names: Counter[Name] = Counter()
        # By the digest of what was judged. The later one takes the place of the earlier in time.
        self._admitted: list[dict[int, frozenset[str]]] = [{}, {}]
        self._forgets_at = 0.0
        # A rule can read more than a record has, so only this tells whether that has changed.
        self._digests: dict[Name, int] = {}
        # Of those in the first list that were never changed, when they were created.
        self.created: dict[Name, str] = {}
        self.keeps_whole = False
        # Writes that found no room to wait, and that no full look has made up for yet.
        self.lost = 0
        for kind in KINDS.values():
            cache.sinks[kind.plural].observers.append(partial(self._on_event, kind))
        cache.sinks[ResourceKind.PDBS].observers.append(partial(self._on_event, None))

    def __contains__(self, name: Name) -> bool:
        return name in self._names

    def next_until(self, moment: datetime) -> SeenWrite | None:
        if not self._waiting or self._waiting[0].seen > moment:
            return None
        write = self._waiting.popleft()
        self._names[write.name] -= 1
        if not self._names[write.name]:
            del self._names[write.name]
        return write

    def note_admitted(self, request: Request, decision: Decision, policy: Policy) -> None:
        kind = policy.kinds.find(request.group, request.kind, request.object)
        if request.object is None or not (kind or request.kind == PDB[1]):
            return
        # An empty set of its own would cost each of these 200 bytes.
        unchecked = frozenset(each.rule for each in decision.unchecked) or _ALL_CHECKED
        if kind and kind.is_custom:
            # No watch will bring it.
            stored = read_stored(kind, request.namespace, request.object, request.excesses)
            name = kind.name, request.namespace, request.object_name
            self._add(SeenWrite(name, stored, self._now(), request.operation, (), unchecked))
            return
        if time.monotonic() > self._forgets_at:
            self._admitted = [{}, self._admitted[0]]
            self._forgets_at = time.monotonic() + _REMEMBERED_SECONDS
        self._admitted[0][_digest(kind, request.object)] = unchecked

    def may_have_changed(self, name: Name, since: datetime) -> bool:
        """For one in the first list. Kubernetes cuts its times to whole seconds."""
        created = self.created.get(name)
        return not created or datetime.fromisoformat(created) + timedelta(seconds=2) > since

    async def list_custom(self, policy: Policy) -> CustomObjects:
        return await list_custom(self._api, policy.kinds, keeps_whole=self.keeps_whole)

    async def all_that_is_stored(
        self, custom: CustomObjects
    ) -> AsyncIterator[tuple[Name, Stored | Pdb]]:
        snapshot, time_slice = self._cache.snapshot, TimeSlice()
        for kind in KINDS.values():
            if self.keeps_whole:
                async for name, whole in self._listed(kind):
                    yield name, whole
                continue
            for key in list(snapshot.records[kind.plural]):
                stored = stored_in(snapshot, kind.plural, key)
                if stored and not _is_a_controllers(stored.record):
                    yield (kind.name, *key), stored
                await time_slice.yield_if_over()
        for key in list(pdbs := snapshot.records[ResourceKind.PDBS]):
            if key in pdbs:
                yield (PDB[1], *key), pdbs[key]
            await time_slice.yield_if_over()
        for each in custom.workloads:
            yield (each.workload.kind.name, each.namespace, each.workload.name), each
            await time_slice.yield_if_over()

    async def _listed(self, kind: WorkloadKind) -> AsyncIterator[tuple[Name, Stored]]:
        """Not one that is newer than the cache's, since its event is on the way."""
        async for raw, left_out in Listing(self._api, resource_for(kind).path, {}).objects({}):
            whole = read_stored(kind, raw["metadata"]["namespace"], raw, left_out)
            name, digest = (kind.name, whole.namespace, raw["metadata"]["name"]), _digest(kind, raw)
            is_cached = name[1:] in self._cache.snapshot.records[kind.plural]
            if (
                is_cached
                and not _is_a_controllers(whole.record)
                and self._digests.setdefault(name, digest) == digest
            ):
                yield name, whole

    def _on_event(
        self, kind: WorkloadKind | None, key: Key, earlier: Any, raw: Json | None
    ) -> None:
        plural, snapshot = kind.plural if kind else ResourceKind.PDBS, self._cache.snapshot
        name = kind.name if kind else PDB[1], *key
        record = snapshot.records[plural].get(key)
        if raw is None or record is None:
            self._digests.pop(name, None)
            if earlier is not None and not _is_a_controllers(earlier):
                self._add(SeenWrite(name, None, self._now()))
            return
        if self._cache.sinks[plural].is_loading:
            if raw["metadata"].get("generation") == 1 and not _is_a_controllers(record):
                self.created[name] = raw["metadata"]["creationTimestamp"]
            return
        is_new = earlier is None or _uid(earlier) != _uid(record)
        if is_new and _is_a_controllers(record) and _CONTROLLERS in managers_of_spec(raw):
            return
        has_changed = is_new or _judged(earlier) != _judged(record)
        if name in self._digests or (has_changed and self.keeps_whole):
            before, self._digests[name] = self._digests.get(name), _digest(kind, raw)
            has_changed = has_changed or before != self._digests[name]
        if has_changed:
            subject = (kind and stored_in(snapshot, plural, key)) or record
            if self.keeps_whole and isinstance(subject, Stored):
                subject = replace(subject, raw=raw)
            digest, operation = _digest(kind, raw), "CREATE" if is_new else "UPDATE"
            unchecked = next((each[digest] for each in self._admitted if digest in each), None)
            self._add(
                SeenWrite(name, subject, self._now(), operation, managers_of_spec(raw), unchecked)
            )

    def _add(self, write: SeenWrite) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(write)
            self._names[write.name] += 1
        else:
            self.lost += 1


def _is_a_controllers(record: Workload | Pod | Pdb) -> bool:
    """Its owner is judged in its place."""
    if isinstance(record, Pdb):
        return False
    owner = record.shape.owner if isinstance(record, Pod) else record.meta.controller
    return owner is not None and (owner.group, owner.kind) in KINDS


def _uid(record: Workload | Pod | Pdb) -> str:
    if isinstance(record, Pdb):
        return ""
    return record.uid if isinstance(record, Pod) else record.meta.uid


def _judged(record: Workload | Pod | Pdb) -> object:
    """A change of anything else is put to no rule that refuses."""
    if isinstance(record, Pdb):
        return record.selector, record.min_available, record.max_unavailable
    if isinstance(record, Pod):
        spec = record.shape.spec
        return spec.tolerations, spec.node_selector, spec.affinity
    return record.labels, record.pod


def _digest(kind: WorkloadKind | None, raw: Json) -> int:
    judged = judged_on_update(kind.template) if kind else (("spec",),)
    parts = [value_at(raw, steps) for steps in (("metadata", "uid"), *judged)]
    return hash(msgspec.json.encode(parts))
