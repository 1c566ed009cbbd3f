"""From a call to its reply: limits, what the engine needs fetched, the record, the answer."""

import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from webhook import engine
from webhook.cluster.cache import Cache
from webhook.devices.fetch import Fetcher
from webhook.model.cvk import OPS_GROUP
from webhook.model.decision import Decision
from webhook.model.findings import Action
from webhook.model.limits import MAX_DEPTH, MAX_REVIEW_BYTES
from webhook.model.readings import NOTHING_FETCHED, Fetched
from webhook.model.request import Request
from webhook.model.snapshot import Part, Snapshot
from webhook.model.text import shown
from webhook.policy.compiled import Policy
from webhook.server import wire
from webhook.server.call import Call, Reply
from webhook.server.metrics import Metrics
from webhook.server.policy_review import PolicyReview
from webhook.server.trail import Trail

log = logging.getLogger(__name__)

# A watch event usually follows its write by a few milliseconds.
AWAIT_SECONDS = 0.1

_NO_CLUSTER = Snapshot()
_LIMITS = {
    "too-large": (413, f"The review is larger than the limit of {MAX_REVIEW_BYTES >> 20} MiB."),
    "too-deep": (400, f"The review is nested deeper than the limit of {MAX_DEPTH} levels."),
}


@dataclass(frozen=True)
class Admission:
    policy: Callable[[], Policy]
    # None when there is no cluster.
    cache: Cache | None
    fetcher: Fetcher | None
    policy_review: PolicyReview
    trail: Trail
    metrics: Metrics

    async def answer(self, call: Call) -> Reply:
        started, now, policy = time.perf_counter(), datetime.now(UTC), self.policy()
        fetched = NOTHING_FETCHED
        if call.cut == "incomplete":
            return self.bad_request(call.cut, 400, "The body ended early.")
        if call.cut or wire.is_too_deep(call.body):
            limit = call.cut or "too-deep"
            status, problem = _LIMITS[limit]
            # With a uid, the author reads our reason and not "failed calling webhook".
            if (uid := wire.peek_uid(call.body)) is None:
                return self.bad_request(limit, status, problem)
            self.metrics.bad_requests.labels(limit).inc()
            request = Request(uid=uid, phase=call.phase, operation="")
            decision = engine.past_limit(request, problem, policy)
        else:
            try:
                request = wire.read_request(call.body, call.phase)
            except wire.NotAReviewError as error:
                return self.bad_request("not-a-review", 400, str(error))
            if self.policy_review.concerns(request):
                decision = await self.policy_review.decide(request)
            else:
                decision, fetched = await self._decide(request, policy, now, call)

        decision_id, is_logged = None, True
        is_recorded, spans = self._is_recorded(decision, policy), self.trail.spans
        if is_recorded or (spans and spans.samples_clean(call.headers.get("traceparent", ""))):
            grounds = policy, self.cache.snapshot if self.cache else _NO_CLUSTER, now, fetched
            decision_id = self.trail.leave(
                request, decision, grounds, call.headers, started, is_recorded=is_recorded
            )
            _log_crashes(request, decision)
            if not decision.allowed and self.trail.log.backlog_bytes:
                is_logged = await self.trail.log.catch_up()
                self.trail.unwritten.inc(not is_logged)
        # Running with no cluster is the operator's choice, and no news to each author.
        warns = self.cache is not None and policy.spec.mode != "observe"
        body = wire.write_response(
            request, decision, decision_id=decision_id, is_logged=is_logged, warn_of_unchecked=warns
        )
        self.metrics.observe(call.phase, decision, time.perf_counter() - started)
        return Reply(body)

    def bad_request(self, reason: str, status: int, message: str) -> Reply:
        self.metrics.bad_requests.labels(reason).inc()
        return Reply(f"{message}\n".encode(), status, "text/plain; charset=utf-8")

    async def _decide(
        self, request: Request, policy: Policy, now: datetime, call: Call
    ) -> tuple[Decision, Fetched]:
        """The snapshot does not change between the last review and the return."""
        cache, fetched = self.cache, NOTHING_FETCHED
        if cache is None:
            return engine.review(request, policy, _NO_CLUSTER, now), fetched
        deadline = time.monotonic() + AWAIT_SECONDS
        while True:
            if request.group == OPS_GROUP and self.fetcher:
                seconds = wire.seconds_to_fetch(call.timeout)
                await cache.look_for(Part.DEVICES, seconds / 10)
                if needs := engine.needs(request, policy, cache.snapshot, now):
                    fetched = await self.fetcher.fetch(needs, seconds)
            decision = engine.review(request, policy, cache.snapshot, now, fetched)
            if decision.awaits is None or request.dry_run:
                return decision, fetched
            if (left := deadline - time.monotonic()) <= 0:
                return decision, fetched
            await cache.changed(decision.awaits, left)

    def _is_recorded(self, decision: Decision, policy: Policy) -> bool:
        if decision.findings or decision.patch or (decision.unchecked and self.cache):
            return True
        # With no cluster nearly every decision has an unchecked rule. Record those that matter.
        rules = (policy.rules.get(entry.rule) for entry in decision.unchecked)
        return any(rule is None or rule.action is Action.DENY for rule in rules)


def _log_crashes(request: Request, decision: Decision) -> None:
    for fault in decision.faults:
        if fault.crash is not None:
            # Frames only: the error's text may quote the object.
            log.error(
                "Rule %s crashed with %s in decision %s:\n%s",
                fault.rule,
                type(fault.crash).__name__,
                shown(request.uid),
                "".join(traceback.format_tb(fault.crash.__traceback__)).rstrip(),
            )
