"""What a caller is told: the words at `kubectl apply`, and an answer that a command reads back."""

import msgspec
from msgspec.structs import replace

from webhook.core.model.decision import Decision, Exemption, RequestType, Scope
from webhook.core.model.exceptions import Asking
from webhook.core.model.findings import EVERY_RULE, SEVERITY, Action, Finding, Unchecked
from webhook.core.model.objects import Record
from webhook.core.model.request import Request
from webhook.core.model.text import counted, shown

MAX_FINDINGS_IN_REFUSAL = 100
# Past 4096 characters in all, the API server cuts every warning to 256 and drops the rest unsaid.
# This leaves room for those of Pod Security.
MAX_WARNING_CHARACTERS = 2400


def subject(request: Request) -> str:
    name = "/".join(part for part in (request.namespace, request.object_name) if part)
    return shown(f"{request.kind} {name}".strip() or "The request")


def refusal(
    request: Request, decision: Decision, decision_id: str | None = None, *, is_logged: bool = True
) -> str:
    findings = decision.with_action(Action.DENY)
    lines = [f"{subject(request)} is refused ({counted(_total(findings), 'finding')}):"]
    for finding in findings[:MAX_FINDINGS_IN_REFUSAL]:
        lines += [f"[{finding.rule}] {finding.message}", f"    Fix: {finding.fix}"]
    if left_out := findings[MAX_FINDINGS_IN_REFUSAL:]:
        lines.append(_left_out(left_out))
    if not is_logged:
        lines.append("The audit log is stalled, and may not get this decision.")
    lines += filter(None, [how_to_ask(request, decision)])
    lines.append(f"Decision {shown(decision_id or request.uid)}")
    return "\n".join(lines)


def how_to_ask(request: Request, decision: Decision) -> str:
    """One line, or nothing."""
    asking = decision.asking
    if asking is None:
        return ""
    contact = shown(asking.contact)
    if not decision.needs_a_request:
        return f"For help, contact {contact}" if contact else ""
    draft = f"cvk-guard exception draft FILE -n {shown(request.namespace)} --cluster"
    whom = f" (contact: {contact})" if contact else ""
    return f'To ask for an exception{whom}: {draft} --reason "WHY" | kubectl apply -f -'


def brief_refusal(request: Request, decision: Decision) -> str:
    rules = " ".join(dict.fromkeys(f"[{each.rule}]" for each in decision.with_action(Action.DENY)))
    return (
        f"{subject(request)} is refused by {rules}. cvk-guard does not know this caller's address "
        f"yet, so try again in a minute for the reasons.\nDecision {shown(request.uid)}"
    )


def warnings(decision: Decision) -> list[str]:
    """One line each, because a warning travels in an HTTP header."""
    findings = decision.with_action(Action.WARN)
    lines: list[str] = []
    room = MAX_WARNING_CHARACTERS
    for index, finding in enumerate(findings):
        line = f"[{finding.rule}] {finding.message} Fix: {finding.fix}"
        room -= len(line)
        if room < 0:
            lines.append(_left_out(findings[index:]))
            break
        lines.append(line)
    return lines


def unchecked_warning(decision: Decision) -> str:
    rules = " ".join(dict.fromkeys(f"[{entry.rule}]" for entry in decision.unchecked))
    return f"{rules} could not be checked: {decision.unchecked[0].reason}."


def _left_out(findings: list[Finding]) -> str:
    rules = " ".join(dict.fromkeys(f"[{finding.rule}]" for finding in findings))
    return f"{rules} {_total(findings)} more did not fit here; `cvk-guard check` has room for more."


def _total(findings: list[Finding]) -> int:
    return sum(finding.count for finding in findings)


ANSWER = "cvk-guard answer: "
_MOST_IN_AN_ANSWER = 100
_SCOPES: dict[str, Scope] = {**{e.value: e for e in Exemption}, **{e.value: e for e in RequestType}}


class _Answer(Record, frozen=True):
    scope: str
    findings: list[Finding]
    unchecked: list[Unchecked]
    asking: Asking | None = None


def as_answer(decision: Decision) -> str:
    """For the refusal of a dry run. A warning would be cut where other webhooks warn a lot."""
    # An exception can span namespaces, and its reason can name what runs in them.
    findings = [replace(each, exception_reason=None) for each in decision.findings]
    findings.sort(key=lambda each: -SEVERITY[each.lowered_from or each.action])
    unchecked = list(decision.unchecked)
    if more := len(findings[_MOST_IN_AN_ANSWER:]):
        unchecked.append(Unchecked(EVERY_RULE, f"{more} more findings did not fit in the answer"))
    answer = _Answer(decision.scope, findings[:_MOST_IN_AN_ANSWER], unchecked, decision.asking)
    return ANSWER + msgspec.json.encode(answer).decode()


def from_answer(refusal: str) -> Decision | None:
    """None when the refusal is not cvk-guard's answer."""
    try:
        answer = msgspec.json.decode(refusal.partition(ANSWER)[2], type=_Answer)
        findings, unchecked = tuple(answer.findings), tuple(answer.unchecked)
        return Decision(_SCOPES[answer.scope], findings, unchecked=unchecked, asking=answer.asking)
    except (msgspec.MsgspecError, KeyError):
        return None
