"""`nodeName` rules out every other Node."""

from collections.abc import Iterator

from webhook.core.model.text import quoted
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    if name := pod.spec.node_name:
        yield Exclusion(
            view.table.all & ~view.table.bit(name),
            "node(s) didn't match the requested node name",
            lambda _: f"is not the nodeName {quoted(name)}",
        )
