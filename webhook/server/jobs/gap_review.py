"""After a gap, recording the workloads that were written in it, and what they would have got."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from webhook.audit.record import GapRecord, MissedWrite, now_as_timestamp
from webhook.audit.writing.journal import Journal
from webhook.cluster.api import Api, ApiError
from webhook.cluster.cache import Cache
from webhook.cluster.listing import Listing, served_at
from webhook.core.engine.stored.judge import Judge
from webhook.core.kube.field_managers import last_write, managers_of_spec
from webhook.core.kube.kinds import KINDS, POD
from webhook.core.model.decision import Exemption
from webhook.core.model.findings import strongest
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import clipped, shown
from webhook.core.model.workload import WorkloadKind
from webhook.core.snapshot.stored import read_stored
from webhook.server.jobs.policy_source import LivePolicy

# Of one gap. Those that would have been refused have as much room again.
MOST_LISTED = 1000
_IN_ONE_RECORD = 50
_LONGEST_MESSAGE = 300
# Kubernetes cuts its times to whole seconds.
_ROUNDING = timedelta(seconds=1)
_CONTROLLERS = "kube-controller-manager"
_POD_FIELDS = "tolerations", "nodeSelector", "affinity"


class GapReview:
    def __init__(self, api: Api, cache: Cache, live: LivePolicy, journal: Journal) -> None:
        self._api = api
        self._cache = cache
        self._live = live
        self._journal = journal

    async def record(self, since: datetime, until: datetime) -> None:
        """Raises ApiError when it is worth another try."""
        found: dict[bool, list[MissedWrite]] = {True: [], False: []}
        more, unlisted = 0, []
        custom = (rows[0] for rows in self._live.current().kinds.custom.values())
        for kind in (*KINDS.values(), *custom):
            try:
                async for each in self._written(kind, since, until):
                    if len(found[each.would_refuse]) < MOST_LISTED:
                        found[each.would_refuse].append(each)
                    else:
                        more += 1
            except ApiError as error:
                if not kind.is_custom and error.status != 403:
                    raise
                unlisted.append(f"{kind.plural}: {shown(str(error))}")
        remaining = iter((*found[True], *found[False]))
        parts = list(iter(lambda: tuple(islice(remaining, _IN_ONE_RECORD)), ())) or [()]
        for part in parts:
            record = GapRecord(time=now_as_timestamp(), since=since, until=until, workloads=part)
            self._journal.write(replace(record, more=more, unlisted=tuple(unlisted)))
            await asyncio.sleep(0)

    async def _written(
        self, kind: WorkloadKind, since: datetime, until: datetime
    ) -> AsyncIterator[MissedWrite]:
        root: str | None = f"/{'apis' if kind.group else 'api'}/{kind.api_version}"
        if kind.is_custom and not (root := await served_at(self._api, kind.group, kind.plural)):
            return
        policy = self._live.current()
        async for raw, left_out in Listing(self._api, f"{root}/{kind.plural}", {}).objects({}):
            row = policy.kinds.find(kind.group, kind.name, raw) or kind
            if "namespace" not in raw["metadata"]:
                continue
            if not (write := _last_write_between(row, raw, since, until)):
                continue
            stored = read_stored(row, raw["metadata"]["namespace"], raw, left_out)
            judge = Judge(policy, self._cache.snapshot, datetime.now(UTC), holds_up_reviews=True)
            decision = judge.judge(stored).decision
            if isinstance(decision.scope, Exemption):
                continue
            findings = strongest(decision.findings).values()
            yield MissedWrite(
                kind=kind.name,
                namespace=stored.namespace,
                name=raw["metadata"]["name"],
                operation=write[0],
                time=write[1],
                field_managers=managers_of_spec(raw),
                would_refuse=any(each.would_refuse for each in decision.findings),
                findings=tuple(
                    replace(e, path="", fix="", message=clipped(e.message, _LONGEST_MESSAGE))
                    for e in findings
                ),
                unchecked=decision.unchecked[:5],
            )


def _last_write_between(
    kind: WorkloadKind, raw: Json, since: datetime, until: datetime
) -> tuple[str, datetime | None] | None:
    """The operation and its time. One whose writes have no time may have been changed."""
    if _is_of_kubernetes(raw):
        return None
    created = datetime.fromisoformat(raw["metadata"]["creationTimestamp"])
    if created >= since - _ROUNDING:
        return ("CREATE", created) if created <= until else None
    if not managers_of_spec(raw):
        return "UPDATE", None
    fields = [("spec", each) for each in _POD_FIELDS] if kind is POD else [kind.template]
    times = [found[0] for each in fields if (found := last_write(raw, *map(str, each)))]
    is_within = times and since - _ROUNDING <= max(times) <= until
    return ("UPDATE", max(times)) if is_within else None


def _is_of_kubernetes(raw: Json) -> bool:
    """Its owner is judged in its place, and a kubelet's mirror Pod never is."""
    for owner in value_at(raw, ("metadata", "ownerReferences")) or ():
        key = owner["apiVersion"].rpartition("/")[0], owner["kind"]
        if key == ("", "Node") and "kubelet" in managers_of_spec(raw):
            return True
        if key in KINDS and _CONTROLLERS in managers_of_spec(raw):
            return True
    return False
