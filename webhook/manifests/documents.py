"""YAML or JSON text to plain data that remembers its lines.

libyaml parses. We assemble its events ourselves, because its loader keeps no lines, types
scalars unlike kubectl, and has no bound on depth or on alias expansion.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from webhook.core.model.errors import FileError, InputError
from webhook.core.model.limits import MAX_DEPTH
from webhook.core.model.paths import Steps, value_at
from webhook.core.model.text import printable, quoted
from webhook.manifests.scalars import as_key, is_word, resolve

MAX_ALIASED_VALUES = 200_000
_MERGE = object()
_SCALAR, _MAPPING_END = yaml.ScalarEvent, yaml.MappingEndEvent
_STRING_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:binary")


@dataclass(slots=True)
class Document:
    value: Any
    line: int
    # By the id of a mapping or list: the line of each key or item.
    lines: dict[int, dict[str | int, int]] = field(default_factory=dict)
    # Keys given twice, each with the line of the later one, which wins.
    duplicates: list[tuple[str, int]] = field(default_factory=list)

    def line_of(self, steps: Steps) -> int:
        """The line of the field at `steps`, or of its nearest ancestor that exists."""
        line, container = self.line, self.value
        for step in steps:
            line = self.lines.get(id(container), {}).get(step, line)
            container = value_at(container, (step,))
        return line


def parse_documents(text: str, name: str) -> list[Document]:
    """Every document that is not empty."""
    try:
        return list(_Builder(text, name).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, (error.problem, error.context)))
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        problem = error.reason
    if documents := _json_stream(text):
        return documents
    raise FileError(name, line, f"is not valid YAML: {printable(problem)}.{_hint(text, line)}")


def _hint(text: str, line: int) -> str:
    source = "".join(text.split("\n")[line - 1 : line])
    hints = {
        "{{": " It looks like a template; render it first.",
        "```": " Remove the Markdown fence.",
        "\t": " Indent with spaces, not tabs.",
    }
    for mark, hint in hints.items():
        if mark in source:
            return hint
    # The parser often stumbles a line after one of these.
    return " The file has non-breaking spaces; use plain ones." if "\u00a0" in text else ""


def _json_stream(text: str) -> list[Document]:
    """JSON that is not also YAML: objects one after another, or surrogate-pair escapes."""
    decoder = json.JSONDecoder()
    documents: list[Document] = []
    line, counted_to, position = 1, 0, 0
    while (start := text.find("{", position)) >= 0 and not text[position:start].strip():
        line += text.count("\n", counted_to, start)
        counted_to = start
        try:
            value, position = decoder.raw_decode(text, start)
            # Half of a surrogate pair is no text, and could never be written out again.
            json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return []
        documents.append(Document(value, line))
    return [] if text[position:].strip() else documents


class _Builder:
    def __init__(self, text: str, name: str) -> None:
        self._next: Any = yaml.CSafeLoader(text).get_event
        self._name = name
        self._anchors: dict[str, Any] = {}
        self._aliased = 0
        self._document = Document(None, 0)

    def documents(self) -> Iterator[Document]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                root = self._next()
                self._anchors = {}
                self._document = Document(None, root.start_mark.line + 1)
                self._document.value = self._value(root, 1)
                if self._document.value is not None:
                    yield self._document

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is yaml.ScalarEvent:
            is_text = event.style if event.tag is None else event.tag in _STRING_TAGS
            value = event.value if is_text else resolve(event.value)
        elif kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias {quoted(event.anchor)} has no anchor above it")
            return self._copy(self._anchors[event.anchor], event, depth)
        else:
            self._check_depth(event, depth)
            value = self._mapping(depth) if kind is yaml.MappingStartEvent else self._list(depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        lines = self._document.lines[id(items)] = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            lines[len(items)] = event.start_mark.line + 1
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines = self._document.lines[id(mapping)] = {}
        written: set[str] = set()
        next_event = self._next
        while type(event := next_event()) is not _MAPPING_END:
            line = event.start_mark.line + 1
            # Nearly every key, and most values, are plain words with no anchor or tag.
            if (
                type(event) is _SCALAR
                and event.tag is None
                and event.anchor is None
                and is_word(event.value)
            ):
                key = event.value
            else:
                key = self._key(event, depth)
            following = next_event()
            if type(following) is _SCALAR and following.tag is None and following.anchor is None:
                value = following.value if following.style else resolve(following.value)
            else:
                value = self._value(following, depth + 1)
            if key is _MERGE:
                # As in kubectl, a merge overwrites keys that stand above it.
                merged = self._merged(value, event)
                mapping.update(merged)
                lines.update(dict.fromkeys(merged, line))
                continue
            if key in written:
                self._document.duplicates.append((key, line))
            written.add(key)
            mapping[key], lines[key] = value, line
        return mapping

    def _key(self, event: Any, depth: int) -> Any:
        key = self._value(event, depth + 1)
        if isinstance(key, dict | list):
            problem = "a key must be text. If {{ ... }} is a template, render it first"
            raise self._error(event, problem)
        return _MERGE if key == "<<" and not getattr(event, "style", None) else as_key(key)

    def _merged(self, value: Any, event: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in reversed(value) if isinstance(value, list) else (value,):
            if not isinstance(source, dict):
                raise self._error(event, "<< takes a mapping, or a list of mappings")
            merged.update(source)
        return merged

    def _copy(self, value: Any, alias: Any, depth: int) -> Any:
        """A copy, so that patching `labels` cannot reach a selector that shares its anchor."""
        self._aliased += 1
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._error(alias, f"aliases expand to more than {MAX_ALIASED_VALUES} values")
        if not isinstance(value, dict | list):
            return value
        self._check_depth(alias, depth)
        copy: Any
        if isinstance(value, dict):
            copy = {key: self._copy(item, alias, depth + 1) for key, item in value.items()}
        else:
            copy = [self._copy(item, alias, depth + 1) for item in value]
        self._document.lines[id(copy)] = self._document.lines[id(value)]
        return copy

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(event, f"is nested deeper than {MAX_DEPTH} levels")

    def _error(self, event: Any, problem: str) -> InputError:
        return FileError(self._name, event.start_mark.line + 1, f"{problem}.")
