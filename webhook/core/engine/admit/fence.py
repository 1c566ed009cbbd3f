"""The last moment before a Pod is on a Node: a Binding, or a controller's Pod with `nodeName`."""

from webhook.core.engine.context import ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.unjudged import is_binding
from webhook.core.kube.callers import CONTROLLER_USERS
from webhook.core.kube.decode import read
from webhook.core.kube.kinds import POD
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.objects import Record
from webhook.core.model.paths import value_at
from webhook.core.model.request import Phase, Request
from webhook.core.rules.base import FenceCase


class _Target(Record, frozen=True):
    name: str = ""


def concerns(request: Request) -> bool:
    is_placing = is_binding(request) or (
        request.user.username in CONTROLLER_USERS
        and (request.kind, request.subresource) == (POD.name, "")
        and bool(value_at(request.object, ("spec", "nodeName")))
    )
    return is_placing and request.operation == "CREATE" and request.phase is Phase.VALIDATE


def review(context: ReviewContext) -> Decision:
    """Excluded namespaces are fenced too: a device in maintenance is no place for any Pod."""
    request = context.request
    if request.namespace == context.policy.own_namespace:
        return Decision(Exemption.EXCLUDED_NAMESPACE)
    if not is_binding(request):
        case = context.fence_case(str(request.object["spec"]["nodeName"]), "spec.nodeName")
    elif request.user.username in context.policy.trusted_users:
        return Decision(Exemption.TRUSTED_USER)
    else:
        target = read(request.object, ("target",), _Target)
        case = context.fence_case(target.name, "target.name", request.user.username)
    return apply_rules(context, RequestType.FENCE, {FenceCase: case})
