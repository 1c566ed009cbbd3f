"""A unified diff of a file that was edited document by document.

difflib takes time that grows with the square of a text whose lines repeat, as manifests' do.
"""

from bisect import bisect
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from webhook.core.model.objects import Json
from webhook.manifests.fix.edits import UnsafeEditError, line_starts
from webhook.manifests.writing import dump


class Documents:
    """A file, cut ahead of each `---`. YAML allows that at the start of no other line."""

    def __init__(self, text: str) -> None:
        starts = line_starts(text)
        self._first_lines = [1] + [
            number
            for number, start in enumerate(starts[1:], 2)
            if text.startswith("---", start) and not text[start + 3 : start + 4].strip()
        ]
        cuts = [starts[number - 1] for number in self._first_lines]
        self.texts = [text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def index_of(self, line: int) -> int:
        return bisect(self._first_lines, line) - 1

    def put_ahead(self, index: int, manifest: Json) -> None:
        """Ahead, because kubectl applies in order and the workload should find its PDB."""
        text = self.texts[index]
        if self.texts[0].lstrip().startswith("{"):
            raise UnsafeEditError("a JSON file has no room for a second object")
        added = f"---\n{dump(manifest)}" if text.startswith("---") else f"{dump(manifest)}---\n"
        self.texts[index] = added.replace("\n", self._newline) + text


_CONTEXT = 3


class _Edit(NamedTuple):
    """The old lines from `start` up to `end` give way to `new`."""

    start: int
    end: int
    new: list[str]


def unified_diff(name: str, before: list[str], after: list[str]) -> str:
    """Both lists have one text for each document."""
    old = _lines("".join(before))
    lines, shift = [], 0
    for hunk in _hunks(_edits(before, after)):
        start, end = max(0, hunk[0].start - _CONTEXT), min(len(old), hunk[-1].end + _CONTEXT)
        growth = sum(len(each.new) - (each.end - each.start) for each in hunk)
        size = end - start
        lines.append(f"@@ -{start + 1},{size} +{start + shift + 1},{size + growth} @@\n")
        for edit in hunk:
            lines += (f" {line}" for line in old[start : edit.start])
            lines += (f"-{line}" for line in old[edit.start : edit.end])
            lines += (f"+{line}" for line in edit.new)
            start = edit.end
        lines += (f" {line}" for line in old[start:end])
        shift += growth
    ended = (e if e.endswith("\n") else f"{e}\n\\ No newline at end of file\n" for e in lines)
    return f"--- {name}\n+++ {name}\n{''.join(ended)}" if lines else ""


def _edits(before: list[str], after: list[str]) -> Iterator[_Edit]:
    offset = 0
    for old, new in zip(map(_lines, before), map(_lines, after), strict=True):
        opcodes = SequenceMatcher(None, old, new).get_opcodes() if old != new else ()
        for tag, start, end, new_start, new_end in opcodes:
            if tag != "equal":
                yield _Edit(offset + start, offset + end, new[new_start:new_end])
        offset += len(old)


def _hunks(edits: Iterator[_Edit]) -> list[list[_Edit]]:
    hunks: list[list[_Edit]] = []
    for edit in edits:
        if hunks and edit.start - hunks[-1][-1].end <= 2 * _CONTEXT:
            hunks[-1].append(edit)
        else:
            hunks.append([edit])
    return hunks


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    lines = [f"{line}\n" for line in whole]
    return [*lines, rest] if rest else lines
