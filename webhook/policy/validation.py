"""What is wrong with a policy document, key by key, in its author's words."""

from collections.abc import Iterator
from typing import Any

import jsonschema
import msgspec
from msgspec import UNSET, Struct

from webhook.kube.tolerations import KUBERNETES_TAINT_PREFIX
from webhook.model.objects import Json
from webhook.model.paths import Steps
from webhook.model.text import quoted, suggestion, type_name
from webhook.policy.document import ExceptionSpec, OverrideSpec, PolicySpec
from webhook.policy.schema import policy_schema
from webhook.rules import guard_toleration

_TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "string": "a string",
    "boolean": "true or false",
    "integer": "a whole number",
}


class Problem(Struct, frozen=True):
    steps: Steps
    text: str
    # False for a warning: the policy still loads.
    fatal: bool = True
    # True for a key or a value that a later release might know.
    is_unknown_name: bool = False


def read_spec(document: Any) -> tuple[PolicySpec | None, list[Problem]]:
    """The spec, or None when any problem is fatal, and every problem found."""
    document = _without_empty_keys(document, policy_schema())
    validator = jsonschema.Draft202012Validator(
        policy_schema(), format_checker=jsonschema.FormatChecker(["date"])
    )
    problems = [each for error in validator.iter_errors(document) for each in _explain(error)]
    if problems:
        return None, list(dict.fromkeys(problems))
    spec = msgspec.convert(document.get("spec", {}), PolicySpec)
    problems = [*_contradictions(spec), *_selector_mistakes(spec), *_useless_guards(spec)]
    return (None if any(problem.fatal for problem in problems) else spec), problems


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


def _explain(error: jsonschema.ValidationError) -> Iterator[Problem]:
    steps = tuple(error.absolute_path)
    value: Any = error.instance
    expected: Any = error.validator_value
    schema: Json = error.schema if isinstance(error.schema, dict) else {}
    match error.validator:
        case "additionalProperties":
            known = schema["properties"]
            for key in value:
                if key not in known:
                    text = f"is not a known key. {suggestion(key, known)}"
                    yield Problem((*steps, key), text, is_unknown_name=True)
        case "required":
            for key in expected:
                if key not in value:
                    yield Problem(steps, f'needs the key "{key}".')
        case "enum":
            given = quoted(value) if isinstance(value, str) else type_name(value)
            text = f"cannot be {given}. {suggestion(str(value), expected)}"
            yield Problem(steps, text, is_unknown_name=isinstance(value, str))
        case "type" if "enum" not in schema:
            needs_quotes = expected == "string" and isinstance(value, bool | int | float)
            hint = " Put it in quotes." if needs_quotes else ""
            yield Problem(steps, f"must be {_TYPE_NAMES[expected]}, not {type_name(value)}.{hint}")
        case "type":
            pass  # The enum's own error says more.
        case "format":
            yield Problem(steps, f"must be a date written as YYYY-MM-DD, not {quoted(value)}.")
        case "pattern":
            yield Problem(steps, f"{schema['x-expects']}, but is {quoted(value)}.")
        case "minItems" | "minLength":
            yield Problem(steps, "must not be empty.")
        case _:
            yield Problem(steps, f"is not valid: {error.message}.")


def _contradictions(spec: PolicySpec) -> Iterator[Problem]:
    devices = spec.scope.device_nodes
    for index, key in enumerate(devices.absent_labels):
        if key in devices.labels:
            steps = ("spec", "scope", "deviceNodes", "absentLabels", index)
            yield Problem(steps, f"names {quoted(key)}, which is also under labels.")
    seen: set[str] = set()
    for index, exception in enumerate(spec.exceptions):
        if exception.name in seen:
            steps_to_name = ("spec", "exceptions", index, "name")
            yield Problem(steps_to_name, f"repeats the name {quoted(exception.name)}.")
        seen.add(exception.name)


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


def _useless_guards(spec: PolicySpec) -> Iterator[Problem]:
    rule = guard_toleration.RULE.id
    tables: list[tuple[Steps, Json]] = [(("spec",), spec.rules)]
    tables += [(("spec", "overrides", n), each.rules) for n, each in enumerate(spec.overrides)]
    for steps, table in tables:
        for index, taint in enumerate(table.get(rule, {}).get("taints", ())):
            if taint["key"].startswith(KUBERNETES_TAINT_PREFIX):
                yield Problem(
                    (*steps, "rules", rule, "taints", index),
                    "is a poor guard: Kubernetes itself makes Pods tolerate "
                    f"{KUBERNETES_TAINT_PREFIX}* taints, and those tolerations are let through.",
                    fatal=False,
                )
