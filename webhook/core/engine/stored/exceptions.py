"""Every exception of a cluster, with what it lets in."""

from collections import defaultdict
from datetime import date, datetime

import msgspec

from webhook.core.engine import messages
from webhook.core.engine.stored.findings import why_use_is_unknown
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.exceptions import Standing
from webhook.core.model.objects import Record
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import ExceptionSpec
from webhook.core.policy.grading import EXPIRY_WARNING
from webhook.core.policy.requests import as_exception, covering, in_words, standing_of
from webhook.core.policy.resource import short_digest
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.stored import CustomObjects


class Surveyed(Record, frozen=True):
    # Null for one of the policy's own.
    namespace: str | None
    name: str
    state: Standing
    message: str
    rules: tuple[str, ...]
    covers: str
    reason: str
    expires: date
    expires_soon: bool
    # The running workloads that it lets in, or would if it were in force.
    workloads: list[str]
    # Null when that is not known.
    unused: bool | None
    unchecked: str | None
    # It changes with the request.
    revision: str | None


def survey(
    policy: Policy, snapshot: Snapshot, custom: CustomObjects, now: datetime, namespace: str | None
) -> list[Surveyed]:
    users: dict[str | None, dict[str, None]] = defaultdict(dict)
    unchecked: set[str] = set()
    today = now.date()
    for each in scan(Judge(policy, snapshot, now, checks_drains=False), namespace, custom):
        unchecked.update(entry.rule for entry in each.decision.unchecked)
        for finding in each.decision.findings:
            name = finding.exception or finding.requested
            if name is None and finding.is_forbidden:
                name = _lapsed_for(finding.rule, each.request, policy, snapshot, today)
            users[name][messages.subject(each.request)] = None
    is_complete = not (snapshot.missing or custom.unlisted)

    def surveyed(
        spec: ExceptionSpec, state: Standing, message: str, covers: str, revision: str | None
    ) -> Surveyed:
        workloads, (place, _, name) = list(users[spec.name]), spec.name.rpartition("/")
        doubt = None if workloads else why_use_is_unknown(spec, is_complete, unchecked)
        return Surveyed(
            namespace=place or None,
            name=name,
            state=state,
            message=f"It {message}",
            rules=spec.rules,
            covers=covers,
            reason=spec.reason,
            expires=spec.expires,
            expires_soon=state is Standing.APPROVED and spec.expires - today < EXPIRY_WARNING,
            workloads=workloads,
            unused=None if doubt else state is Standing.APPROVED and not workloads,
            unchecked=doubt,
            revision=revision,
        )

    found = []
    for (place, _), request in sorted(snapshot.records[ResourceKind.EXCEPTIONS].items()):
        if namespace in (None, place):
            said = *standing_of(request, policy, today), in_words(place, request.terms)
            found.append(surveyed(as_exception(place, request), *said, short_digest(request.terms)))
    for own in () if namespace else policy.spec.exceptions:
        match = msgspec.json.encode(own.match).decode()
        covers = f"{' '.join(f'[{rule}]' for rule in own.rules)} for what matches {match}"
        state, message = (
            Standing.APPROVED,
            f"is in the policy, until the end of {own.expires} (UTC).",
        )
        if own.expires < today:
            state, message = Standing.EXPIRED, f"is in the policy, and expired on {own.expires}."
        found.append(surveyed(own, state, message, covers, None))
    return found


def _lapsed_for(
    rule_id: str, request: Request, policy: Policy, snapshot: Snapshot, today: date
) -> str | None:
    """A workload keeps running after its exception was denied or has expired."""
    requests = snapshot.exceptions_in(request.namespace)
    if asked := covering(requests, rule_id, request, policy, snapshot, today):
        return as_exception(request.namespace, asked).name
    own, _ = policy.exception_for(rule_id, request, snapshot)
    return own.name if own else None
