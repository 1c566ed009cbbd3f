"""Plain YAML scalars, typed as kubectl types them.

`yes` and `on` are booleans and `0644` is octal; dates, `=` and `1:30` stay strings.
"""

import re
from functools import lru_cache

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null")),
}
_NUMBER_START = frozenset("+-.0123456789")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 400


@lru_cache(maxsize=4096)
def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_START or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _OLD_OCTAL.fullmatch(digits):
        return int(digits, 8)
    # A number too large for a float, such as the commit id 12e4567, stays a string.
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # On its way through JSON, 2.0 becomes 2.
        return int(number) if number.is_integer() else number
    return text


@lru_cache(maxsize=4096)
def is_word(text: str) -> bool:
    """Whether it is text, with or without quotes."""
    return text.isalpha() and text not in _WORDS


def as_key(value: Scalar) -> str:
    """JSON has only string keys, so kubectl spells the others out."""
    if isinstance(value, str):
        return value
    return "null" if value is None else str(value).lower()
