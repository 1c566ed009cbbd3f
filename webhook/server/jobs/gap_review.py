"""After a gap, recording the workloads that were written in it, and what they would have got."""

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from webhook.audit.record import GapRecord, MissedWrite, now_as_timestamp
from webhook.audit.writing.journal import Journal
from webhook.cluster.api import Api, ApiError
from webhook.cluster.cache import Cache
from webhook.cluster.custom_kinds import served_at
from webhook.cluster.listing import Listing
from webhook.core.engine.stored import afterwards
from webhook.core.kube.kinds import KINDS
from webhook.core.model.text import clipped, shown
from webhook.core.model.workload import WorkloadKind
from webhook.server.jobs.policy_source import LivePolicy

# Of one gap. Those that would have been refused have as much room again.
MOST_LISTED = 1000
_IN_ONE_RECORD = 50
_LONGEST_MESSAGE = 300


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
            if not (write := afterwards.write_in(row, raw, since, until)):
                continue
            request = afterwards.as_a_create(row, raw, left_out)
            if got := afterwards.verdict(request, policy, self._cache.snapshot, datetime.now(UTC)):
                yield MissedWrite(
                    kind=request.kind,
                    namespace=request.namespace,
                    name=request.name,
                    operation=write[0],
                    time=write[1],
                    field_managers=request.field_managers,
                    would_refuse=any(each.would_refuse for each in got.findings),
                    findings=tuple(
                        replace(e, path="", fix="", message=clipped(e.message, _LONGEST_MESSAGE))
                        for e in got.findings
                    ),
                    unchecked=got.unchecked[:5],
                )
