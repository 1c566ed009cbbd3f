"""Whether the registered webhook selectors still fit a policy.

The chart renders selectors and match conditions from a policy's scope, and notes that scope in an
annotation. A reload changes the policy and cannot change them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from webhook.core.model.findings import Action
from webhook.core.model.objects import Json, Taint
from webhook.core.model.paths import value_at
from webhook.core.model.text import listed
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import RuleTable
from webhook.core.policy.workload_kinds import WorkloadKindSpec
from webhook.core.rules import guard_toleration, live_workload
from webhook.core.rules.base import AnyRule
from webhook.core.rules.registry import RULES

SCOPE_ANNOTATION = "cvk-guard.io/scope"
MISMATCH_FIX = "give the chart the same policy and run helm upgrade."
DENYING_BY_DEFAULT = [rule.id for rule in RULES.values() if rule.default is Action.DENY]


def mismatch_message(keys: list[str]) -> str:
    return (
        f"The webhook registration was rendered for another {listed(keys)}, so some requests may "
        "go unjudged, or be refused while cvk-guard is down."
    )


def mismatches_with(policy: Policy, annotated: Iterable[Json]) -> list[str]:
    scopes = filter(None, map(registered_scope, annotated))
    return list(dict.fromkeys(key for scope in scopes for key in mismatches(policy, scope)))


def registered_scope(raw: Json) -> Json | None:
    try:
        text = value_at(raw, ("metadata", "annotations", SCOPE_ANNOTATION))
        return msgspec.json.decode(text, type=Json)
    except (TypeError, msgspec.MsgspecError):
        return None


def mismatches(policy: Policy, registered: Json) -> list[str]:
    """The policy keys that say something other than the registration does."""
    scope, devices = policy.spec.scope, policy.devices
    lists = {
        "scope.includeNamespaces": scope.include_namespaces,
        "scope.excludeNamespaces": (*scope.exclude_namespaces, policy.own_namespace),
        "scope.trustedUsers": scope.trusted_users,
        "scope.deviceNodes.absentLabels": devices.absent_labels,
    }
    fits = {
        key: _is_list_of(registered.get(key.rpartition(".")[2]), set(values))
        for key, values in lists.items()
    }
    fits["scope.deviceNodes.labels"] = registered.get("labels") == devices.labels
    # Only `enforce` refuses when we are down.
    fits["mode"] = (registered.get("mode") == "enforce") == (policy.spec.mode == "enforce")
    fits["scope.deviceNodes.taints"] = _taints(registered.get("taints")) == set(devices.taints)
    kinds = _kinds(policy.spec.workload_kinds)
    fits["workloadKinds"] = _kinds(registered.get("workloadKinds")) == kinds
    if registered.get("whenDown") == "refuse-suspects" and policy.spec.mode == "enforce":
        fits |= dict.fromkeys(_refusals_past_the_conditions(policy), False)
        fits |= _fit_of_settings(policy, registered)
    return [key for key, fit in fits.items() if not fit]


def kept_away(policy: Policy, registered: Json) -> list[str]:
    """The policy keys by which it judges something that the registration does not send."""
    scope = policy.spec.scope

    def given(key: str) -> set[str]:
        return set(map(str, found)) if isinstance(found := registered.get(key), list) else set()

    excluded = {*scope.exclude_namespaces, policy.own_namespace}
    included = given("includeNamespaces")
    is_wider = {
        "scope.includeNamespaces": "*" in included or included >= set(scope.include_namespaces),
        "scope.excludeNamespaces": given("excludeNamespaces") <= excluded,
        "scope.trustedUsers": given("trustedUsers") <= set(scope.trusted_users),
        "workloadKinds": _kinds(registered.get("workloadKinds"))
        >= _kinds(policy.spec.workload_kinds),
    }
    return [
        key
        for key in mismatches(policy, registered)
        if not is_wider.get(key, not key.startswith("scope."))
    ]


def _tables(policy: Policy) -> list[RuleTable]:
    """The chart's `cvk-guard.whenDown` reads the same ones, in the same way."""
    base = {rule_id: each.as_policy() for rule_id, each in policy.rules.items()}
    return [base, *(each.rules for each in policy.spec.overrides)]


def _refusals_past_the_conditions(policy: Policy) -> Iterator[str]:
    for table in _tables(policy):
        for rule_id, keys in table.items():
            if keys.get("action") == Action.DENY and rule_id not in DENYING_BY_DEFAULT:
                yield f"rules.{rule_id}.action"
    if policy.spec.inject.refuse_on_injected:
        yield "inject.refuseOnInjected"


def _fit_of_settings(policy: Policy, registered: Json) -> dict[str, bool]:
    def given(rule: AnyRule, key: str) -> list[Any]:
        return [t[rule.id][key] for t in _tables(policy) if key in t.get(rule.id, {})]

    guards = set().union(*map(_taints, given(guard_toleration.RULE, "taints")))
    groups = set.intersection(*map(set, given(live_workload.RULE, "overrideGroups")))
    return {
        "rules.guard-toleration.taints": guards <= _taints(registered.get("guardTaints")),
        "rules.live-workload.overrideGroups": _is_list_of(registered.get("overrideGroups"), groups),
    }


def _taints(given: object) -> set[Taint]:
    try:
        return set(msgspec.convert(given, list[Taint]))
    except msgspec.ValidationError:
        return set()


def _kinds(given: object) -> set[tuple[str, ...]]:
    try:
        kinds = msgspec.convert(given, list[WorkloadKindSpec])
    except msgspec.ValidationError:
        return set()
    return {(each.group, each.kind, each.resource, each.template_path) for each in kinds}


def _is_list_of(given: object, values: set[str]) -> bool:
    return isinstance(given, list) and set(map(str, given)) == values
