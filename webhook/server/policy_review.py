"""The `policy` webhook: a broken policy ConfigMap is refused before it is stored."""

import re
from dataclasses import dataclass

from webhook import __version__
from webhook.cluster.registration import Registration
from webhook.manifest.policy_file import UnknownNamesError
from webhook.model.decision import Decision, Scope
from webhook.model.errors import InputError
from webhook.model.findings import Action, Finding
from webhook.model.paths import format_path, value_at
from webhook.model.request import Phase, Request
from webhook.policy.compiled import Policy
from webhook.policy.registered import misfits, registered_scope
from webhook.server.fit import MISFIT_FIX, live_misfits, misfit_message
from webhook.server.policy_source import POLICY_KEY, parse_aside, policy_text

POLICY_INVALID, POLICY_WARNING = "policy-invalid", "policy-warning"
_VERSION_LABEL = ("metadata", "labels", "app.kubernetes.io/version")
_TEXT = ("data", POLICY_KEY)


@dataclass(frozen=True)
class PolicyReview:
    namespace: str
    config_map: str
    registration: Registration | None

    def concerns(self, request: Request) -> bool:
        return (
            request.kind == "ConfigMap"
            and request.phase is Phase.VALIDATE
            and request.operation in ("CREATE", "UPDATE")
            and (request.namespace, request.object_name) == (self.namespace, self.config_map)
        )

    async def decide(self, request: Request) -> Decision:
        # A broken text that got in while we were down must not trap its ConfigMap.
        old = request.old_object
        if old is not None and value_at(request.object, _TEXT) == value_at(old, _TEXT):
            return Decision(Scope.UNCHANGED)
        try:
            text = policy_text(request.object, self.config_map)
            policy, warnings = await parse_aside(text, POLICY_KEY, self.namespace)
        except InputError as error:
            return Decision(Scope.POLICY, _errors(request, error))
        findings = [_warning(line, "change it, or leave it as it is.") for line in warnings]
        if keys := self._misfits(request, policy):
            findings.append(_warning(misfit_message(keys), MISFIT_FIX))
        return Decision(Scope.POLICY, tuple(findings))

    def _misfits(self, request: Request, policy: Policy) -> list[str]:
        # The chart's ConfigMap arrives just ahead of the registration that it names.
        if (coming := registered_scope(request.object)) is not None:
            return misfits(policy, coming)
        return live_misfits(policy, self.registration)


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
