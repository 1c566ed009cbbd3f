"""From a call to its reply: limits, what the engine needs fetched, the record, the answer."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import Struct

from webhook.adapters.cluster.cache import Cache
from webhook.adapters.devices.fetch import Fetcher
from webhook.core import engine
from webhook.core.engine.unjudged import unparsed_review
from webhook.core.kube.bounded_json import is_too_deep
from webhook.core.model.cvk import OPS_GROUP
from webhook.core.model.decision import Decision
from webhook.core.model.findings import Action
from webhook.core.model.limits import MAX_DEPTH, MAX_REVIEW_BYTES
from webhook.core.model.readings import NOTHING_FETCHED, Fetched
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import ResourceKind, Snapshot
from webhook.core.util.text import shown
from webhook.server.audit_pipeline import AuditPipeline
from webhook.server.crashes import frames_of
from webhook.server.http import wire
from webhook.server.http.call import Call, Reply, ReplyOrLater, error_reply, settled
from webhook.server.http.policy_review import PolicyReview
from webhook.server.metrics import Metrics

log = logging.getLogger(__name__)

# A watch event usually follows its write by a few milliseconds.
AWAIT_SECONDS = 0.1

_NO_CLUSTER = Snapshot()
_LIMITS = {
    "incomplete": (400, "The body ended early."),
    "too-large": (413, f"The review is larger than the limit of {MAX_REVIEW_BYTES >> 20} MiB."),
    "too-deep": (400, f"The review is nested deeper than the limit of {MAX_DEPTH} levels."),
}


class _Asked(Struct, frozen=True):
    """A request, with what was so when it arrived."""

    call: Call
    request: Request
    policy: Policy
    now: datetime
    started: float


@dataclass(frozen=True)
class Admission:
    policy: Callable[[], Policy]
    # None when there is no cluster.
    cache: Cache | None
    fetcher: Fetcher | None
    policy_review: PolicyReview
    audit: AuditPipeline
    metrics: Metrics

    def answer(self, call: Call) -> ReplyOrLater:
        """Most calls wait for nothing, and a task would add a tenth to their time."""
        started = time.perf_counter()
        if call.cut:
            return self._past_limit(call, started)
        try:
            request = wire.read_request(call.body, call.phase)
        except wire.NotAReviewError as error:
            if is_too_deep(call.body):
                return self._past_limit(call, started)
            return self.bad_request("not-a-review", 400, str(error))
        asked = _Asked(call, request, self.policy(), datetime.now(UTC), started)
        if self.policy_review.concerns(request):
            return self._review_policy(asked)
        cache = self.cache
        if cache and request.group == OPS_GROUP:
            return self._review_after_fetching(asked, cache)
        snapshot = cache.snapshot if cache else _NO_CLUSTER
        decision = engine.review(request, asked.policy, snapshot, asked.now)
        if decision.awaits and cache and not request.dry_run:
            return self._review_after_fetching(asked, cache)
        return self._conclude(asked, decision)

    def bad_request(self, reason: str, status: int, message: str) -> Reply:
        self.metrics.bad_requests.labels(reason).inc()
        return error_reply(status, message)

    def _past_limit(self, call: Call, started: float) -> ReplyOrLater:
        limit = call.cut or "too-deep"
        status, problem = _LIMITS[limit]
        # With a uid, the author reads our reason and not "failed calling webhook".
        if (uid := wire.peek_uid(call.body)) is None:
            return self.bad_request(limit, status, problem)
        self.metrics.bad_requests.labels(limit).inc()
        request, policy = Request(uid=uid, phase=call.phase, operation=""), self.policy()
        asked = _Asked(call, request, policy, datetime.now(UTC), started)
        return self._conclude(asked, unparsed_review(request, problem, policy))

    async def _review_policy(self, asked: _Asked) -> Reply:
        return await settled(self._conclude(asked, await self.policy_review.decide(asked.request)))

    async def _review_after_fetching(self, asked: _Asked, cache: Cache) -> Reply:
        """Reads the devices that the request is about, and waits for objects still in flight."""
        request, fetched = asked.request, NOTHING_FETCHED
        deadline = time.monotonic() + AWAIT_SECONDS
        while True:
            if request.group == OPS_GROUP and self.fetcher:
                seconds = wire.seconds_to_fetch(asked.call.timeout)
                await cache.look_for(ResourceKind.DEVICES, seconds / 10)
                if needs := engine.needs(request, asked.policy, cache.snapshot, asked.now):
                    fetched = await self.fetcher.fetch(needs, seconds)
            decision = engine.review(request, asked.policy, cache.snapshot, asked.now, fetched)
            left = deadline - time.monotonic()
            if decision.awaits is None or request.dry_run or left <= 0:
                return await settled(self._conclude(asked, decision, fetched))
            await cache.changed(decision.awaits, left)

    def _conclude(
        self, asked: _Asked, decision: Decision, fetched: Fetched = NOTHING_FETCHED
    ) -> ReplyOrLater:
        """Call it before the snapshot changes, or the record's facts are not the decision's."""
        headers, spans = asked.call.headers, self.audit.spans
        is_recorded = self._is_recorded(decision, asked.policy)
        if not (is_recorded or (spans and spans.samples_clean(headers.get("traceparent", "")))):
            return self._reply(asked, decision)
        snapshot = self.cache.snapshot if self.cache else _NO_CLUSTER
        grounds = asked.policy, snapshot, asked.now, fetched
        decision_id = self.audit.record(
            asked.request, decision, grounds, headers, asked.started, is_recorded=is_recorded
        )
        _log_crashes(asked.request, decision)
        if self.audit.log.backlog_bytes and not decision.allowed:
            return self._reply_once_logged(asked, decision, decision_id)
        return self._reply(asked, decision, decision_id)

    async def _reply_once_logged(
        self, asked: _Asked, decision: Decision, decision_id: str
    ) -> Reply:
        is_logged = await self.audit.log.catch_up()
        self.audit.unwritten.inc(not is_logged)
        return self._reply(asked, decision, decision_id, is_logged)

    def _reply(
        self,
        asked: _Asked,
        decision: Decision,
        decision_id: str | None = None,
        is_logged: bool = True,
    ) -> Reply:
        # Running with no cluster is the operator's choice, and no news to each author.
        warns = self.cache is not None and asked.policy.spec.mode != "observe"
        body = wire.write_response(
            asked.request,
            decision,
            decision_id=decision_id,
            is_logged=is_logged,
            warn_of_unchecked=warns,
        )
        self.metrics.observe(asked.call.phase, decision, time.perf_counter() - asked.started)
        return Reply(body)

    def _is_recorded(self, decision: Decision, policy: Policy) -> bool:
        if decision.findings or decision.patch or (decision.unchecked and self.cache):
            return True
        # With no cluster nearly every decision has an unchecked rule. Record those that matter.
        for entry in decision.unchecked:
            if entry.rule not in policy.rules or policy.rules[entry.rule].action is Action.DENY:
                return True
        return False


def _log_crashes(request: Request, decision: Decision) -> None:
    for fault in decision.faults:
        if fault.crash is not None:
            reported = fault.rule, type(fault.crash).__name__, shown(request.uid)
            log.error(
                "Rule %s crashed with %s in decision %s:\n%s", *reported, frames_of(fault.crash)
            )
