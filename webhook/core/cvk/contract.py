"""The conditions of CVK's drain that a manifest alone settles.

These follow CVK's code, which is not always the scheduler's: see `_blocks_drain`.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from webhook.core.cvk.label import is_labelled_kind
from webhook.core.kube.kinds import DEPLOYMENT, POD, REPLICA_SET
from webhook.core.kube.tolerations import meaning_of
from webhook.core.kube.workload import PORTABLE_VOLUMES, volume_source
from webhook.core.model.findings import Violation
from webhook.core.model.objects import Taint, Toleration
from webhook.core.model.obstacles import Reason
from webhook.core.model.text import quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.scheduling.targeting import pinned_host

MAINTENANCE_TAINT = Taint(key="cisco.vk/device-maintenance", value="gnoi", effect="NoSchedule")
UNINITIALIZED_TAINT = Taint(
    key="topology.cisco.vk/uninitialized", value="true", effect="NoSchedule"
)

DRAINABLE_OWNER = {POD.name: REPLICA_SET, REPLICA_SET.name: DEPLOYMENT}


def blockers(workload: Workload) -> Iterator[Violation]:
    """Every reason for which CVK refuses to evict the workload's Pods.

    `problem` and `fix` are clauses with no full stop, for the rules to finish.
    """
    if blocker := kind_blocker(workload):
        yield blocker
    pod, path = workload.pod, workload.spec_path
    if not pod.uses_default_scheduler:
        problem = "names another scheduler"
        yield _cause(path("schedulerName"), problem, pod.scheduler_name, Reason.SCHEDULER_NAME)
    if pod.node_name and not workload.is_pod:
        yield _cause(path("nodeName"), "ties the Pod to one Node", pod.node_name, Reason.NODE_NAME)
    if pod.scheduling_group is not None:
        problem = "puts the Pod in a scheduling group"
        yield _cause(path("schedulingGroup"), problem, "", Reason.SCHEDULING_GROUP)
    for term in workload.required_affinity_terms():
        problem = "is a required rule about other Pods"
        yield _cause(term.path, problem, term.value, Reason.REQUIRED_POD_AFFINITY)
    for index, toleration in enumerate(pod.tolerations):
        if _blocks_drain(toleration):
            yield _cause(
                path(f"tolerations[{index}]"),
                "tolerates the maintenance taint",
                meaning_of(toleration),
                Reason.GUARD_TOLERATION,
            )
    for index, volume in enumerate(pod.volumes):
        if (source := volume_source(volume)) not in PORTABLE_VOLUMES:
            yield _cause(
                path(f"volumes[{index}]"),
                f"is a volume of type {shown(source)}",
                str(volume.get("name")),
                Reason.VOLUME,
                fix="remove the volume (only secret, configMap, projected and downwardAPI "
                "volumes can be drained)",
            )


def causes(workload: Workload, *, with_doubts: bool) -> list[Violation]:
    """Each sort of blocker once, at its first field. Under the wrong kind, no other matters."""
    if wrong_kind := kind_blocker(workload):
        return [wrong_kind]
    by_sort: dict[str, list[Violation]] = {}
    for each in chain(blockers(workload), doubts(workload) if with_doubts else ()):
        by_sort.setdefault(each.reason or each.problem, []).append(each)
    return [
        replace(
            first,
            problem=f"{first.problem} (and {len(rest)} more like it)",
            value=frozenset(each.value for each in (first, *rest)),
        )
        if rest
        else first
        for first, *rest in by_sort.values()
    ]


def kind_blocker(workload: Workload) -> Violation | None:
    kind, owner = workload.kind.name, workload.meta.controller
    if is_labelled_kind(workload):
        return None
    fix = "run it as a Deployment"
    if owner is None or kind not in DRAINABLE_OWNER or workload.kind.is_custom:
        of = f" of {workload.kind.group}" if workload.kind.is_custom else ""
        problem = f"is {kind}{of}, not Deployment or ReplicaSet"
        return _cause("kind", problem, kind, Reason.OWNER_KIND, fix=fix)
    wanted = DRAINABLE_OWNER[kind]
    if (owner.api_version, owner.kind) == (wanted.api_version, wanted.name):
        return None
    problem = f"names a {shown(owner.kind)} as controller, not an apps/v1 {wanted.name}"
    return _cause(
        "metadata.ownerReferences", problem, owner.api_version, Reason.OWNER_KIND, fix=fix
    )


def doubts(workload: Workload) -> Iterator[Violation]:
    """What CVK does not forbid outright, yet is likely to stop a drain.

    We make no claim for such a workload. Its author, who knows more, still may.
    """
    pod, path = workload.pod, workload.spec_path
    for index, constraint in enumerate(pod.topology_spread_constraints):
        if constraint.match_label_keys:
            yield _cause(
                path(f"topologySpreadConstraints[{index}].matchLabelKeys"),
                "makes each Pod's placement differ from its template's",
                constraint.match_label_keys,
            )
    if pod.runtime_class_name:
        problem = "can make each Pod's placement differ from its template's"
        yield _cause(path("runtimeClassName"), problem, pod.runtime_class_name)
    if pin := pinned_host(pod):
        field, host = pin
        problem = f"leaves a replacement Pod no Node but {quoted(host)}"
        yield _cause(path(field), problem, host, fix="select a label that several Nodes share")


def _cause(
    path: str, problem: str, value: object, reason: str = "", fix: str = "remove it"
) -> Violation:
    return Violation(path=path, problem=problem, fix=fix, value=(problem, value), reason=reason)


def _blocks_drain(toleration: Toleration) -> bool:
    # CVK looks at the maintenance guard only, and takes its value with any operator.
    if toleration.effect not in ("", MAINTENANCE_TAINT.effect):
        return False
    exists = toleration.operator == "Exists"
    if toleration.key == MAINTENANCE_TAINT.key:
        return exists or toleration.value == MAINTENANCE_TAINT.value
    return exists and not toleration.key
