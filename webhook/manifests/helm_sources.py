"""Which template each document of `helm template` came from, by its `# Source:` line."""

import re
from typing import NamedTuple

_MARK = "# Source: "


class HelmSource(NamedTuple):
    file: str
    # Of the comment, in the rendered text.
    line: int


class HelmSources:
    def __init__(self, text: str) -> None:
        self._lines = re.split("\r\n|\r|\n", text) if _MARK in text else []

    def above(self, line: int) -> HelmSource | None:
        """For a document whose content starts on this line. Helm puts it right under the `---`."""
        found = None
        for number in range(min(line - 1, len(self._lines)), 0, -1):
            text = self._lines[number - 1]
            if text.startswith("---"):
                break
            name = text.removeprefix(_MARK).strip()
            # People also note a URL in such a comment.
            if text.startswith(_MARK) and re.fullmatch(r"[^:]+/(templates|crds)/[^:]+", name):
                found = HelmSource(name, number)
        return found
