"""Raw JSON to typed records. Null means absent, and a wrong type names its field."""

import re
from typing import Any, TypeVar

import msgspec

from webhook.core.model.errors import FieldError
from webhook.core.model.objects import Json
from webhook.core.model.paths import Steps, format_path, parse_path, value_at
from webhook.core.model.text import type_name

T = TypeVar("T")

_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at `\$(?P<path>.*?)(?P<in_map>\[\.\.\.\])?`)?")
_EXPECTED = re.compile(r"Expected `([^`]+)`, got")
_TYPE_NAMES = {
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "a boolean",
    "array": "a list",
    "object": "a mapping",
}


def read(root: Any, steps: Steps, record: type[T]) -> T:
    """Read the mapping at `steps`. An absent one gives the record's defaults."""
    raw = mapping_at(root, steps)
    try:
        return msgspec.convert(raw, record)
    except msgspec.ValidationError:
        # Nulls are rare, so only a failed first try pays for removing them.
        raw = without_nulls(raw)
    try:
        return msgspec.convert(raw, record)
    except msgspec.ValidationError as error:
        raise _field_error(str(error), raw, steps) from None


def mapping_at(root: Any, steps: Steps) -> Json:
    depth = 0
    while isinstance(root, dict):
        if depth == len(steps):
            return root
        if (root := root.get(steps[depth])) is None:
            return {}
        depth += 1
    raise _wrong_type(steps[:depth] or ("object",), "a mapping", root)


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        # Kubernetes reads a null item as an empty one, and positions must not shift.
        return [{} if item is None else without_nulls(item) for item in value]
    return value


def _field_error(complaint: str, raw: Json, prefix: Steps) -> FieldError:
    parts = _COMPLAINT.fullmatch(complaint)
    if parts is None:
        return FieldError(format_path(prefix), f"cannot be read: {complaint}.")
    steps = parse_path(parts["path"] or "")
    if parts["in_map"]:
        # msgspec leaves out a map's key. Every map that we type holds strings, or quantities.
        fine = (str, int, float) if "float" in parts["problem"].split("got")[0] else (str,)
        entries = value_at(raw, steps).items()
        steps += (next(key for key, item in entries if type(item) not in fine),)
    if expected := _EXPECTED.match(parts["problem"]):
        names = [_TYPE_NAMES[name] for name in expected[1].split(" | ") if name in _TYPE_NAMES]
        wanted = " or ".join(names)
        return _wrong_type(prefix + steps, wanted, value_at(raw, steps))
    problem = parts["problem"].replace("Object missing", "lacks the").replace("`", '"')
    return FieldError(format_path(prefix + steps), f"{problem}.")


def _wrong_type(steps: Steps, wanted: str, value: object) -> FieldError:
    needs_quotes = wanted == "a string" and isinstance(value, bool | int | float)
    hint = " (in YAML, put it in quotes)" if needs_quotes else ""
    return FieldError(format_path(steps), f"must be {wanted}, not {type_name(value)}{hint}.")
