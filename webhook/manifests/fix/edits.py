"""Changing one field of a YAML or JSON document, and no other byte of it.

Every edit is read back. If the text then means anything but what was intended, as it can with
anchors, the edit is refused.
"""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from webhook.core.model.errors import InputError
from webhook.core.model.paths import Steps, value_at
from webhook.manifests.documents import parse_documents
from webhook.manifests.writing import dump

# The line breaks that the parser counts.
_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_SHARED = "the field is shared through a YAML anchor, or is laid out in an unusual way"


class UnsafeEditError(Exception):
    pass


def line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in _BREAK.finditer(text))]


class Editor:
    """`text` is one document."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._load(text)

    def _load(self, text: str) -> None:
        try:
            [document] = parse_documents(text, "")
            self._root = next(iter(yaml.compose_all(text, yaml.CSafeLoader)))
        except (InputError, ValueError, yaml.YAMLError):
            raise UnsafeEditError(_SHARED) from None
        self.text, self.value, self._starts = text, document.value, line_starts(text)

    def add(self, steps: Steps, value: Any) -> None:
        """Set an absent key, with any parents that it lacks. A last step of -1 appends."""
        while not value_at(self.value, steps[:-1]):
            *parents, last = steps
            steps, value = tuple(parents), [value] if last == -1 else {last: value}
        parent = value_at(self.value, steps[:-1])
        if isinstance(parent, dict) and steps[-1] in parent:
            if len(parent) == 1:
                raise UnsafeEditError(_SHARED)
            self._remove_entry(steps)
        expected = copy.deepcopy(self.value)
        target = value_at(expected, steps[:-1])
        entry = [value] if steps[-1] == -1 else {steps[-1]: value}
        (target.extend if isinstance(target, list) else target.update)(entry)
        self._replace(*self._insertion(self._node(steps[:-1]), entry), expected)

    def remove(self, steps: Steps, within: Steps) -> None:
        """Also the parents below `within` that it would leave empty."""
        while len(steps) > len(within) + 1 and len(value_at(self.value, steps[:-1])) == 1:
            steps = steps[:-1]
        self._remove_entry(steps)

    def _remove_entry(self, steps: Steps) -> None:
        expected = copy.deepcopy(self.value)
        del value_at(expected, steps[:-1])[steps[-1]]
        parent = self._node(steps[:-1])
        entries, index = _entries(parent), _index_of(parent, steps[-1])
        first, last = entries[index]
        start, end = self._at(first.start_mark), self._end_of(last)
        if parent.flow_style and index + 1 < len(entries):
            end = self._at(entries[index + 1][0].start_mark)
            comments = self._comments(start, end, [first, last])
            kept = "".join(
                f"{each}{self._newline}{' ' * first.start_mark.column}" for each in comments
            )
            return self._replace(start, end, kept, expected)
        if parent.flow_style:
            start = self._end_of(entries[index - 1][1]) if index else start
            return self._replace(start, end, "", expected)
        start, end = self._starts[first.start_mark.line], self._end_of_line(end)
        indent = " " * (len(self.text[start:end]) - len(self.text[start:end].lstrip(" ")))
        comments = self._comments(start, end, [first, last])
        kept = "".join(f"{indent}{each}{self._newline}" for each in comments)
        return self._replace(start, end, kept, expected)

    def _insertion(self, parent: yaml.Node, entry: Any) -> tuple[int, int, str]:
        first, last = _entries(parent)[-1]
        end = self._end_of(last)
        if getattr(parent, "flow_style", False):
            is_tall = first.start_mark.line != parent.start_mark.line
            gap = self._newline + " " * first.start_mark.column if is_tall else " "
            return end, end, f",{gap}{json.dumps(entry, ensure_ascii=False)[1:-1]}"
        line = self.text[self._starts[first.start_mark.line] : self._at(first.start_mark)]
        column = line.rfind("-") if isinstance(parent, yaml.SequenceNode) else len(line)
        end = self._end_of_line(end)
        lines = [" " * column + each for each in self.dumped(entry).splitlines()]
        lead = "" if self.text[:end].endswith("\n") else self._newline
        return end, end, lead + "".join(each + self._newline for each in lines)

    def dumped(self, value: Any) -> str:
        """As block YAML, with the document's own step of indentation."""
        steps = [len(each) for each in re.findall(r"^( +)[\w\"']", self.text, re.MULTILINE)]
        return dump(value, min(steps, default=2))

    def _comments(self, start: int, end: int, nodes: list[yaml.Node]) -> list[str]:
        """Those in a stretch that is to go. A `#` inside a value is none."""
        bare = list(self.text[start:end])
        for scalar in (each for node in nodes for each in _scalars(node)):
            left, right = (self._at(mark) - start for mark in (scalar.start_mark, scalar.end_mark))
            if 0 <= left <= right <= len(bare):
                bare[left:right] = " " * (right - left)
        return [each.rstrip() for each in _COMMENT.findall("".join(bare))]

    def _replace(self, start: int, end: int, new: str, expected: Any) -> None:
        self._load(self.text[:start] + new + self.text[end:])
        if self.value != expected:
            raise UnsafeEditError(_SHARED)

    def _node(self, steps: Steps) -> Any:
        node = self._root
        for step in steps:
            node = _entries(node)[_index_of(node, step)][1]
        return node

    def _at(self, mark: Any) -> int:
        return (
            self._starts[mark.line] + int(mark.column)
            if mark.line < len(self._starts)
            else len(self.text)
        )

    def _end_of(self, node: Any) -> int:
        """A block collection's own end mark lies past the comments that follow it."""
        while isinstance(node, yaml.CollectionNode) and not node.flow_style:
            node = _entries(node)[-1][1]
        return self._at(node.end_mark)

    def _end_of_line(self, position: int) -> int:
        if self.text[position - 1] == "\n":
            return position
        return self.text.find("\n", position) + 1 or len(self.text)


def _entries(node: yaml.Node) -> list[tuple[Any, Any]]:
    """Each entry's first node and its last."""
    if isinstance(node, yaml.MappingNode):
        return list(node.value)
    return [(item, item) for item in node.value]


def _index_of(parent: yaml.Node, step: str | int) -> int:
    if isinstance(step, int):
        return step
    found = [index for index, (key, _) in enumerate(parent.value) if key.value == step]
    if len(found) != 1:
        raise UnsafeEditError(_SHARED)
    return found[0]


def _scalars(node: yaml.Node) -> Iterator[yaml.ScalarNode]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    else:
        for entry in _entries(node):
            for child in dict.fromkeys(entry):
                yield from _scalars(child)
