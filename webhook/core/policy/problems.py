"""Where a document breaks its JSON Schema, in its author's words."""

from collections.abc import Iterator
from typing import Any

import jsonschema
from msgspec import Struct

from webhook.core.model.objects import Json
from webhook.core.model.paths import Steps
from webhook.core.model.text import quoted, suggestion, type_name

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
    # True for a key or a value that a later release might know.
    is_unknown_name: bool = False
    # Within a text of several lines, from 1.
    line_within: int = 0


def problems_by_schema(document: Any, schema: Json) -> list[Problem]:
    dates = jsonschema.FormatChecker(["date"])
    errors = jsonschema.Draft202012Validator(schema, format_checker=dates).iter_errors(document)
    return list(dict.fromkeys(each for error in errors for each in _explain(error)))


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
        case "maxItems" | "maxLength":
            unit = "entries" if error.validator == "maxItems" else "characters"
            yield Problem(steps, f"must have at most {expected} {unit}.")
        case _:
            yield Problem(steps, f"is not valid: {error.message}.")
