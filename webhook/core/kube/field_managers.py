"""Who wrote an object's spec, by its `managedFields`."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import clipped

_MOST_MANAGERS = 16
# The API server's own limit.
_LONGEST_NAME = 128


def managers_of_spec(raw: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for name, _ in _spec_entries(raw)))


def manager_of(raw: Any, field: str) -> str | None:
    """Who wrote this field of the spec. A Binding leaves no entry, so the scheduler is no one."""
    return next((name for name, fields in _spec_entries(raw) if f"f:{field}" in fields), None)


def last_write(raw: Any, *field: str) -> tuple[datetime, str] | None:
    """When, and by which manager, something under the field was last changed."""
    writes = []
    entries = value_at(raw, ("metadata", "managedFields"))
    for entry in entries if isinstance(entries, list) else ():
        if value_at(entry, ("fieldsV1", *(f"f:{each}" for each in field))) is not None:
            with suppress(TypeError, ValueError):
                moment = datetime.fromisoformat(entry.get("time"))
                writes.append((moment, clipped(str(entry.get("manager")), _LONGEST_NAME)))
    return max(writes, default=None)


def _spec_entries(raw: Any) -> Iterator[tuple[str, Json]]:
    entries = value_at(raw, ("metadata", "managedFields"))
    for entry in islice(entries, _MOST_MANAGERS) if isinstance(entries, list) else ():
        name, fields = value_at(entry, ("manager",)), value_at(entry, ("fieldsV1", "f:spec"))
        if isinstance(name, str) and isinstance(fields, dict):
            yield clipped(name, _LONGEST_NAME), fields
