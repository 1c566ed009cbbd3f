"""Finding things by label without looking at all of them. Results are candidates to be tested."""

import math
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from webhook.model.objects import Labels, LabelSelector, Requirement

T = TypeVar("T")
_Label = tuple[str, str]


class Buckets(Generic[T]):
    """Items by group and then by key. An empty group takes no room."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, dict[Hashable, T]] = {}

    def add(self, group: Hashable, key: Hashable, item: T) -> None:
        self._groups.setdefault(group, {})[key] = item

    def discard(self, group: Hashable, key: Hashable) -> None:
        items = self._groups.get(group)
        if items is not None:
            items.pop(key, None)
            if not items:
                del self._groups[group]

    def __bool__(self) -> bool:
        return bool(self._groups)

    def size(self, group: Hashable) -> int:
        return len(self._groups.get(group, ()))

    def of_labels(self, namespace: str, labels: Iterable[_Label | None]) -> list[T]:
        found: list[T] = []
        for label in labels:
            if items := self._groups.get((namespace, label)):
                found += items.values()
        return found

    def __getitem__(self, group: Hashable) -> Iterable[T]:
        items = self._groups.get(group)
        return items.values() if items else ()


class LabelIndex(Generic[T]):
    """Things that have labels, to be found by a selector."""

    def __init__(self) -> None:
        self._buckets: Buckets[T] = Buckets()

    def add(self, namespace: str, key: Hashable, labels: Labels, item: T) -> None:
        for label in (None, *labels.items()):
            self._buckets.add((namespace, label), key, item)

    def discard(self, namespace: str, key: Hashable, labels: Labels) -> None:
        for label in (None, *labels.items()):
            self._buckets.discard((namespace, label), key)

    def candidates(self, namespace: str, selector: LabelSelector) -> list[T]:
        labels = _rarest_demand(self._buckets, namespace, selector)
        return self._buckets.of_labels(namespace, labels)


class SelectorIndex(Generic[T]):
    """Things that have a selector, to be found by labels."""

    def __init__(self) -> None:
        self._buckets: Buckets[T] = Buckets()

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, namespace: str, key: Hashable, selector: LabelSelector, item: T) -> None:
        # Filed under its rarest demand, so that a label that all share makes no long list.
        for label in _rarest_demand(self._buckets, namespace, selector):
            self._buckets.add((namespace, label), key, item)

    def discard(self, namespace: str, key: Hashable, selector: LabelSelector) -> None:
        chosen = (label for each in selector.match_expressions for label in _choices(each))
        for label in (None, *selector.match_labels.items(), *chosen):
            self._buckets.discard((namespace, label), key)

    def candidates(self, namespace: str, labels: Labels) -> list[T]:
        return self._buckets.of_labels(namespace, (None, *labels.items()))


def _rarest_demand(
    buckets: Buckets[T], namespace: str, selector: LabelSelector
) -> Iterable[_Label | None]:
    """Whatever the selector matches has one of these labels."""
    rarest: Iterable[_Label | None] = (None,)
    fewest = math.inf
    for label in selector.match_labels.items():
        if (size := buckets.size((namespace, label))) < fewest:
            rarest, fewest = (label,), size
    for requirement in selector.match_expressions:
        labels = _choices(requirement)
        if (
            requirement.operator == "In"
            and (size := sum(buckets.size((namespace, label)) for label in labels)) < fewest
        ):
            rarest, fewest = labels, size
    return rarest


def _choices(requirement: Requirement) -> list[_Label]:
    return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
