"""Running the rules over one subject, and grading what they find."""

from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime

from msgspec import Struct

from webhook.model.decision import Decision, Fault, Scope
from webhook.model.errors import FieldError
from webhook.model.findings import Action, Finding, Unchecked, Violation
from webhook.model.request import Request
from webhook.model.snapshot import Snapshot
from webhook.policy.compiled import ConfiguredRule, Policy, RuleSet
from webhook.policy.grading import grade

# Runs one rule over one version of the object.
Check = Callable[[ConfiguredRule], Iterable[Violation]]


class Hearing(Struct, frozen=True):
    """One request, with all that it is judged by."""

    request: Request
    policy: Policy
    snapshot: Snapshot
    now: datetime
    rules: RuleSet
    unchecked: list[Unchecked]


def judge(
    hearing: Hearing,
    scope: Scope,
    check: Check,
    check_old: Check | None = None,
    *,
    label_is_ours: bool = False,
) -> Decision:
    findings: list[Finding] = []
    faults: list[Fault] = []
    unchecked = list(hearing.unchecked)
    for rule_id, configured in hearing.rules.items():
        if configured.action is Action.IGNORE:
            continue
        try:
            violations = list(check(configured))
            if not violations:
                continue
            existing = _values(check_old, configured)
        except FieldError:
            raise
        except Exception as error:
            violations, existing = [crash_violation(error)], set()
            faults.append(Fault(rule_id, error))
        exception, unknown = hearing.policy.exception_for(
            rule_id, hearing.request, hearing.snapshot
        )
        unchecked += unknown
        findings += [
            grade(
                rule_id,
                configured.action,
                violation,
                hearing.policy,
                existing=violation.value in existing,
                label_is_ours=label_is_ours,
                exception=exception,
                today=hearing.now.astimezone(UTC).date(),
            )
            for violation in violations
        ]
    kept = _without_echoes(findings, hearing.rules) if findings else ()
    return Decision(scope, kept, (), tuple(unchecked), tuple(faults))


def crash_violation(error: Exception) -> Violation:
    # The error's own text may quote the object, so only its type is told.
    return Violation(
        path="",
        problem=f"cvk-guard could not run this check ({type(error).__name__}).",
        fix="this is a fault in cvk-guard; give your platform team the decision id.",
        value=None,
    )


def _values(check: Check | None, configured: ConfiguredRule) -> set[Hashable]:
    return {violation.value for violation in check(configured)} if check else set()


def _without_echoes(findings: list[Finding], rules: RuleSet) -> tuple[Finding, ...]:
    defers = {rule_id for rule_id, each in rules.items() if each.rule.defers_to_refusals}
    refused = {
        finding.path
        for finding in findings
        if finding.action is Action.DENY and finding.rule not in defers
    }
    return tuple(each for each in findings if each.rule not in defers or each.path not in refused)
