"""The verdict on a write of the Policy. Earlier releases recorded those of a ConfigMap."""

from collections.abc import Callable

from webhook import __version__
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.errors import InputError, UnknownNamesError
from webhook.core.model.findings import POLICY_INVALID, POLICY_WARNING, Action, Finding
from webhook.core.model.objects import Json
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.resource import FILE, POLICY_KEY, annotation, release_of, version_of

# From the object to the policy and its warnings. It raises InputError.
Parse = Callable[[Json | None], tuple[Policy, list[str]]]


def content_of(raw: Json | None) -> tuple[object, ...]:
    return value_at(raw, ("spec",)), value_at(raw, ("data", POLICY_KEY)), annotation(raw, FILE)


def review_policy(request: Request, parse: Parse) -> tuple[Decision, Policy | None]:
    """With the policy, if it is a new one and sound."""
    # A broken policy that got in while we were down must not trap its object.
    old = request.old_object
    if old is not None and content_of(request.object) == content_of(old):
        return Decision(Exemption.UNCHANGED), None
    policy, rule, action = None, POLICY_WARNING, Action.WARN
    try:
        policy, lines = parse(request.object)
        fix = "change it, or leave it as it is."
    except InputError as error:
        lines = str(error).splitlines()
        is_newer = release_of(version_of(request.object)) > release_of(__version__)
        if isinstance(error, UnknownNamesError) and is_newer:
            fix = f"finish the upgrade. Replicas of {__version__} keep their policy until then."
        else:
            rule, action, fix = POLICY_INVALID, Action.DENY, "correct it."
    path = format_path(("data", POLICY_KEY)) if request.kind == "ConfigMap" else "spec"
    findings = (Finding(rule=rule, action=action, path=path, message=e, fix=fix) for e in lines)
    return Decision(RequestType.POLICY, tuple(findings)), policy
