"""Running the rules over one request, and grading what they find."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Protocol

from msgspec import Struct

from webhook.drain.coverage import BudgetCase
from webhook.drain.injection import Injection, plan
from webhook.drain.label import claims_drain_safe, is_labelled_kind
from webhook.model.decision import Decision, Fault, Scope
from webhook.model.errors import FieldError, MissingStateError
from webhook.model.findings import Action, Finding, Unchecked, Violation
from webhook.model.readings import NOTHING_FETCHED, Fetched
from webhook.model.request import Request
from webhook.model.snapshot import Snapshot
from webhook.model.workload import Workload
from webhook.placement.question import Question
from webhook.policy.compiled import ConfiguredRule, Policy
from webhook.policy.grading import grade
from webhook.policy.scope import placement_scope
from webhook.rules import guard_toleration
from webhook.rules.base import CampaignCase, FenceCase, OperationCase, WorkloadCase


class Evidence(Protocol):
    def violations(self, configured: ConfiguredRule) -> Iterable[Violation]: ...


class Cases(Struct, frozen=True):
    """One version of the object, in each form that a rule may ask for."""

    workload: WorkloadCase | None = None
    budgets: BudgetCase | None = None
    fence: FenceCase | None = None
    placement: Question | None = None
    operation: OperationCase | None = None
    campaign: CampaignCase | None = None

    def violations(self, configured: ConfiguredRule) -> Iterator[Violation]:
        rule, settings = configured.rule, configured.settings
        if self.workload and rule.on_workload:
            yield from rule.on_workload(self.workload, settings)
        if self.budgets and rule.on_budgets:
            yield from rule.on_budgets(self.budgets, settings)
        if self.fence and rule.on_fence:
            yield from rule.on_fence(self.fence, settings)
        if self.placement and rule.on_placement:
            yield from rule.on_placement(self.placement, settings)
        if self.operation and rule.on_operation:
            yield from rule.on_operation(self.operation, settings)
        if self.campaign and rule.on_campaign:
            yield from rule.on_campaign(self.campaign, settings)


class Hearing:
    """One request, with all that it is judged by."""

    def __init__(
        self,
        request: Request,
        policy: Policy,
        snapshot: Snapshot,
        now: datetime,
        fetched: Fetched = NOTHING_FETCHED,
    ) -> None:
        self.request = request
        self.policy = policy
        self.snapshot = snapshot
        self.now = now
        self.fetched = fetched
        self.rules, self._unchecked = policy.rules_for(request, snapshot)

    def workload_case(self, workload: Workload) -> WorkloadCase:
        return WorkloadCase(workload, self.policy.devices, self.snapshot)

    def fence_case(self, node_name: str, path: str, binder: str | None = None) -> FenceCase:
        guards = self.rules[guard_toleration.RULE.id].settings.taints
        return FenceCase(node_name, path, binder, guards, self.policy.devices, self.snapshot)

    def scope_of(self, workload: Workload) -> Scope:
        return placement_scope(self.workload_case(workload), self.policy, self.rules)

    def is_drain_safe(self, workload: Workload) -> bool:
        return (
            claims_drain_safe(workload)
            and is_labelled_kind(workload)
            and self.scope_of(workload).is_in
        )

    def plan_label(
        self, workload: Workload, old: Workload | None, scope: Scope
    ) -> Injection | None:
        spec = self.policy.spec
        if spec.mode == "observe":
            return None
        return plan(workload, old, in_scope=scope.is_in, may_add=spec.inject.drain_safe)

    def judge(
        self,
        scope: Scope,
        new: Evidence,
        old: Evidence | None = None,
        *,
        label_is_ours: bool = False,
    ) -> Decision:
        findings: list[Finding] = []
        faults: list[Fault] = []
        unchecked = list(self._unchecked)
        for rule_id, configured in self.rules.items():
            if configured.action is Action.IGNORE:
                continue
            violations, failure = _run(new, configured)
            existing = _run(old, configured)[0] if violations and old else ()
            crashed = failure is not None and not isinstance(failure, MissingStateError)
            if failure is not None and crashed:
                violations.append(crash_violation(failure))
                faults.append(Fault(rule_id, failure))
            elif failure is not None:
                unchecked.append(Unchecked(rule_id, str(failure)))
            if not violations:
                continue
            exception, unknown = self.policy.exception_for(rule_id, self.request, self.snapshot)
            unchecked += unknown
            old_values = {violation.value for violation in existing}
            findings += [
                grade(
                    rule_id,
                    configured.action,
                    violation,
                    self.policy,
                    existing=violation.value in old_values,
                    label_is_ours=label_is_ours,
                    never_refuses=scope is Scope.ADVICE or (crashed and is_binding(self.request)),
                    exception=exception,
                    today=self.now.astimezone(UTC).date(),
                )
                for violation in violations
            ]
        kept = self._without_echoes(findings) if findings else ()
        return Decision(scope, kept, (), tuple(unchecked), tuple(faults))

    def _without_echoes(self, findings: list[Finding]) -> tuple[Finding, ...]:
        defers = {rule_id for rule_id, each in self.rules.items() if each.rule.defers_to_refusals}
        refused = {
            finding.path
            for finding in findings
            if finding.action is Action.DENY and finding.rule not in defers
        }
        return tuple(
            each for each in findings if each.rule not in defers or each.path not in refused
        )


def is_binding(request: Request) -> bool:
    """Refusing every Binding would halt all scheduling, so no fault of ours may refuse one."""
    return request.kind == "Binding" and not request.group


def crash_violation(error: Exception) -> Violation:
    # The error's own text may quote the object, so only its type is told.
    return Violation(
        path="",
        problem=f"cvk-guard could not run this check ({type(error).__name__}).",
        fix="this is a fault in cvk-guard; give your platform team the decision id.",
        value=None,
    )


def _run(evidence: Evidence, rule: ConfiguredRule) -> tuple[list[Violation], Exception | None]:
    """What the rule found, and what stopped it before its end."""
    found: list[Violation] = []
    try:
        for violation in evidence.violations(rule):
            found.append(violation)
    except FieldError:
        raise
    except Exception as error:
        return found, error
    return found, None
