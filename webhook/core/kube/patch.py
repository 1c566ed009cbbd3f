"""JSON Patch operations that touch one key and nothing beside it."""

from collections.abc import Iterable
from typing import Any

from webhook.core.model.objects import Json
from webhook.core.model.paths import Steps, value_at


def pointer(steps: Steps) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def set_key(root: Json, steps: Steps, value: str | None) -> list[Json]:
    """Operations that make the key at `steps` equal `value`, or remove it for None."""
    if value_at(root, steps) == value:
        return []
    if value is None:
        return [{"op": "remove", "path": pointer(steps)}]
    # `add` needs an existing parent, so missing parents travel inside the value.
    nested: Any = value
    while len(steps) > 1 and value_at(root, steps[:-1]) is None:
        steps, nested = steps[:-1], {steps[-1]: nested}
    return [{"op": "add", "path": pointer(steps), "value": nested}]


def patched(root: Json, operations: Iterable[Json]) -> Json:
    """After operations from `set_key`. Only the mappings on their paths are copied."""
    result = dict(root)
    for operation in operations:
        parts = operation["path"].split("/")[1:]
        *parents, key = (each.replace("~1", "/").replace("~0", "~") for each in parts)
        holder = result
        for step in parents:
            holder[step] = dict(holder[step])
            holder = holder[step]
        if operation["op"] == "remove":
            del holder[key]
        else:
            holder[key] = operation["value"]
    return result


def without(root: Json, paths: Iterable[Steps]) -> Json:
    return patched(root, ({"op": "remove", "path": pointer(steps)} for steps in paths))
