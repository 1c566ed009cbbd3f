"""Test cases of a policy: a manifest, the state around it, and what must be found."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from webhook.core.model.errors import InputError
from webhook.core.model.findings import UNREADABLE, Action, strongest
from webhook.core.model.objects import Record
from webhook.core.model.paths import Steps, value_at
from webhook.core.model.request import User
from webhook.core.model.text import listed, quoted, suggestion
from webhook.core.policy.compiled import Policy
from webhook.core.policy.problems import problems_by_schema
from webhook.core.policy.schema import schema_of
from webhook.manifests.checker import Judged, ManifestChecker
from webhook.manifests.documents import Document
from webhook.manifests.objects import Manifest, manifests_at, read_strictly
from webhook.manifests.policy_file import load_policy, only_document, placed
from webhook.manifests.source import read_text
from webhook.manifests.state import creation_of, within_limits


class _Expected(Record, frozen=True):
    # Every rule that finds something, with its strongest action.
    findings: dict[str, Action]
    labelled: bool | UnsetType = UNSET


class _Case(Record, frozen=True):
    name: str
    # Each of these three holds objects, or names files of them.
    manifest: Any
    expect: _Expected
    old: Any = None
    state: tuple[Any, ...] = ()
    namespace: str = "default"
    user: str = ""
    groups: tuple[str, ...] = ()
    today: date | UnsetType = UNSET


class _Suite(Record, frozen=True):
    cases: Annotated[tuple[_Case, ...], Meta(min_length=1)]
    policy: str = ""
    # For anchors that several cases share.
    shared: Any = None


@dataclass(frozen=True)
class Outcome:
    file: str
    line: int
    name: str
    failures: list[str]
    unchecked: list[str]


def run_suite(file: str, policy_file: str | None) -> Iterator[Outcome]:
    """`policy_file` takes the place of the suite's own."""
    document = only_document(read_text(file), file, "a list of cases under `cases:`")
    problems = problems_by_schema(document.value, schema_of(_Suite))
    if lines := placed(document, problems, file, "The file"):
        raise InputError("\n".join(lines))
    suite = msgspec.convert(document.value, _Suite)
    own = str(Path(file).parent / suite.policy) if suite.policy else None
    policy = load_policy(policy_file or own)
    for index, case in enumerate(suite.cases):
        yield _Run(file, document, ("cases", index), case, policy).outcome()


@dataclass(frozen=True)
class _Run:
    file: str
    document: Document
    steps: Steps
    case: _Case
    policy: Policy

    def outcome(self) -> Outcome:
        expected, known = self.case.expect, [*self.policy.rules, UNREADABLE]
        for rule in expected.findings:
            if rule not in known:
                problem = f"there is no rule {quoted(rule)}. {suggestion(rule, known)}"
                raise self._error(("expect", "findings", rule), problem)
        judged = self._judged()
        found = strongest(finding for each in judged for finding in each.decision.findings)
        unchecked = {
            entry.rule: entry.reason for each in judged for entry in each.decision.unchecked
        }
        failures = []
        for rule in dict.fromkeys([*expected.findings, *found]):
            wanted, got = expected.findings.get(rule), found.get(rule)
            if wanted != (got and got.action):
                idle = f"it is unchecked: {unchecked[rule]}" if rule in unchecked else "got nothing"
                said = f"got {got.action}: {got.message}" if got else idle
                failures.append(f"[{rule}] expected {wanted or 'nothing'}, but {said}")
        is_labelled = any(each.decision.adds_label for each in judged)
        if expected.labelled not in (UNSET, is_labelled):
            failures.append(f"the drain-safe label was {'' if is_labelled else 'not '}added")
        line = self.document.line_of(self.steps)
        return Outcome(self.file, line, self.case.name, failures, list(unchecked))

    def _judged(self) -> list[Judged]:
        case = self.case
        today = datetime.now(UTC).date() if case.today is UNSET else case.today
        checker = ManifestChecker(
            self.policy, datetime.combine(today, time(12), UTC), case.namespace
        )
        arriving, old = self._objects(("manifest",)), self._objects(("old",)) if case.old else []
        state = [each for n in range(len(case.state)) for each in self._objects(("state", n))]
        snapshot = checker.state([*state, *arriving])
        arriving = [each for each in arriving if (each.group, each.kind) in checker.kinds]
        if not arriving or (old and (len(arriving), len(old)) != (1, 1)):
            kinds = listed(sorted({kind for _, kind in checker.kinds}), "or")
            raise self._error(("manifest",), f"needs a {kinds}; with `old`, exactly one.")
        caller: dict[str, Any] = {"user": User(case.user, case.groups)}
        if old:
            body, excesses = within_limits(old[0].body)
            caller |= {"operation": "UPDATE", "old_object": body, "old_excesses": excesses}
        return [
            checker.judge(each, replace(creation_of(each, case.namespace), **caller), snapshot)
            for each in arriving
        ]

    def _objects(self, steps: Steps) -> list[Manifest]:
        given = value_at(self.document.value, self.steps + steps)
        if isinstance(given, str):
            found = read_strictly([str(Path(self.file).parent / given)])
        else:
            found = manifests_at(self.file, self.document, self.steps + steps)
        if not found:
            raise self._error(steps, "holds no Kubernetes object.")
        return found

    def _error(self, steps: Steps, problem: str) -> InputError:
        return InputError(f"{self.file}:{self.document.line_of(self.steps + steps)}: {problem}")
