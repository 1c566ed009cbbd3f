"""What is wrong with a policy document, key by key, in its author's words."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from webhook.core.model.objects import Json, Taint
from webhook.core.model.paths import value_at
from webhook.core.model.text import quoted
from webhook.core.policy.document import ExceptionSpec, OverrideSpec, PolicySpec, RuleTable
from webhook.core.policy.problems import Problem, problems_by_schema
from webhook.core.policy.schema import policy_schema
from webhook.core.policy.warnings import warnings_about
from webhook.core.rules import custom, guard_toleration
from webhook.core.rules.registry import RULES

# Rules and match conditions know these by their name alone.
_RESERVED_KINDS = ("Pod", "Binding", "ConfigMap")


def read_spec(
    document: Any, today: date, cvk_namespace: str | None = None
) -> tuple[PolicySpec | None, list[Problem]]:
    """The spec, or None when any problem is fatal, and every problem found."""
    custom_ids = tuple(each for each in _given(document, "customRules", "id") if each not in RULES)
    schema = policy_schema(custom_ids, _given(document, "workloadKinds", "kind"))
    document = _without_empty_keys(document, schema)
    if problems := problems_by_schema(document, schema):
        return None, problems
    spec = msgspec.convert(document.get("spec", {}), PolicySpec)
    checks = (_contradictions, _selector_mistakes, _broken_expressions)
    problems = [problem for check in checks for problem in check(spec)]
    if problems:
        return None, problems
    return _with_cvks_guards(spec), warnings_about(spec, today, cvk_namespace)


def _with_cvks_guards(spec: PolicySpec) -> PolicySpec:
    """Here, and not in `Policy`: a recorded policy must replay with the guards that it had."""
    rule, cvks = guard_toleration.RULE.id, guard_toleration.GuardSettings().taints

    def completed(table: RuleTable) -> RuleTable:
        if "taints" not in table.get(rule, {}):
            return table
        given = msgspec.convert(table[rule]["taints"], list[Taint])
        missing = msgspec.to_builtins([each for each in cvks if each not in given])
        return {**table, rule: {**table[rule], "taints": [*missing, *table[rule]["taints"]]}}

    overrides = tuple(replace(each, rules=completed(each.rules)) for each in spec.overrides)
    return replace(spec, rules=completed(spec.rules), overrides=overrides)


def _given(document: Any, section: str, key: str) -> tuple[str, ...]:
    entries = value_at(document, ("spec", section))
    values = (value_at(each, (key,)) for each in entries) if isinstance(entries, list) else ()
    return tuple(each for each in values if isinstance(each, str))


def _without_empty_keys(value: Any, schema: Json) -> Any:
    """A known key with no value is absent, except in `match`, where that would widen the match."""
    if isinstance(value, list):
        return [_without_empty_keys(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    known = {key: each for key, each in schema.get("properties", {}).items() if key != "match"}
    return {
        key: _without_empty_keys(item, known[key]) if key in known else item
        for key, item in value.items()
        if item is not None or key not in known
    }


def _contradictions(spec: PolicySpec) -> Iterator[Problem]:
    devices = spec.scope.device_nodes
    for index, key in enumerate(devices.absent_labels):
        if key in devices.labels:
            steps = ("spec", "scope", "deviceNodes", "absentLabels", index)
            yield Problem(steps, f"names {quoted(key)}, which is also under labels.")
    for index, custom_kind in enumerate(spec.workload_kinds):
        if custom_kind.kind in _RESERVED_KINDS:
            steps_to_kind = ("spec", "workloadKinds", index, "kind")
            yield Problem(steps_to_kind, f"cannot be {custom_kind.kind}, even in another group.")
    seen: set[str] = set()
    for index, exception in enumerate(spec.exceptions):
        if exception.name in seen:
            steps_to_name = ("spec", "exceptions", index, "name")
            yield Problem(steps_to_name, f"repeats the name {quoted(exception.name)}.")
        seen.add(exception.name)


def _broken_expressions(spec: PolicySpec) -> Iterator[Problem]:
    for index, rule in enumerate(spec.custom_rules):
        steps = ("spec", "customRules", index)
        if any(earlier.id == rule.id for earlier in spec.custom_rules[:index]):
            yield Problem((*steps, "id"), f"repeats the id {quoted(rule.id)}.")
        try:
            custom.compiled(rule.expression)
        except custom.ExpressionError as error:
            line = error.line if "\n" in rule.expression else 0
            yield Problem((*steps, "expression"), f"does not compile: {error}.", line_within=line)


def _selector_mistakes(spec: PolicySpec) -> Iterator[Problem]:
    sections: dict[str, tuple[OverrideSpec | ExceptionSpec, ...]] = {
        "overrides": spec.overrides,
        "exceptions": spec.exceptions,
    }
    for section, entries in sections.items():
        for index, entry in enumerate(entries):
            selector = entry.match.namespace_selector
            if selector is UNSET:
                continue
            steps = ("spec", section, index, "match", "namespaceSelector", "matchExpressions")
            for position, requirement in enumerate(selector.match_expressions):
                takes_values = requirement.operator in ("In", "NotIn")
                if takes_values != bool(requirement.values):
                    need = "needs" if takes_values else "takes no"
                    yield Problem((*steps, position), f"{need} values with {requirement.operator}.")
