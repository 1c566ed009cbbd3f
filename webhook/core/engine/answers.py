"""A decision as warnings that the command line reads back, for a caller who may list nothing."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from webhook.core.model.decision import Decision, Exemption, RequestType, Scope
from webhook.core.model.findings import EVERY_RULE, SEVERITY, Finding, Unchecked
from webhook.core.model.objects import Record

_MARK = "cvk-guard answer: "
# Past 4096 characters in all, the API server cuts every warning short.
_ROOM = 3600


_SCOPES: dict[str, Scope] = {**{e.value: e for e in Exemption}, **{e.value: e for e in RequestType}}


class _Answer(Record, frozen=True):
    scope: str
    findings: list[Finding]
    unchecked: list[Unchecked]


def as_warning(decision: Decision) -> str:
    """The most severe findings, as many as fit. What does not fit is unchecked."""
    # An exception can span namespaces, and its reason can name what runs in them.
    findings = [replace(each, exception_reason=None) for each in decision.findings]
    findings.sort(key=lambda each: -SEVERITY[each.lowered_from or each.action])
    unchecked = list(decision.unchecked[:5])
    kept = min(len(findings), 20)
    while True:
        reason = f"{len(findings) - kept} more findings did not fit in the answer"
        more = [Unchecked(EVERY_RULE, reason)] if kept < len(findings) else []
        text = msgspec.json.encode(
            _Answer(decision.scope, findings[:kept], unchecked + more)
        ).decode()
        if len(text) <= _ROOM or not kept:
            return _MARK + text
        kept -= 1


def from_warnings(warnings: Iterable[str]) -> Decision | None:
    """None when cvk-guard is not among those that answered."""
    for each in warnings:
        if each.startswith(_MARK):
            try:
                answer = msgspec.json.decode(each.removeprefix(_MARK), type=_Answer)
                return Decision(
                    _SCOPES[answer.scope], tuple(answer.findings), unchecked=tuple(answer.unchecked)
                )
            except (msgspec.MsgspecError, KeyError):
                continue
    return None
