"""Whether a request is put to the rules at all."""

from webhook.kube.callers import CONTROLLER_USERS, is_own_mirror_pod
from webhook.model.decision import Scope
from webhook.model.request import Request
from webhook.placement.devices import is_device, is_off_device
from webhook.policy.compiled import Policy, RuleSet
from webhook.rules import guard_toleration
from webhook.rules.base import WorkloadCase


def exemption(request: Request, policy: Policy) -> Scope | None:
    """The exemptions that need no look at placement. The chart's match conditions mirror them."""
    if not policy.covers_namespace(request.namespace):
        return Scope.EXCLUDED_NAMESPACE
    if request.user.username in CONTROLLER_USERS:
        return Scope.KUBERNETES_CONTROLLER
    if request.user.username in policy.trusted_users:
        return Scope.TRUSTED_USER
    if is_own_mirror_pod(request):
        return Scope.MIRROR_POD
    return None


def placement_scope(case: WorkloadCase, policy: Policy, rules: RuleSet) -> Scope:
    workload = case.workload
    node = case.snapshot.nodes.get(workload.pod.node_name)
    on_ordinary_node = node is not None and not is_device(node, case.devices)
    if workload.bound and node is not None:
        return Scope.ON_ORDINARY_NODE if on_ordinary_node else Scope.TARGETS_DEVICE
    if is_off_device(workload, case.devices):
        return Scope.OFF_DEVICE
    if policy.spec.scope.workloads == "may-land":
        return Scope.MAY_LAND
    guards = rules[guard_toleration.RULE.id].settings
    if (
        (workload.names_a_node and not on_ordinary_node)
        or case.targets_devices
        or guard_toleration.tolerated_guards(workload, guards)
    ):
        return Scope.TARGETS_DEVICE
    return Scope.NOT_TARGETING
