"""The audit record of one decision."""

from datetime import UTC, datetime

from webhook.model.decision import Decision
from webhook.model.findings import Finding, Unchecked
from webhook.model.objects import Json, Record
from webhook.model.request import Phase, Request, User


class DecisionRecord(Record, frozen=True, kw_only=True):
    version: int = 1
    type: str = "decision"
    id: str
    time: str
    trace_id: str | None
    user: User
    phase: Phase
    operation: str
    kind: str
    namespace: str
    name: str
    dry_run: bool
    allowed: bool
    scope: str
    policy_digest: str
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    patch: tuple[Json, ...]
    # How many answers this record stands for, and the id of the first one that they repeat.
    count: int = 1
    repeats: str | None = None


def decision_record(
    request: Request, decision: Decision, policy_digest: str, now: datetime, trace_id: str | None
) -> DecisionRecord:
    return DecisionRecord(
        id=request.uid,
        time=now.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        trace_id=trace_id,
        user=request.user,
        phase=request.phase,
        operation=request.operation,
        kind=request.kind,
        namespace=request.namespace,
        name=request.object_name,
        dry_run=request.dry_run,
        allowed=decision.allowed,
        scope=decision.scope.value,
        policy_digest=policy_digest,
        findings=decision.findings,
        unchecked=decision.unchecked,
        patch=decision.patch,
    )
