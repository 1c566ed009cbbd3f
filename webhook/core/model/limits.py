"""Bounds on input that the webhook, the cache and the file readers share."""

from collections.abc import Hashable

from msgspec import Struct

from webhook.core.model.paths import Steps, format_path

MAX_DEPTH = 200
# An update carries two objects of up to 3 MiB each, and an envelope.
MAX_REVIEW_BYTES = 8 * 1024 * 1024
# In one object. Parsed, each takes up to 250 bytes.
MAX_VALUES = 50_000

# For each rule in one decision. The rest are counted.
MAX_FINDINGS = 100
# A rule is stopped here. Within the limits on lists, no rule that refuses by default gets this far.
MAX_VIOLATIONS = 2500
MAX_MESSAGE_CHARACTERS = 2000


class Excess(Struct, frozen=True):
    """A field that is past a limit."""

    steps: Steps
    # The rest of a sentence that starts with the field's path.
    problem: str
    size: int = 0
    # What an update may not add to, while the field is past the limit.
    entries: frozenset[Hashable] = frozenset()
    # Of a field that was never parsed, and so is absent from its object.
    digest: bytes = b""

    def __str__(self) -> str:
        return f"{format_path(self.steps)} {self.problem}"

    def is_within(self, earlier: "Excess") -> bool:
        return (
            self.steps == earlier.steps
            and self.size <= earlier.size
            and self.entries <= earlier.entries
        )
