"""Parsing objects of any size and depth, in bounded memory and without deep recursion.

The API server stores JSON that is nested 10,000 deep, has a million values, or is not even valid
for other parsers. Of such an object we parse the fields that fit, and name the others.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from operator import indexOf
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from webhook.core.kube.kinds import KINDS
from webhook.core.model.limits import MAX_DEPTH, MAX_VALUES, Excess
from webhook.core.model.objects import Json
from webhook.core.model.paths import Steps

T = TypeVar("T")

# In a review, an object starts two levels down.
_OBJECT_DEPTH = MAX_DEPTH - 2
# The mappings between an object's root and the fields of its Pod spec.
_HOLDERS = {"metadata", "spec", "status"}.union(*(kind.template for kind in KINDS.values()))
_LONGEST_PATH = 1 + max(len(kind.template) for kind in KINDS.values())
# The rules that refuse read these, so an update may not change one that we cannot parse.
_REFUSED_FOR = frozenset({"tolerations", "affinity", "nodeSelector", "volumes", "labels"})
# Kubernetes writes these, and their size is not the author's doing.
_GENERATED = frozenset({"managedFields", "status"})

_CHUNK_BYTES, _WINDOW_BYTES = 64 * 1024, 256
_NOT_OPENING = bytes(set(range(256)) - set(b"{["))
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'{[}],"'))
# Each byte as the change of depth that it makes, in two's complement.
_DEPTH_CHANGE = bytes(1 if each in b"{[" else 255 if each in b"}]" else 0 for each in range(256))
_BLANK_BRACKETS = bytes.maketrans(b"{[}]", b"    ")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE_PAIR = re.compile(rb"\\(u[dD][89abAB]..)\\(u[dD][c-fC-F]..)")

_decode_object = msgspec.json.Decoder(Json).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


class _Field(NamedTuple):
    holder: Json
    steps: Steps
    text: Raw
    values: int
    is_too_deep: bool


def is_small(text: bytes) -> bool:
    """A quick test: what passes it is within the limits, and what fails it may be too."""
    if len(text) > MAX_VALUES and _count_values(text) > MAX_VALUES:
        return False
    return not is_too_deep(text, _OBJECT_DEPTH)


def is_too_deep(text: bytes, limit: int = MAX_DEPTH) -> bool:
    opened = len(text.translate(None, _NOT_OPENING))
    if opened < limit or opened - text.count(b"{}") < limit:
        return False
    return _is_deeper(_punctuation(text), limit)


def decode_object(text: bytes) -> tuple[Json, tuple[Excess, ...]]:
    """The object, and the fields that it lacks. Raises MsgspecError for what is no object."""
    if is_small(text):
        with suppress(msgspec.MsgspecError, UnicodeError):
            return _decode_object(text), ()
    kept: Json = {}
    fields = list(_fields(decode_envelope(text, dict[str, Raw]), kept, ()))
    if sum(each.values for each in fields) > MAX_VALUES:
        # Nothing reads it, and it can double an object.
        fields = [e for e in fields if e.steps[-1] != "managedFields" or e.is_too_deep]
    excesses, total = [], 0
    for field in sorted(fields, key=lambda each: each.values):
        if problem := _keep(field, MAX_VALUES - total):
            excesses.append(_excess(field, problem))
        else:
            total += field.values
    return kept, tuple(excesses)


def decode_envelope(text: bytes, record: type[T]) -> T:
    """For a record that holds its objects as `Raw`. Even skipping one recurses, and checks it."""
    try:
        return msgspec.json.decode(text, type=record)
    except msgspec.ValidationError:
        raise
    except (RecursionError, msgspec.DecodeError):
        text = _without_lone_surrogates(text)
    # What is left is still past the limit, so `decode_object` names it.
    return msgspec.json.decode(_without_deep_values(text, 2 * MAX_DEPTH), type=record)


def _fields(texts: dict[str, Raw], holder: Json, steps: Steps) -> Iterator[_Field]:
    for key, text in texts.items():
        if key in _HOLDERS and len(steps) < _LONGEST_PATH and memoryview(text)[0] == ord("{"):
            holder[key] = {}
            yield from _fields(_decode_fields(text), holder[key], (*steps, key))
        else:
            marks = _punctuation(bytes(text))
            is_deep = _is_deeper(marks, _OBJECT_DEPTH - len(steps) - 1)
            yield _Field(holder, (*steps, key), text, _count_values(marks), is_deep)


def _keep(field: _Field, room: int) -> str | None:
    """Parses the field into its holder, or says why not."""
    if field.is_too_deep:
        return f"is nested deeper than the limit of {MAX_DEPTH} levels"
    if field.values > room:
        return f"has {field.values:,} values, and the limit for a whole object is {MAX_VALUES:,}"
    try:
        value: Any = msgspec.json.decode(field.text)
    except (msgspec.MsgspecError, UnicodeError):
        return "holds a number that is out of range, or text that is not UTF-8"
    field.holder[str(field.steps[-1])] = value
    return None


def _excess(field: _Field, problem: str) -> Excess:
    digest = hashlib.sha256(field.text).digest()
    size = field.values if _GENERATED.isdisjoint(field.steps) else 0
    entries = frozenset([digest] if field.steps[-1] in _REFUSED_FOR else [])
    return Excess(field.steps, problem, size, entries, digest)


def _count_values(text: bytes) -> int:
    """Each value follows a comma or an opening bracket, so an empty list or map counts twice."""
    return text.count(b",") + text.count(b"{") + text.count(b"[")


def _punctuation(text: bytes) -> bytes:
    """The brackets and commas that stand outside strings."""
    marks = _without_escaped_quotes(text).translate(None, _NOT_PUNCTUATION).replace(b'""', b"")
    return b"".join(b"".join(pieces[1 - first :: 2]) for pieces, first in _split_at_quotes(marks))


def _is_deeper(marks: bytes, limit: int) -> bool:
    return _end_of_reach(marks.translate(_DEPTH_CHANGE, b","), 0, 0, limit + 1) is not None


def _end_of_reach(changes: bytes, start: int, depth: int, wanted: int) -> int | None:
    """The position just past the bracket with which the depth is first `wanted`."""
    for at in range(start, len(changes), _WINDOW_BYTES):
        window = changes[at : at + _WINDOW_BYTES]
        opened, closed = window.count(1), window.count(255)
        # Counting is 30 times as fast as adding up, and rules out most windows.
        if depth - closed <= wanted <= depth + opened:
            with suppress(ValueError):
                return at + indexOf(accumulate(memoryview(window).cast("b"), initial=depth), wanted)
        depth += opened - closed
    return None


def _without_escaped_quotes(text: bytes) -> bytes:
    """Of the same length."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _with_blank_strings(text: bytes) -> bytes:
    """Of the same length, with no bracket in any string."""
    chunks = []
    for pieces, first in _split_at_quotes(text):
        if strings := pieces[first::2]:
            pieces[first::2] = b'"'.join(strings).translate(_BLANK_BRACKETS).split(b'"')
        chunks.append(b'"'.join(pieces))
    return b"".join(chunks)


def _split_at_quotes(text: bytes) -> Iterator[tuple[list[bytes], int]]:
    """Pieces that are in a string and outside one by turns, with the index of the first that is in.

    In chunks, since a million pieces at once would take 100 MB.
    """
    first = 1
    for start in range(0, len(text), _CHUNK_BYTES):
        pieces = text[start : start + _CHUNK_BYTES].split(b'"')
        yield pieces, first
        first = (first + len(pieces) - 1) % 2


def _without_deep_values(text: bytes, limit: int) -> bytes:
    """With null for each value that is 100 levels above a place deeper than `limit`."""
    changes = _with_blank_strings(_without_escaped_quotes(text)).translate(_DEPTH_CHANGE)
    start, depth = 0, 0
    kept: list[bytes] = []
    while deep := _end_of_reach(changes, start, depth, limit + 1):
        backwards = accumulate(memoryview(changes).cast("b")[deep - 1 :: -1])
        kept += text[start : deep - 1 - indexOf(backwards, 100)], b"null"
        depth = limit + 1 - 100
        if (end := _end_of_reach(changes, deep, limit + 1, depth)) is None:
            raise msgspec.DecodeError("Input data was truncated")
        start = end
    return b"".join((*kept, text[start:]))


def _without_lone_surrogates(text: bytes) -> bytes:
    """Go passes them through in a raw field. Each becomes another character of the same length."""
    if not _SURROGATE_ESCAPE.search(text):
        return text
    # A control character cannot stand in JSON, so it can hide the backslashes that are to stay.
    hidden = _SURROGATE_PAIR.sub(b"\x01\\1\x01\\2", text.replace(b"\\\\", b"\x01\x01"))
    return _SURROGATE_ESCAPE.sub(rb"\\uff", hidden).replace(b"\x01", b"\\")
