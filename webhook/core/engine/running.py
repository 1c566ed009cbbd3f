"""Running the rules over one request, and grading what they find."""

from collections.abc import Callable, Container, Iterator

from msgspec.structs import replace

from webhook.core.engine.context import Cases, ReviewContext
from webhook.core.engine.results import RuleResult, recorded, run_rules
from webhook.core.engine.unjudged import crash_violation, is_binding
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.decision import Decision, Fault, RequestType, Scope
from webhook.core.model.errors import MissingStateError, NotRecordedError
from webhook.core.model.exceptions import Standing
from webhook.core.model.findings import SEVERITY, Action, Answer, Finding, Unchecked, Violation
from webhook.core.model.text import quoted
from webhook.core.policy.compiled import ConfiguredRule
from webhook.core.policy.grading import Grading, grade
from webhook.core.policy.requests import as_exception, covering, standing_of
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.snapshot.state import Source


def apply_rules(
    context: ReviewContext,
    scope: Scope,
    new: Cases,
    old: Cases | None = None,
    *,
    label_is_ours: bool = False,
    only: Container[str] | None = None,
    more: Callable[[ConfiguredRule, list[Violation]], None] | None = None,
) -> Decision:
    """`more` may add to what a rule has found."""
    if context.request.skips_advice and only is None:
        decision = _apply_what_is_needed(context, scope, new, old, label_is_ours)
    else:
        rules = context.rules.about(*new)
        if only is not None:
            rules = {rule_id: each for rule_id, each in rules.items() if rule_id in only}
        results = _run(context, rules, new, old)
        if more is not None:
            for rule_id, configured in rules.items():
                more(configured, results.setdefault(rule_id, RuleResult()).violations)
        decision = _graded(context, scope, rules, results, label_is_ours)
    # Only a review has a uid, and a record.
    if context.rules.overrides and only is None and context.request.uid:
        decision = replace(decision, waived=tuple(_waived(context, new, decision)))
    return decision


def _apply_what_is_needed(
    context: ReviewContext, scope: Scope, new: Cases, old: Cases | None, label_is_ours: bool
) -> Decision:
    """A real write gets advice only if it is admitted, and none on a placement that it keeps."""
    skipped: tuple[str, ...] = ()
    if old and PlacementCase in new and new[PlacementCase].is_like(old.get(PlacementCase)):
        new = {form: case for form, case in new.items() if form is not PlacementCase}
        skipped = tuple(context.rules.about(PlacementCase))
    refusing, advising = context.rules.by_action(*new)
    if results := _run(context, refusing, new, old):
        decision = _graded(context, scope, refusing, results, label_is_ours)
        if not decision.allowed:
            return replace(decision, skipped=(*advising, *skipped))
    results |= _run(context, advising, new, old)
    decision = _graded(context, scope, context.rules.about(*new), results, label_is_ours)
    return replace(decision, skipped=skipped) if skipped else decision


def _run(
    context: ReviewContext, rules: dict[str, ConfiguredRule], new: Cases, old: Cases | None
) -> dict[str, RuleResult]:
    results = run_rules(rules.values(), new)
    if results and old:
        again = (rules[rule_id] for rule_id in results if rules[rule_id].rule.case in old)
        for rule_id, earlier in run_rules(again, old).items():
            results[rule_id].existing = {value for e in earlier.violations for value in e.values}
    if context.fetched.recorded is not None:
        for rule_id, configured in rules.items():
            if configured.rule.asks_about_every_node:
                results[rule_id] = recorded(context.fetched.recorded.answers.get(rule_id))
    return results


def _waived(context: ReviewContext, cases: Cases, decision: Decision) -> Iterator[Finding]:
    """What would have been refused, but for an override's `ignore` or setting."""
    found = {(each.rule, each.path) for each in decision.findings}
    for rule_id, usual in context.policy.rules.about(*cases).items():
        applied = context.rules[rule_id]
        is_changed = applied.action is Action.IGNORE or applied.settings != usual.settings
        if usual.action is not Action.DENY or not is_changed or rule_id in decision.deferred:
            continue
        override = context.rules.overrides[rule_id]
        grading = Grading(rule_id, Action.IGNORE, context.policy, Action.DENY, override)
        for each in run_rules([usual], cases).get(rule_id, RuleResult()).violations:
            if (rule_id, each.path) not in found and not each.is_mild:
                yield grade(each, grading)
                break


def _graded(
    context: ReviewContext,
    scope: Scope,
    rules: dict[str, ConfiguredRule],
    results: dict[str, RuleResult],
    label_is_ours: bool,
) -> Decision:
    if not results:
        return Decision(scope, unchecked=context.unapplied, evaluated=tuple(rules))
    findings: list[Finding] = []
    faults: list[Fault] = []
    unchecked = list(context.unapplied)
    answers: dict[str, tuple[Answer, ...]] = {}
    for rule_id in filter(results.__contains__, rules):
        result, configured = results[rule_id], rules[rule_id]
        result.cap()
        violations, failure, crashed = result.violations, result.failure, False
        if isinstance(failure, MissingStateError | NotRecordedError):
            unchecked.append(Unchecked(rule_id, str(failure)))
        elif failure is not None:
            crashed = True
            violations = [*violations, crash_violation(failure)]
            faults.append(Fault(rule_id, failure))
        if not violations:
            continue
        exception, unknown = context.policy.exception_for(
            rule_id, context.request, context.snapshot
        )
        unchecked += unknown
        if configured.rule.asks_about_every_node:
            answers[rule_id] = result.answers
        grading = Grading(
            rule_id,
            configured.action,
            context.policy,
            without_overrides=context.policy.rules[rule_id].action,
            override=context.rules.overrides.get(rule_id),
            label_is_ours=label_is_ours,
            never_refuses=scope is RequestType.ADVICE or (crashed and is_binding(context.request)),
            exception=exception,
            today=context.today,
        )
        if (
            rule_id in context.policy.askable
            and context.snapshot.source is Source.CLUSTER
            and (why := context.snapshot.missing.get(ResourceKind.EXCEPTIONS))
        ):
            unchecked.append(Unchecked(rule_id, f"PolicyExceptions are not known: {why}"))
        if context.snapshot.exceptions:
            grading = _with_its_request(context, grading)
        findings += [grade(each, grading, existing=result.existed(each)) for each in violations]
    kept = _without_duplicates(context, findings, results) if len(findings) > 1 else tuple(findings)
    deferred = {each.rule for each in findings} - {each.rule for each in kept}
    return Decision(
        scope,
        kept,
        unchecked=tuple(unchecked),
        faults=tuple(faults),
        evaluated=tuple(rules),
        answers=answers,
        deferred=tuple(sorted(deferred)),
        unsaid_refusals=tuple(e.rule for e in findings if e.rule in deferred and e.is_forbidden),
    )


def _with_its_request(context: ReviewContext, grading: Grading) -> Grading:
    request, policy, today = context.request, context.policy, context.today
    requests = context.snapshot.exceptions_in(request.namespace)
    found = covering(requests, grading.rule_id, request, policy, context.snapshot, today)
    if found is None:
        return grading
    context.lookups.note_exception(found)
    standing, words = standing_of(found, policy, today)
    granted = as_exception(request.namespace, found)
    if standing is not Standing.APPROVED:
        requested = granted.name if standing is Standing.PENDING else None
        note = f"PolicyException {quoted(found.name)} {words}"
        return replace(grading, request_note=note, requested=requested)
    if grading.exception and grading.exception.expires >= granted.expires:
        return grading
    return replace(grading, exception=granted)


def _without_duplicates(
    context: ReviewContext, findings: list[Finding], results: dict[str, RuleResult]
) -> tuple[Finding, ...]:
    if any(each.would_refuse for each in findings):
        minor = {
            (rule_id, each.path)
            for rule_id, result in results.items()
            for each in result.violations
            if each.yields_to_refusals
        }
        findings = [e for e in findings if e.would_refuse or (e.rule, e.path) not in minor]
    defers = {rule_id for rule_id, each in context.rules.items() if each.rule.defers}
    loudest: dict[str, tuple[bool, int]] = {}
    for each in findings:
        if each.rule not in defers and not each.exception:
            loudest[each.path] = max(_loudness(each), loudest.get(each.path, (False, 0)))
    return tuple(
        each
        for each in findings
        if each.rule not in defers or _loudness(each) > loudest.get(each.path, (False, 0))
    )


def _loudness(finding: Finding) -> tuple[bool, int]:
    return finding.would_refuse, SEVERITY[finding.action]
