"""Globs, the `match` of an override or an exception, and finding the exception for a request."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from webhook.core.kube.selectors import keys_of, selects
from webhook.core.model.paths import value_at
from webhook.core.model.request import Request
from webhook.core.policy.document import ExceptionSpec, MatchSpec
from webhook.core.policy.workload_kinds import WorkloadKinds
from webhook.core.snapshot.state import NAMESPACE_NAME_LABEL, Snapshot

ACCOUNT_PREFIX = "system:serviceaccount:"
_OWNERS = ("metadata", "ownerReferences")


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


class Globs:
    """Whole-string patterns in which only `*` and `?` are special."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = frozenset(patterns)
        globs = [
            fnmatch.translate(each.replace("[", "[[]")) for each in self._exact if is_glob(each)
        ]
        self._pattern = re.compile("|".join(globs)) if globs else None

    def __contains__(self, text: str) -> bool:
        return text in self._exact or bool(self._pattern and self._pattern.match(text))


def _globs(patterns: tuple[str, ...] | UnsetType) -> Globs | None:
    return None if patterns is UNSET else Globs(patterns)


class Matcher:
    def __init__(self, spec: MatchSpec) -> None:
        self._namespaces = _globs(spec.namespaces)
        self._kinds = _globs(spec.kinds)
        self._names = _globs(spec.names)
        self._users = _globs(spec.users)
        self._groups = _globs(spec.groups)
        self._selector = None if spec.namespace_selector is UNSET else spec.namespace_selector

    def matches(self, subjects: tuple[Request, ...], snapshot: Snapshot) -> bool | None:
        """None when the answer depends on namespace labels that are not known."""
        request = subjects[0]
        if (
            (self._namespaces and request.namespace not in self._namespaces)
            or (self._users and request.user.username not in self._users)
            or (self._groups and not any(group in self._groups for group in request.user.groups))
            or not any(map(self._is_about, subjects))
        ):
            return False
        if self._selector is None:
            return True
        labels = snapshot.labels_of(request.namespace)
        if labels is None and keys_of(self._selector) - {NAMESPACE_NAME_LABEL}:
            return None
        return selects(self._selector, {**(labels or {}), NAMESPACE_NAME_LABEL: request.namespace})

    def _is_about(self, request: Request) -> bool:
        if self._kinds and request.kind not in self._kinds:
            return False
        return not self._names or _has_name(request, self._names)


def subjects_of(request: Request, kinds: WorkloadKinds) -> tuple[Request, ...]:
    """The request, and the custom workload on whose behalf an operator sends it.

    Anyone can write an owner reference, so it counts only from another namespace's ServiceAccount,
    or where there is no caller.
    """
    owners, user = value_at(request.object, _OWNERS), request.user.username
    if not isinstance(owners, list) or (user and not _is_of_elsewhere(user, request.namespace)):
        return (request,)
    for owner in owners:
        if value_at(owner, ("controller",)) is True:
            group, kind = str(owner.get("apiVersion")).partition("/")[0], str(owner.get("kind"))
            if (group, kind) in kinds.custom:
                name = str(owner.get("name"))
                return request, replace(request, kind=kind, name=name, object=None)
    return (request,)


def _is_of_elsewhere(user: str, namespace: str) -> bool:
    return user.startswith(ACCOUNT_PREFIX) and not user.startswith(f"{ACCOUNT_PREFIX}{namespace}:")


def _has_name(request: Request, names: Globs) -> bool:
    prefix = request.generate_name
    return request.object_name in names or (bool(prefix) and prefix in names)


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
