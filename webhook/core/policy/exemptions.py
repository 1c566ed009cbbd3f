"""The exemptions that need no look at placement, each for the engine and for the API server."""

from collections.abc import Callable
from dataclasses import dataclass

from webhook.core.kube import cel
from webhook.core.kube.callers import CONTROLLER_USERS, is_own_mirror_pod
from webhook.core.model.decision import Exemption
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy


@dataclass(frozen=True)
class Exempt:
    reason: Exemption
    applies: Callable[[Request, Policy], bool]
    # The same test. It holds while every replica is down, which no test in our code can.
    cel: str

    @property
    def condition(self) -> dict[str, str]:
        """The match condition that leaves these requests out."""
        return {f"not-{self.reason}": f"!({self.cel})"}


EXCLUDED_NAMESPACE = Exempt(
    Exemption.EXCLUDED_NAMESPACE,
    lambda request, policy: not policy.covers_namespace(request.namespace),
    "!request.namespace.matches(<<includeNamespaces>>)"
    " || request.namespace.matches(<<excludeNamespaces>>)",
)
CONTROLLER = Exempt(
    Exemption.KUBERNETES_CONTROLLER,
    lambda request, _: request.user.username in CONTROLLER_USERS,
    f"{cel.USER} in {cel.literal(sorted(CONTROLLER_USERS))}",
)
TRUSTED_USER = Exempt(
    Exemption.TRUSTED_USER,
    lambda request, policy: request.user.username in policy.trusted_users,
    f"{cel.USER}.matches(<<trustedUsers>>)",
)
MIRROR_POD = Exempt(
    Exemption.MIRROR_POD,
    lambda request, _: is_own_mirror_pod(request),
    cel.all_of(
        cel.IS_POD,
        f'"system:nodes" in {cel.GROUPS}',
        f'{cel.USER} == "system:node:" + dyn(object).spec.?nodeName.orValue("")',
        'object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()',
    ),
)
EXEMPTIONS = (EXCLUDED_NAMESPACE, CONTROLLER, TRUSTED_USER, MIRROR_POD)


def exemption(request: Request, policy: Policy) -> Exemption | None:
    for each in EXEMPTIONS:
        if each.applies(request, policy):
            return each.reason
    return None


def conditions(*exemptions: Exempt) -> dict[str, str]:
    return {name: test for each in exemptions for name, test in each.condition.items()}
