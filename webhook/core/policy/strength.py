"""How much a policy refuses, read from its resolved form, which is what audit records have."""

from collections.abc import Iterator
from typing import Any

import msgspec

from webhook.core.model.findings import Action
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.rules.registry import DENYING_BY_DEFAULT, RULES


def actions_of(spec: Json) -> dict[str, str]:
    """By rule, once the overrides that match every request are applied."""
    everywhere = (e for e in spec.get("overrides") or () if _matches_all(e.get("match")))
    return {rule: action for each in (spec, *everywhere) for rule, action in _actions(each).items()}


def refusing_rules(spec: Json) -> set[str]:
    return {rule for rule, action in actions_of(spec).items() if action == Action.DENY}


def exemptions_of(spec: Json, own_namespace: str) -> Iterator[str]:
    """What the policy does not judge, or does not refuse where it would elsewhere."""
    scope = spec.get("scope") or {}
    if "*" not in (included := scope.get("includeNamespaces", ["*"])):
        yield f"every namespace but {', '.join(included)}"
    excluded = dict.fromkeys((*scope.get("excludeNamespaces", ()), own_namespace))
    # One line for each, so that two policies of one period repeat none.
    yield from (f"the namespace {each}" for each in excluded)
    yield from (f"whatever is sent by {each}" for each in scope.get("trustedUsers") or ())
    yield "the copies that Kubernetes makes of a workload it holds, and a server's own static Pods"
    if scope.get("workloads") == "targets-device":
        yield "workloads that do not ask for a device"
    yield "workloads whose settings keep them off switches and routers"
    usual = _actions(spec)
    for rule in filter(usual.__contains__, DENYING_BY_DEFAULT):
        if usual[rule] != Action.DENY:
            yield f"{rule} is {usual[rule]} everywhere"
        defaults = msgspec.json.decode(msgspec.json.encode(RULES[rule].settings()))
        for key, value in spec["rules"][rule].items():
            if key in defaults and value != defaults[key]:
                yield f"{rule} has {key} {_as_text(value)}"
    for override in spec.get("overrides") or ():
        name = f" by the override {override['name']}" if override.get("name") else ""
        reason = f": {override['reason']}" if override.get("reason") else ""
        where = f"for {_as_text(override.get('match') or {})}{name}{reason}"
        for rule, keys in (override.get("rules") or {}).items():
            for key, value in keys.items() if usual.get(rule) == Action.DENY else ():
                if key != "action":
                    yield f"{rule} has {key} {_as_text(value)} {where}"
                elif value != Action.DENY:
                    yield f"{rule} is {value} {where}"
    for each in spec.get("exceptions") or ():
        rules, match = ", ".join(each["rules"]), _as_text(each.get("match") or {})
        yield f"{rules} for {match} until {each['expires']}, by the exception {each['name']}"


def _as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _actions(holder: Json) -> dict[str, str]:
    rules = holder.get("rules")
    named = rules if isinstance(rules, dict) else {}
    return {rule: action for rule in named if (action := value_at(named, (rule, "action")))}


def _matches_all(match: Any) -> bool:
    if isinstance(match, dict):
        return all(map(_matches_all, match.values()))
    return not match or (isinstance(match, list) and "*" in match)
