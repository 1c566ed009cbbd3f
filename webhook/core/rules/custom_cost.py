"""An upper bound on what a CEL expression costs, since the library only counts iterations.

A loop that looks at nothing but its own item takes time in proportion to the object. One that reads
something from outside, as `list.all(x, x in list)` does, reads that again for each item.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from webhook.core.model.objects import Json

MOST_ITERATIONS = 10_000
# Iterations times the bytes that each one reads again. One takes up to about 3 ns.
MOST_COST = 30_000_000

# All the variables, and one item of a field.
_WHOLE, _ITEM = "", "[]"
_LOOP = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter)\s*\(")
_TOKEN = re.compile(
    r"""(?P<text>[rRbB]*(?:\"\"\".*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|//[^\n]*)
    |\.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(?P<item>\w+)
    |(?P<open>\()|(?P<close>\))
    |(?<![\w.?])(?P<root>[A-Za-z_]\w*)(?P<fields>(?:\.\??\w+\b(?!\s*\()|\[\d+\])*)""",
    re.VERBOSE | re.DOTALL,
)


def is_too_costly(expression: str, words: set[str], variables: Json) -> bool:
    fields = _read_again(expression, tuple(variables))
    if not fields:
        return False
    entries: Counter[str] = Counter()
    sizes = Counter({_WHOLE: len(msgspec.json.encode(variables))})
    for key, value in _named_values(variables, words):
        sizes[key] = max(sizes[key], len(msgspec.json.encode(value)))
        if key not in variables and isinstance(value, dict | list):
            entries[key] += len(value)
        if isinstance(value, dict | list):
            items = (len(msgspec.json.encode(each)) for each in value)
            sizes[key + _ITEM] = max(sizes[key + _ITEM], max(items, default=0))
    # Nested loops multiply, and a string can be split into items.
    loops = len(_LOOP.findall(expression))
    iterations = MOST_ITERATIONS if "split" in words else max(1, entries.total()) ** loops
    return min(iterations, MOST_ITERATIONS) * sum(sizes[each] for each in fields) > MOST_COST


@lru_cache(maxsize=256)
def _read_again(expression: str, variables: tuple[str, ...]) -> list[str]:
    """The last field of each value that a loop reads from outside itself."""
    found = []
    # For each open parenthesis, the item of the loop that it starts, if it does.
    items: list[str | None] = []
    # For each name, the field that it stands for.
    fields = {name: name for name in variables}
    looped_over = _WHOLE
    for token in _TOKEN.finditer(expression):
        if token["item"]:
            fields[token["item"]] = looped_over
        looped_over = _WHOLE
        if token["item"] or token["open"]:
            items.append(token["item"])
        elif token["close"]:
            del items[-1:]
        elif token["root"] in fields:
            named = re.findall(r"[A-Za-z_]\w*", token["fields"])
            loops = list(filter(None, items))
            if _LOOP.match(expression, token.end()):
                # The library's own limit covers the iterations of an inner loop.
                looped_over = named[-1] + _ITEM if named else _WHOLE
            elif loops and token["root"] != loops[-1]:
                found.append(named[-1] if named else fields[token["root"]])
    return found


def _named_values(value: Any, words: set[str]) -> Iterator[tuple[str, Any]]:
    pending = [value]
    while pending:
        current = pending.pop()
        if isinstance(current, dict):
            yield from ((key, item) for key, item in current.items() if key in words)
            pending += current.values()
        elif isinstance(current, list):
            pending += current
