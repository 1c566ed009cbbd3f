"""Running the rules over one request, and grading what they find."""

from collections.abc import Hashable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Protocol

from msgspec import Struct
from msgspec.structs import asdict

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
from webhook.policy.compiled import ConfiguredRule, Policy
from webhook.policy.grading import grade
from webhook.policy.scope import placement_scope
from webhook.rules import guard_toleration
from webhook.rules.base import CampaignCase, FenceCase, OperationCase, WorkloadCase


class Evidence(Protocol):
    def concerns(self, configured: ConfiguredRule) -> bool: ...

    def violations(self, configured: ConfiguredRule) -> Iterable[Violation]: ...


class Cases(Struct, frozen=True):
    """One version of the object, in each form that a rule may ask for."""

    workload: WorkloadCase | None = None
    budgets: BudgetCase | None = None
    fence: FenceCase | None = None
    placement: Question | None = None
    operation: OperationCase | None = None
    campaign: CampaignCase | None = None

    def concerns(self, configured: ConfiguredRule) -> bool:
        return any(getattr(self, name) is not None for name, _ in configured.checks)

    def violations(self, configured: ConfiguredRule) -> Iterator[Violation]:
        for name, check in configured.checks:
            if (case := getattr(self, name)) is not None:
                yield from check(case, configured.settings)


class _Recorded(Struct, frozen=True):
    """What the rules that ask about every Node said at the time."""

    answers: dict[str, tuple[Answer, ...]]
    of_old_object: bool = False

    def concerns(self, _: ConfiguredRule) -> bool:
        return True

    def violations(self, configured: ConfiguredRule) -> Iterator[Violation]:
        if configured.rule.id not in self.answers:
            raise MissingStateError("the record has no answer of this rule for these device Nodes")
        for each in self.answers[configured.rule.id]:
            if each.existed or not self.of_old_object:
                fields = {key: value for key, value in asdict(each).items() if key != "existed"}
                yield Violation(**fields, value=each)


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
        return WorkloadCase(workload, self.policy.devices, self.snapshot, self.request)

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
        heard: list[str] = []
        answers: dict[str, tuple[Answer, ...]] = {}
        recorded = self.fetched.answers
        for rule_id, configured in self.rules.items():
            if configured.action is Action.IGNORE or not new.concerns(configured):
                continue
            heard.append(rule_id)
            now, before = new, old
            if recorded is not None and configured.rule.asks_about_every_node:
                now, before = _Recorded(recorded), _Recorded(recorded, of_old_object=True)
            violations, failure = _run(now, configured)
            existing = _run(before, configured)[0] if violations and before else ()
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
        kept = self._without_echoes(findings) if findings else ()
        return Decision(
            scope, kept, (), tuple(unchecked), tuple(faults), None, tuple(heard), answers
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
