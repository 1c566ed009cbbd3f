"""Helpers that keep other people's text harmless and short inside our messages."""

import re
from bisect import bisect
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from difflib import SequenceMatcher, get_close_matches

# The longest Kubernetes name is 253 characters, so real names are never cut.
MAX_SHOWN = 253
_NEIGHBOURS = 10


def printable(text: str) -> str:
    """Escape line breaks, terminal escapes and anything else that is not visible."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shown(text: str) -> str:
    return printable(clipped(text, MAX_SHOWN))


def quoted(text: str) -> str:
    return '"' + shown(text[: MAX_SHOWN + 1].replace("\\", "\\\\").replace('"', '\\"')) + '"'


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *rest, last = items
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def some_of(items: list[str], most: int = 20) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def named(names: Sequence[str], most: int = 20) -> str:
    """Quoted, in a sentence."""
    more = [f"{len(names) - most} more"] if len(names) > most else []
    return listed([*map(quoted, names[:most]), *more])


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "..."


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` was most likely meant to be, whatever its case."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    wanted = name[:MAX_SHOWN].lower()
    matches = get_close_matches(wanted, _neighbours(wanted, by_lower_case), n=1, cutoff=0.5)
    return by_lower_case[matches[0]] if matches else None


def is_a_typo(given: str, meant: str) -> bool:
    """They differ in one character, or in two if the name is long."""
    blocks = SequenceMatcher(None, given[:MAX_SHOWN].lower(), meant.lower()).get_matching_blocks()
    differing = max(len(given), len(meant)) - sum(each.size for each in blocks)
    return differing <= (1 if len(meant.rpartition("/")[2]) < 8 else 2)


def _neighbours(name: str, names: Collection[str]) -> Collection[str]:
    """Comparing thousands is slow, and one typo leaves a name's start or its end intact."""
    if len(names) <= 4 * _NEIGHBOURS:
        return names
    found: set[str] = set()
    for step in (1, -1):
        ordered = sorted([each[::step] for each in names])
        middle = bisect(ordered, name[::step])
        near = ordered[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS]
        found.update(each[::step] for each in near)
    return found


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    match = nearest(name, valid)
    return f" Did you mean {quoted(match)}?" if match else ""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    names = list(valid)
    # Between two, a guess saves no reading and can only be wrong.
    guess = did_you_mean(name, names).lstrip() if len(names) > 2 else ""
    return guess or f"Use {listed(names, 'or')}."


def type_name(value: object) -> str:
    """What a YAML author calls the type of `value`."""
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case int() | float():
            return "a number"
        case str():
            return "a string"
        case list():
            return "a list"
    return "a mapping"


UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parse_duration(text: str | timedelta) -> timedelta:
    if isinstance(text, timedelta):
        return text
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)([smhd]?)", text)
    if found is None:
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m, 12h or 365d.")
    return timedelta(**{UNITS[found[2] or "s"]: float(found[1])})
