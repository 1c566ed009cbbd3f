"""How much a policy refuses, read from its resolved form, which is what audit records have."""

from collections.abc import Iterator
from typing import Any

import msgspec

from webhook.core.model.findings import Action
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at

_LEFT_OUT = {"excludeNamespaces": "namespaces", "trustedUsers": "callers"}


def actions_of(spec: Json) -> dict[str, str]:
    """By rule, once the overrides that match every request are applied."""
    everywhere = (e for e in spec.get("overrides") or () if _matches_all(e.get("match")))
    return {rule: action for each in (spec, *everywhere) for rule, action in _actions(each).items()}


def refusing_rules(spec: Json) -> set[str]:
    return {rule for rule, action in actions_of(spec).items() if action == Action.DENY}


def exemptions_of(spec: Json) -> Iterator[str]:
    """What the policy does not judge, or does not refuse where it would elsewhere."""
    scope = spec.get("scope") or {}
    if "*" not in (included := scope.get("includeNamespaces", ["*"])):
        yield f"every namespace but {', '.join(included)}"
    yield from (
        f"the {e} {', '.join(scope[key])}" for key, e in _LEFT_OUT.items() if scope.get(key)
    )
    if scope.get("workloads") == "targets-device":
        yield "workloads that do not ask for a device"
    usual = _actions(spec)
    for override in spec.get("overrides") or ():
        match = msgspec.json.encode(override.get("match") or {}).decode()
        for rule, action in _actions(override).items():
            if usual.get(rule) == Action.DENY != action:
                name = f" by the override {override['name']}" if override.get("name") else ""
                reason = f": {override['reason']}" if override.get("reason") else ""
                yield f"{rule} is {action} for {match}{name}{reason}"


def _actions(holder: Json) -> dict[str, str]:
    rules = holder.get("rules")
    named = rules if isinstance(rules, dict) else {}
    return {rule: action for rule in named if (action := value_at(named, (rule, "action")))}


def _matches_all(match: Any) -> bool:
    if isinstance(match, dict):
        return all(map(_matches_all, match.values()))
    return not match or (isinstance(match, list) and "*" in match)
