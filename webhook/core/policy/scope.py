"""Whether a request is put to the rules at all."""

from webhook.core.kube.callers import CONTROLLER_USERS, is_own_mirror_pod
from webhook.core.model.decision import Scope
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy, RuleSet
from webhook.core.rules import guard_toleration
from webhook.core.rules.base import WorkloadCase
from webhook.core.scheduling.devices import is_device, is_off_device
from webhook.core.scheduling.targeting import names_a_host
from webhook.core.snapshot.state import ResourceKind


def exemption(request: Request, policy: Policy) -> Scope | None:
    """The exemptions that need no look at placement. The chart's match conditions mirror them."""
    if not policy.covers_namespace(request.namespace):
        return Scope.EXCLUDED_NAMESPACE
    user = request.user.username
    if user in CONTROLLER_USERS:
        return Scope.KUBERNETES_CONTROLLER
    if user in policy.trusted_users:
        return Scope.TRUSTED_USER
    if is_own_mirror_pod(request):
        return Scope.MIRROR_POD
    return None


def placement_scope(case: WorkloadCase, policy: Policy, rules: RuleSet) -> Scope:
    workload = case.workload
    name = workload.pod.node_name
    node = case.snapshot.current_nodes.get(name) if name else None
    on_ordinary_node = node is not None and not is_device(node, case.devices)
    if workload.bound and node is not None:
        return Scope.ON_ORDINARY_NODE if on_ordinary_node else Scope.TARGETS_DEVICE
    if is_off_device(workload, case.devices, case.snapshot):
        return Scope.OFF_DEVICE
    if policy.spec.scope.workloads == "may-land":
        return Scope.MAY_LAND
    if (
        (workload.names_a_node and not on_ordinary_node)
        or case.targets_devices
        or guard_toleration.tolerates_a_guard(case, rules[guard_toleration.RULE.id].settings)
    ):
        return Scope.TARGETS_DEVICE
    return Scope.NOT_TARGETING


def scope_doubts(case: WorkloadCase) -> tuple[Unchecked, ...]:
    """What might have shown that a workload targets devices, had we known it."""
    pod = case.workload.pod
    try:
        if names_a_host(pod):
            case.snapshot.require(ResourceKind.NODES)
        if pod.runtime_class_name:
            case.snapshot.runtime_class(pod.runtime_class_name)
    except MissingStateError as error:
        return (Unchecked("scope", str(error)),)
    return ()
