"""What a webhook configuration sends to its webhooks, and how that has got less."""

from collections.abc import Iterator
from itertools import product

import msgspec

from webhook.core.model.objects import Json, LabelSelector, Record, Requirement
from webhook.core.model.text import shown


class _Rule(Record, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str = "*"


class _Condition(Record, frozen=True):
    expression: str


class _Service(Record, frozen=True):
    namespace: str = ""
    name: str = ""
    path: str = ""


class _Client(Record, frozen=True):
    service: _Service | None = None
    url: str = ""


class Webhook(Record, frozen=True):
    name: str
    failure_policy: str = "Fail"
    client_config: _Client = _Client()
    rules: tuple[_Rule, ...] = ()
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    match_conditions: tuple[_Condition, ...] = ()


Webhooks = dict[str, Webhook]


def webhooks_of(webhooks: list[Json]) -> Webhooks:
    return {each.name: each for each in msgspec.convert(webhooks, list[Webhook])}


def narrowings(now: Webhooks, before: Webhooks) -> Iterator[str]:
    """Each change that may keep a request away. What cannot be shown to keep none counts."""
    for name, old in before.items():
        new = now.get(name)
        if new is None:
            yield f"{shown(name)} is gone"
            continue
        differences = {
            "calls another server": new.client_config != old.client_config,
            "has fewer rules": not _covers(new.rules, old.rules),
            "has a narrower namespaceSelector": not _is_as_wide(
                new.namespace_selector, old.namespace_selector
            ),
            "has a narrower objectSelector": not _is_as_wide(
                new.object_selector, old.object_selector
            ),
            "has other matchConditions": not set(new.match_conditions) <= set(old.match_conditions),
        }
        yield from (f"{shown(name)} {what}" for what, is_so in differences.items() if is_so)


def openings(now: Webhooks, before: Webhooks) -> Iterator[str]:
    for name, old in before.items():
        if old.failure_policy == "Fail" and name in now and now[name].failure_policy != "Fail":
            yield f"{shown(name)} fails open"


def _covers(new: tuple[_Rule, ...], old: tuple[_Rule, ...]) -> bool:
    def parts(rule: _Rule) -> tuple[tuple[str, ...], ...]:
        return rule.operations, rule.api_groups, rule.api_versions, rule.resources, (rule.scope,)

    def takes(rule: _Rule, request: tuple[str, ...]) -> bool:
        # A lone star takes no subresource.
        pairs = zip(parts(rule), request, strict=True)
        return all(one in given or ("*" in given and "/" not in one) for given, one in pairs)

    requests = (request for rule in old for request in product(*parts(rule)))
    return all(any(takes(rule, request) for rule in new) for request in requests)


def _is_as_wide(new: LabelSelector, old: LabelSelector) -> bool:
    def follows(one: Requirement, known: Requirement) -> bool:
        if (one.key, one.operator) != (known.key, known.operator):
            return False
        fewer, more = (one, known) if one.operator == "NotIn" else (known, one)
        return set(fewer.values) <= set(more.values)

    return new.match_labels.items() <= old.match_labels.items() and all(
        any(follows(one, known) for known in old.match_expressions) for one in new.match_expressions
    )
