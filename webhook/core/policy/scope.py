"""Whether a workload's placement puts it in scope."""

from webhook.core.model.decision import Exemption, RequestType, Scope
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.policy.compiled import Policy, RuleSet
from webhook.core.rules import guard_toleration, node_name
from webhook.core.rules.base import WorkloadCase
from webhook.core.scheduling.devices import is_device, is_off_device
from webhook.core.scheduling.targeting import names_a_host


def placement_scope(case: WorkloadCase, policy: Policy, rules: RuleSet) -> Scope:
    workload = case.workload
    name = workload.pod.node_name
    node = case.lookups.known_node(name) if name else None
    on_ordinary_node = node is not None and not is_device(node, case.devices)
    if workload.bound and node is not None:
        return Exemption.ON_ORDINARY_NODE if on_ordinary_node else RequestType.TARGETS_DEVICE
    if on_ordinary_node and rules[node_name.RULE.id].settings.trusts_the_node_of(workload):
        return Exemption.OFF_DEVICE
    if is_off_device(workload, case.devices, case.lookups):
        return Exemption.OFF_DEVICE
    if policy.spec.scope.workloads == "may-land":
        return RequestType.MAY_LAND
    if (
        (workload.names_a_node and not on_ordinary_node)
        or case.targets_devices
        or guard_toleration.tolerates_a_guard(case, rules[guard_toleration.RULE.id].settings)
    ):
        return RequestType.TARGETS_DEVICE
    return Exemption.NOT_TARGETING


def scope_doubts(case: WorkloadCase) -> tuple[Unchecked, ...]:
    """What might have shown that a workload targets devices, had we known it."""
    pod = case.workload.pod
    try:
        if names_a_host(pod):
            case.lookups.require(ResourceKind.NODES)
        if pod.runtime_class_name:
            case.lookups.runtime_class(pod.runtime_class_name)
    except MissingStateError as error:
        return (Unchecked("scope", str(error)),)
    return ()
