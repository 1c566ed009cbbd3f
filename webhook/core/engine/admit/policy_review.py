"""The verdict on a write of the policy ConfigMap."""

import re
from collections.abc import Callable, Iterable

from webhook import __version__
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.errors import InputError, UnknownNamesError
from webhook.core.model.findings import POLICY_INVALID, POLICY_WARNING, Action, Finding
from webhook.core.model.objects import Json
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.registered import (
    MISMATCH_FIX,
    mismatch_message,
    mismatches_with,
    registered_scope,
)

POLICY_KEY = "policy.yaml"
_VERSION_LABEL = ("metadata", "labels", "app.kubernetes.io/version")
_TEXT = ("data", POLICY_KEY)

# From a text, its name and our namespace, to the policy and its warnings. It raises InputError.
Parse = Callable[[str, str, str], tuple[Policy, list[str]]]


def policy_text(config_map: Json | None, name: str) -> str:
    if config_map is None:
        raise InputError(f"ConfigMap {name} does not exist.")
    text = value_at(config_map, _TEXT)
    if not isinstance(text, str):
        raise InputError(f"ConfigMap {name} has no key {POLICY_KEY}.")
    return text


def review_policy(request: Request, parse: Parse, configurations: Iterable[Json] = ()) -> Decision:
    """`configurations` are the webhook configurations that the policy should fit."""
    # A broken text that got in while we were down must not trap its ConfigMap.
    old = request.old_object
    if old is not None and value_at(request.object, _TEXT) == value_at(old, _TEXT):
        return Decision(Exemption.UNCHANGED)
    try:
        text = policy_text(request.object, request.object_name)
        policy, warnings = parse(text, POLICY_KEY, request.namespace)
    except InputError as error:
        return Decision(RequestType.POLICY, _errors(request, error))
    findings = [_warning(line, "change it, or leave it as it is.") for line in warnings]
    # The chart's ConfigMap arrives just ahead of the registration that it names.
    is_the_charts = registered_scope(request.object) is not None
    if keys := mismatches_with(policy, [request.object] if is_the_charts else configurations):
        findings.append(_warning(mismatch_message(keys), MISMATCH_FIX))
    return Decision(RequestType.POLICY, tuple(findings))


def _errors(request: Request, error: InputError) -> tuple[Finding, ...]:
    lines = str(error).splitlines()
    version = value_at(request.object, _VERSION_LABEL)
    if isinstance(error, UnknownNamesError) and _release(version) > _release(__version__):
        fix = f"finish the upgrade. Replicas of {__version__} keep their policy until then."
        return tuple(_warning(line, fix) for line in lines)
    fix = "correct it. Lines count from the start of the policy, not of the ConfigMap."
    return tuple(_finding(POLICY_INVALID, Action.DENY, line, fix) for line in lines)


def _warning(message: str, fix: str) -> Finding:
    return _finding(POLICY_WARNING, Action.WARN, message, fix)


def _finding(rule: str, action: Action, message: str, fix: str) -> Finding:
    return Finding(rule=rule, action=action, path=format_path(_TEXT), message=message, fix=fix)


def _release(version: object) -> tuple[int, ...]:
    found = re.match(r"v?(\d{1,9})\.(\d{1,9})\.(\d{1,9})", str(version))
    return tuple(map(int, found.groups())) if found else ()
