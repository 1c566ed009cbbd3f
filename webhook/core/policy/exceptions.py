"""Finding the exception for a request, without trying each of a thousand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import UNSET, UnsetType

from webhook.core.model.request import Request
from webhook.core.policy.document import ExceptionSpec
from webhook.core.policy.matching import Matcher, is_glob

_ANY = "*"
_Entry = tuple[int, ExceptionSpec, Matcher]


class ExceptionIndex:
    """By rule, then by namespace, then by the part of the name ahead of any wildcard."""

    def __init__(self, exceptions: Iterable[ExceptionSpec]) -> None:
        self._entries: dict[tuple[str, str], dict[int, dict[str, list[_Entry]]]] = {}
        # The one that lasts longest comes first, so a renewal ends the expiry warning.
        ordered = sorted(exceptions, key=lambda each: each.expires, reverse=True)
        for rank, exception in enumerate(ordered):
            entry, match = (rank, exception, Matcher(exception.match)), exception.match
            namespaces = {_ANY if is_glob(each) else each for each in _or_any(match.namespaces)}
            starts = {each.replace("?", "*").partition("*")[0] for each in _or_any(match.names)}
            for key in ((rule, namespace) for rule in exception.rules for namespace in namespaces):
                by_length = self._entries.setdefault(key, {})
                for start in starts:
                    by_length.setdefault(len(start), defaultdict(list))[start].append(entry)

    def candidates(
        self, rule_id: str, subjects: tuple[Request, ...]
    ) -> Iterator[tuple[ExceptionSpec, Matcher]]:
        found: dict[int, _Entry] = {}
        for namespace in (subjects[0].namespace, _ANY):
            if by_length := self._entries.get((rule_id, namespace)):
                for name in {
                    n for each in subjects for n in (each.object_name, each.generate_name)
                }:
                    for length, by_start in by_length.items():
                        for entry in by_start.get(name[:length], ()):
                            found[entry[0]] = entry
        return (found[rank][1:] for rank in sorted(found))


def _or_any(patterns: tuple[str, ...] | UnsetType) -> tuple[str, ...]:
    return (_ANY,) if patterns is UNSET else patterns
