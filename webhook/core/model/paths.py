"""Field paths as people read them: `spec.tolerations[1]`, `labels["example.com/key"]`."""

import json
import re
from collections.abc import Iterable
from typing import Any

Steps = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_STEP = re.compile(r'\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]|([\w-]+)', re.ASCII)


def format_path(steps: Iterable[str | int]) -> str:
    parts = (
        f".{step}"
        if isinstance(step, str) and _PLAIN_KEY.fullmatch(step)
        else f"[{json.dumps(step)}]"
        for step in steps
    )
    return "".join(parts).removeprefix(".")


def parse_path(path: str) -> Steps:
    return tuple(
        int(index) if index else json.loads(quoted_key) if quoted_key else key
        for index, quoted_key, key in _STEP.findall(path)
    )


def value_at(root: Any, steps: Steps) -> Any:
    """The value at `steps`, or None where the way is absent or has another shape."""
    for step in steps:
        try:
            root = root[step]
        except (KeyError, IndexError, TypeError):
            return None
    return root
