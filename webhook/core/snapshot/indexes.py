"""Finding things by label without looking at all of them. Results are candidates to be tested."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from webhook.core.model.objects import Labels, LabelSelector, Requirement

T = TypeVar("T")
# A key with a value, a key with any value, or None for everything.
_Label = tuple[str, str] | str | None
# A selector with more choices is filed under their key, so that it takes bounded room.
_MOST_CHOICES = 16


class Buckets(Generic[T]):
    """Items by group and then by key. An empty group takes no room."""

    def __init__(self) -> None:
        # Many groups have one item, for which a pair takes a quarter of the room of a dict.
        self._groups: dict[Hashable, dict[Hashable, T] | tuple[Hashable, T]] = {}

    def add(self, group: Hashable, key: Hashable, item: T) -> None:
        items = self._groups.get(group)
        if isinstance(items, dict):
            items[key] = item
        elif items is None or items[0] == key:
            self._groups[group] = key, item
        else:
            self._groups[group] = {items[0]: items[1], key: item}

    def discard(self, group: Hashable, key: Hashable) -> None:
        items = self._groups.get(group)
        if isinstance(items, dict):
            items.pop(key, None)
        if items is not None and (not items or (isinstance(items, tuple) and items[0] == key)):
            del self._groups[group]

    def __bool__(self) -> bool:
        return bool(self._groups)

    def __iter__(self) -> Iterator[T]:
        return (item for group in self._groups for item in self[group])

    def size(self, group: Hashable) -> int:
        items = self._groups.get(group, {})
        return len(items) if isinstance(items, dict) else 1

    def with_labels(self, namespace: str, labels: Iterable[_Label]) -> list[T]:
        found: list[T] = []
        for label in labels:
            if (namespace, label) in self._groups:
                found += self[namespace, label]
        return found

    def __getitem__(self, group: Hashable) -> Iterable[T]:
        items = self._groups.get(group, {})
        return items.values() if isinstance(items, dict) else items[1:]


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
        choices = (_choices(each) for each in selector.match_expressions if each.operator == "In")
        labels = _rarest_demand(self._buckets, namespace, selector, choices)
        return self._buckets.with_labels(namespace, labels)


class SelectorIndex(Generic[T]):
    """Things that have a selector, to be found by labels."""

    def __init__(self) -> None:
        self._buckets: Buckets[T] = Buckets()

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, namespace: str, key: Hashable, selector: LabelSelector, item: T) -> None:
        # Filed under its rarest demand, so that a label that all share makes no long list.
        for label in _rarest_demand(self._buckets, namespace, selector, _few_choices(selector)):
            self._buckets.add((namespace, label), key, item)

    def discard(self, namespace: str, key: Hashable, selector: LabelSelector) -> None:
        chosen = (label for choices in _few_choices(selector) for label in choices)
        for label in (None, *selector.match_labels.items(), *chosen):
            self._buckets.discard((namespace, label), key)

    def candidates(self, namespace: str, labels: Labels) -> list[T]:
        return self._buckets.with_labels(namespace, (None, *labels.items(), *labels))


def _rarest_demand(
    buckets: Buckets[T], namespace: str, selector: LabelSelector, choices: Iterable[list[_Label]]
) -> Iterable[_Label]:
    """Whatever the selector matches has one of these labels."""
    rarest: Iterable[_Label] = (None,)
    fewest = math.inf
    for pair in selector.match_labels.items():
        if (size := buckets.size((namespace, pair))) < fewest:
            rarest, fewest = (pair,), size
    for labels in choices:
        if (size := sum(buckets.size((namespace, label)) for label in labels)) < fewest:
            rarest, fewest = labels, size
    return rarest


def _few_choices(selector: LabelSelector) -> Iterable[list[_Label]]:
    for each in selector.match_expressions:
        if each.operator == "In" and len(each.values) <= _MOST_CHOICES:
            yield _choices(each)
        elif each.operator in ("In", "Exists"):
            yield [each.key]


def _choices(requirement: Requirement) -> list[_Label]:
    return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
