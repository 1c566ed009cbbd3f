"""A file as a list of documents that can be edited one by one."""

from bisect import bisect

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
