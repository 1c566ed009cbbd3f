"""What one rule has found, before the policy grades it."""

from collections.abc import Hashable, Iterable, Set
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.context import Cases
from webhook.core.model.errors import FieldError, MissingStateError
from webhook.core.model.findings import Answer, Violation
from webhook.core.model.limits import MAX_FINDINGS, MAX_VIOLATIONS
from webhook.core.policy.compiled import ConfiguredRule

_UNRECORDED = "the record has no answer of this rule for these device Nodes"


class RuleResult(Struct):
    violations: list[Violation] = []
    # What stopped the rule before its end.
    failure: Exception | None = None
    # The offending values that the old object had too.
    existing: Set[Hashable] = frozenset()

    def existed(self, violation: Violation) -> bool:
        return bool(self.existing) and violation.values <= self.existing

    @property
    def answers(self) -> tuple[Answer, ...]:
        return tuple(
            Answer(e.path, e.problem, e.fix, e.from_label, e.is_mild, self.existed(e), e.count)
            for e in self.violations
        )

    def cap(self) -> None:
        """Keeps those that could refuse first, and one more that counts the rest."""
        if len(self.violations) <= MAX_FINDINGS + 1:
            return
        ordered = sorted(self.violations, key=lambda e: (e.is_mild, self.existed(e)))
        self.violations, rest = ordered[:MAX_FINDINGS], ordered[MAX_FINDINGS:]
        summary = replace(
            rest[0],
            path="",
            problem=f"{len(rest)} more findings of this rule are not listed.",
            fix="fix those that are, and try again.",
            count=len(rest),
        )
        self.violations.append(summary)


def run_rules(rules: Iterable[ConfiguredRule], cases: Cases) -> dict[str, RuleResult]:
    """Only rules that have something to say are in the result."""
    results: dict[str, RuleResult] = {}
    found: list[Violation] = []
    for configured in rules:
        rule = configured.rule
        try:
            found += islice(rule.check(cases[rule.case], configured.settings), MAX_VIOLATIONS)
            if len(found) == MAX_VIOLATIONS:
                raise MissingStateError(f"it was stopped at {MAX_VIOLATIONS} findings")
        except FieldError:
            raise
        except MissingStateError as error:
            # Its frames would keep a whole scan alive until the next full collection.
            results[rule.id], found = RuleResult(found, error.with_traceback(None)), []
        except Exception as error:
            results[rule.id], found = RuleResult(found, error), []
        if found:
            results[rule.id], found = RuleResult(found), []
        if rule.case is PdbCase and rule.id in results and not cases[PdbCase].could_land():
            del results[rule.id]
    return results


def recorded(answers: tuple[Answer, ...] | None) -> RuleResult:
    """In a replay, a rule that asks about every Node says what it said at the time."""
    if answers is None:
        return RuleResult([], MissingStateError(_UNRECORDED))
    violations = [
        Violation(
            path=each.path,
            problem=each.problem,
            fix=each.fix,
            from_label=each.from_label,
            is_mild=each.is_mild,
            value=each,
            count=each.count,
        )
        for each in answers
    ]
    return RuleResult(violations, None, {each for each in answers if each.existed})
