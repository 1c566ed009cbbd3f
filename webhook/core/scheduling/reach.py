"""Which devices could ever take a Pod: once they have room, and are out of maintenance."""

from webhook.core.kube.tolerations import KUBERNETES_TAINT_PREFIX
from webhook.core.model.cluster import Reach, ResourceKind
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import Taint
from webhook.core.model.workload import Workload
from webhook.core.scheduling.candidate import Candidate, candidate_of
from webhook.core.scheduling.devices import DeviceNodes, device_nodes
from webhook.core.scheduling.filters import node_affinity, taints
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet, union
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.step_limit import StepLimit


def reach_of(
    workload: Workload,
    namespace: str,
    devices: DeviceNodes,
    guards: tuple[Taint, ...],
    step_limit: StepLimit,
    snapshot: Snapshot,
) -> Reach | None:
    """None when that is not known."""
    table = snapshot.node_table
    if not table.all or (workload.pod.node_name and workload.pod.node_name not in table.nodes):
        return None
    try:
        snapshot.require_whole("", ResourceKind.NODES)
        view, pod = View(snapshot, step_limit), candidate_of(workload, namespace, snapshot)
        view.spend(30)
        every_device = device_nodes(table, devices)
        if workload.bound:
            selected = able = table.bit(workload.pod.node_name)
        elif pod.spec.uses_default_scheduler or pod.spec.node_name:
            selected = node_affinity.matching(pod, view)
            able = selected & _able(pod, view, guards)
        else:
            selected = able = table.all
    except MissingStateError:
        return None
    return Reach(
        devices=(able & every_device).bit_count(),
        of=every_device.bit_count(),
        selects_only_devices=selected not in (0, table.all) and not selected & ~every_device,
    )


def hosts_of(
    workload: Workload, namespace: str, devices: DeviceNodes, snapshot: Snapshot
) -> Reach | None:
    """How many devices have one of its Pods now."""
    if ResourceKind.PODS in snapshot.missing:
        return None
    table = snapshot.node_table
    nodes = union(
        table.bit(name) for each in snapshot.groups_of(namespace, workload) for name in each.nodes
    )
    every_device = device_nodes(table, devices)
    return Reach((nodes & every_device).bit_count(), every_device.bit_count())


def _able(pod: Candidate, view: View, guards: tuple[Taint, ...]) -> NodeSet:
    table, spec = view.table, pod.spec
    nodes = table.all
    for resource, amount in pod.demand.scheduler.items():
        if amount:
            nodes &= table.when_empty.with_free(resource, amount)
    # A device that is being enrolled, or cannot be reached, has not said what it offers.
    nodes |= table.all & ~table.when_empty.with_free("pods", 1)
    if spec.node_name:
        return nodes & table.bit(spec.node_name)

    passing = {guard.key for guard in guards}
    for taint, tainted in taints.untolerated(pod, view).items():
        if taint.key not in passing and not taint.key.startswith(KUBERNETES_TAINT_PREFIX):
            nodes &= ~tainted
    hard_spread = (each for each in spec.topology_spread_constraints if each.is_hard)
    for key in {each.topology_key for each in hard_spread}.union(
        term.topology_key for term in spec.affinity.pod_affinity.required
    ):
        nodes &= table.with_key.get(key, 0)
    return nodes
