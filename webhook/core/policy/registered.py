"""Whether the registered webhook selectors still fit a policy.

The chart renders selectors and match conditions from a policy's scope, and notes that scope in an
annotation. A reload changes the policy and cannot change them.
"""

from collections.abc import Iterable

import msgspec

from webhook.core.model.objects import Json
from webhook.core.policy.compiled import Policy
from webhook.core.util.paths import value_at
from webhook.core.util.text import listed

SCOPE_ANNOTATION = "cvk-guard.io/scope"
MISMATCH_FIX = "give the chart the same policy and run helm upgrade."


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
    return [key for key, fit in fits.items() if not fit]


def _is_list_of(given: object, values: set[str]) -> bool:
    return isinstance(given, list) and set(map(str, given)) == values
