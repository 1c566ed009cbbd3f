"""The keys in which two resolved policies differ, one line for each."""

from collections.abc import Iterator
from typing import Any

import msgspec

from webhook.core.model.text import clipped

_ABSENT = object()


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if old == new:
        return
    before, after = _by_name(old), _by_name(new)
    if before is not None and after is not None:
        for key in before | after:
            yield from differences(
                before.get(key, _ABSENT), after.get(key, _ABSENT), f"{path}.{key}".lstrip(".")
            )
    elif old is _ABSENT or new is _ABSENT:
        verb, value = ("added", new) if old is _ABSENT else ("removed", old)
        yield f"{path}: {verb} {_as_text(value)}"
    else:
        yield f"{path}: {_as_text(old)} -> {_as_text(new)}"


def _by_name(value: Any) -> dict[str, Any] | None:
    """Exceptions and custom rules are compared one by one, wherever they stand."""
    if isinstance(value, list):
        named = {str(e.get("name") or e.get("id")): e for e in value if isinstance(e, dict)}
        return named if len(named) == len(value) and "None" not in named else None
    return value if isinstance(value, dict) else None


def _as_text(value: Any) -> str:
    return clipped(value if isinstance(value, str) else msgspec.json.encode(value).decode(), 4000)
