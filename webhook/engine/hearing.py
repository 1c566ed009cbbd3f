"""Running the rules over one request, and grading what they find."""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from webhook.drain.coverage import BudgetCase
from webhook.drain.injection import Injection, plan
from webhook.drain.label import claims_drain_safe, is_labelled_kind
from webhook.model.decision import Decision, Fault, Scope
from webhook.model.errors import FieldError, MissingStateError
from webhook.model.findings import Action, Answer, Finding, Unchecked, Violation
from webhook.model.readings import NOTHING_FETCHED, Fetched
from webhook.model.request import Request
from webhook.model.snapshot import Snapshot
from webhook.model.workload import Workload
from webhook.placement.question import Question
from webhook.policy.compiled import ConfiguredRule, Plan, Policy
from webhook.policy.grading import grade
from webhook.policy.scope import placement_scope
from webhook.rules import guard_toleration
from webhook.rules.base import CampaignCase, FenceCase, OperationCase, WorkloadCase

# What a rule found, and what stopped it before its end.
Testimony = tuple[list[Violation], Exception | None]


class Cases(Struct, frozen=True):
    """One version of the object, in each form that a rule may ask for. In the order of `CASES`."""

    workload: WorkloadCase | None = None
    budgets: BudgetCase | None = None
    fence: FenceCase | None = None
    placement: Question | None = None
    operation: OperationCase | None = None
    campaign: CampaignCase | None = None


def testimony(cases: tuple[Any, ...], plan: Plan) -> dict[str, Testimony]:
    """Of the rules that have something to say. This loop is most of a clean review."""
    said: dict[str, Testimony] = {}
    found: list[Violation] = []
    for rule_id, (configured, checks) in plan.items():
        try:
            for index, check in checks:
                if cases[index] is not None:
                    found += check(cases[index], configured.settings)
        except FieldError:
            raise
        except Exception as error:
            said[rule_id], found = (found, error), []
        if found:
            said[rule_id], found = (found, None), []
    return said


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
        self._last_scope: tuple[Workload, Scope] | None = None
        self.rules, self._unchecked = policy.rules_for(request, snapshot)

    def workload_case(self, workload: Workload) -> WorkloadCase:
        return WorkloadCase(workload, self.policy.devices, self.snapshot, self.request)

    def fence_case(self, node_name: str, path: str, binder: str | None = None) -> FenceCase:
        guards = self.rules[guard_toleration.RULE.id].settings.taints
        return FenceCase(node_name, path, binder, guards, self.policy.devices, self.snapshot)

    def scope_of(self, workload: Workload) -> Scope:
        # One review asks about the same workload several times in a row.
        if self._last_scope is None or self._last_scope[0] is not workload:
            scope = placement_scope(self.workload_case(workload), self.policy, self.rules)
            self._last_scope = workload, scope
        return self._last_scope[1]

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
        new: Cases,
        old: Cases | None = None,
        *,
        label_is_ours: bool = False,
        more: Callable[[ConfiguredRule, list[Violation]], None] | None = None,
    ) -> Decision:
        """`more` may add to what a rule has found."""
        cases = astuple(new)
        plan = self.rules.plan_for(tuple([case is not None for case in cases]))
        said = testimony(cases, plan)
        existing = self._existing(old, {rule_id: plan[rule_id] for rule_id in said}) if said else {}
        if self.fetched.answers is not None:
            _put_recorded(self.fetched.answers, plan, said, existing)
        if more is not None:
            for rule_id, (configured, _) in plan.items():
                more(configured, said.setdefault(rule_id, ([], None))[0])
        if not said:
            return Decision(scope, (), (), tuple(self._unchecked), (), None, tuple(plan))
        return self._graded(scope, plan, said, existing, label_is_ours)

    def _existing(self, old: Cases | None, plan: Plan) -> dict[str, set[Hashable]]:
        said = testimony(astuple(old), plan) if old else {}
        return {rule_id: {each.value for each in found} for rule_id, (found, _) in said.items()}

    def _graded(
        self,
        scope: Scope,
        plan: Plan,
        said: dict[str, Testimony],
        existing: dict[str, set[Hashable]],
        label_is_ours: bool,
    ) -> Decision:
        findings: list[Finding] = []
        faults: list[Fault] = []
        unchecked = list(self._unchecked)
        answers: dict[str, tuple[Answer, ...]] = {}
        for rule_id in filter(said.__contains__, plan):
            (violations, failure), configured = said[rule_id], plan[rule_id][0]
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
            old_values = existing.get(rule_id, set())
            if configured.rule.asks_about_every_node:
                answers[rule_id] = tuple(_answer(each, old_values) for each in violations)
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
        kept = self._without_echoes(findings) if len(findings) > 1 else tuple(findings)
        return Decision(
            scope, kept, (), tuple(unchecked), tuple(faults), None, tuple(plan), answers
        )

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


def _answer(each: Violation, old_values: set[Hashable]) -> Answer:
    existed = each.value in old_values
    return Answer(each.path, each.problem, each.fix, each.from_label, each.is_mild, existed)


def _put_recorded(
    answers: dict[str, tuple[Answer, ...]],
    plan: Plan,
    said: dict[str, Testimony],
    existing: dict[str, set[Hashable]],
) -> None:
    """In a replay, the rules that ask about every Node say what they said at the time."""
    absent = MissingStateError("the record has no answer of this rule for these device Nodes")
    for rule_id, (configured, _) in plan.items():
        if configured.rule.asks_about_every_node:
            given = answers.get(rule_id, ())
            violations = [
                Violation(
                    path=e.path,
                    problem=e.problem,
                    fix=e.fix,
                    from_label=e.from_label,
                    is_mild=e.is_mild,
                    value=e,
                )
                for e in given
            ]
            said[rule_id] = violations, None if rule_id in answers else absent
            existing[rule_id] = {each for each in given if each.existed}
