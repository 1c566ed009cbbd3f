"""CVK's conditions for evicting one running Pod. It names the first that fails; we name all."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from msgspec.structs import replace

from webhook.core.cvk import campaigns
from webhook.core.cvk.contract import blockers
from webhook.core.cvk.label import DRAIN_SAFE, claims_drain_safe
from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.cvk.pdb_headroom import lasting_obstacles, temporary_obstacle
from webhook.core.cvk.replacement import cvk_exclusions, draining
from webhook.core.kube.kinds import DEPLOYMENT, POD, REPLICA_SET
from webhook.core.kube.pdbs import disruptions_allowed, never_evicts, terms_of
from webhook.core.kube.selectors import selects
from webhook.core.model.cluster import Pdb, Pod, ResourceKind
from webhook.core.model.cvk import DrainTerms, FleetPolicy
from webhook.core.model.objects import DEFAULT_SCHEDULER, OwnerReference, PodSpec
from webhook.core.model.obstacles import Obstacle, Reason
from webhook.core.model.text import counted, named, quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.devices import KEEP_OFF
from webhook.core.scheduling.view import View
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.state import Snapshot, as_workload
from webhook.core.snapshot.step_limit import StepLimit

ADDED_LATER = (
    "stop what adds this to its Pods after the template, such as a mutating webhook, and then "
    "restart them. Or keep it off devices."
)
_REMOVED_LATER = "stop what takes the label off its Pods, and then restart them."
_AVOIDABLE = Reason.OWNER_KIND, Reason.VOLUME


class DevicePod:
    """A Pod on a device, with the controllers above it."""

    def __init__(self, pod: Pod, snapshot: Snapshot) -> None:
        self.pod = pod
        self.snapshot = snapshot
        self.title = shown(f"{pod.namespace}/{pod.name}")
        # The Pod, then as many of its owners as are known.
        self.chain = [as_workload(pod)]
        while len(self.chain) < 3 and (
            owner := snapshot.named_by(pod.namespace, self.chain[-1].meta.controller)
        ):
            self.chain.append(owner)

    @cached_property
    def owner(self) -> str:
        top = self.chain[-1]
        above = top.meta.controller
        kind, name = (above.kind, above.name) if above else (top.kind.name, top.name)
        return shown(f"{kind} {self.pod.namespace}/{name}")

    @property
    def owner_reference(self) -> OwnerReference:
        top = self.chain[-1]
        if top.meta.controller:
            return replace(top.meta.controller, controller=False)
        uid = self.pod.uid if top.is_pod else top.meta.uid
        return OwnerReference(top.kind.api_version, top.kind.name, top.name, uid=uid)

    def require_whole(self) -> None:
        for each in self.chain:
            key = self.pod.namespace, each.name
            self.snapshot.require_whole_object(each.kind.plural, key)

    def blocker(self, reason: Reason, problem: str, fix: str) -> Obstacle:
        return Obstacle(
            reason, f"Pod {self.title} {problem}", fix, owner=self.owner, pod=self.title
        )


def namespace_of(owner: str) -> str:
    """From `DevicePod.owner`."""
    return owner.partition(" ")[2].partition("/")[0]


def is_running(device_pod: DevicePod) -> Obstacle:
    return device_pod.blocker(
        Reason.POD_RUNNING,
        "is on the device, and BlockIfRunning waits for every Pod to go.",
        "have the campaign use the Drain policy, or move it off this Node before the upgrade.",
    )


def check_namespace(
    device_pod: DevicePod, terms: DrainTerms, fleet: FleetPolicy | None
) -> Iterator[Obstacle]:
    namespace, allowed = device_pod.pod.namespace, campaigns.allowed_namespaces(terms, fleet)
    if allowed is not None and namespace not in allowed:
        problem = "is in a namespace that the campaign may not drain."
        fix = campaigns.how_to_allow(namespace, terms, fleet)
        yield device_pod.blocker(Reason.NAMESPACE_NOT_ALLOWED, problem, fix)


def check_specs(device_pod: DevicePod) -> Iterator[Obstacle]:
    """What the Pod and its templates say. One cause is reported once, where it is to be fixed."""
    if device_pod.pod.is_terminating:
        yield device_pod.blocker(
            Reason.POD_TERMINATING, "is being deleted.", "wait, or see which finalizer holds it."
        )
    device_pod.require_whole()
    chain = drained_chain(device_pod)
    reported: set[Hashable] = set()
    for workload in reversed(chain):
        if not claims_drain_safe(workload) and Reason.NOT_DRAIN_SAFE not in reported:
            reported.add(Reason.NOT_DRAIN_SAFE)
            remedy = f'set {DRAIN_SAFE}: "true" on the Pod template, once nothing else blocks'
            problem = 'is not labelled drain-safe: "true".'
            if workload.labels.get(DRAIN_SAFE) == "false":
                problem = 'is labelled drain-safe: "false", so CVK will not move it.'
                remedy = f"move its Pods by hand before each upgrade, or {remedy}"
            yield device_pod.blocker(
                Reason.NOT_DRAIN_SAFE,
                problem,
                _fix(remedy, workload, chain, _REMOVED_LATER),
            )
        for cause in blockers(workload):
            reason, value, path = cause.reason, cause.value, cause.path
            is_pods_own = reason == Reason.SCHEDULING_GROUP and not workload.is_pod
            if value not in reported and not is_pods_own:
                reported.add(value)
                where = f"{path} of {workload.title}" if not workload.is_pod else f"its {path}"
                problem = f"cannot be drained: {where} {cause.problem}."
                remedy, top = cause.fix, device_pod.chain[-1].pod
                if reason in _AVOIDABLE and not (top.node_selector or top.node_terms):
                    remedy = f"if it is not for devices, {KEEP_OFF}. Otherwise {remedy}"
                yield device_pod.blocker(
                    Reason(reason), problem, _fix(remedy, workload, chain, ADDED_LATER)
                )
    for template in chain[1:]:
        if placement_of(template.pod) != placement_of(chain[0].pod):
            yield device_pod.blocker(
                Reason.PLACEMENT_DIFFERS,
                f"has another scheduler, nodeSelector, required node affinity or spread than "
                f"the template of {template.title}.",
                "finish the rollout. If none is under way, remove what changes Pods as they are "
                "made: matchLabelKeys, a RuntimeClass's selector, or a mutating webhook.",
            )
            break


def check_owners(device_pod: DevicePod) -> Iterator[Obstacle]:
    device_pod.require_whole()
    chain = drained_chain(device_pod)
    for depth, (child, kind) in enumerate(zip(chain, (REPLICA_SET, DEPLOYMENT), strict=False)):
        owner = child.meta.controller
        if owner is None or (owner.api_version, owner.kind) != (kind.api_version, kind.name):
            return
        device_pod.snapshot.require(kind.plural)
        stored = chain[depth + 1].meta if depth + 1 < len(chain) else None
        if stored is None:
            state = "no longer exists"
        elif stored.uid and owner.uid and stored.uid != owner.uid:
            state = "has been deleted and made again"
        elif stored.deletion_timestamp:
            state = "is being deleted"
        else:
            continue
        problem = f"belongs to {kind.name} {quoted(owner.name)}, which {state}."
        yield device_pod.blocker(
            Reason.OWNER_GONE, problem, "wait for the Pod to go, or delete it."
        )
        return


def check_replacement(device_pod: DevicePod, view: View) -> Iterator[Obstacle]:
    """CVK asks for each Pod alone, so two can count on the same free slot."""
    device_pod.require_whole()
    if why := _why_no_replacement(device_pod, view):
        problem = f"has no other Node by CVK's check: {why}"
        fix = "loosen its placement, or add a Node that meets it."
        yield device_pod.blocker(Reason.NO_REPLACEMENT, problem, fix)
    elif view.in_doubt and _why_no_replacement(device_pod, view.avoiding_doubt()):
        raise view.doubt()
    device_pod.snapshot.require_whole(device_pod.pod.namespace, ResourceKind.PODS)


def _why_no_replacement(device_pod: DevicePod, view: View) -> str | None:
    drained = draining(view, device_pod.pod.node)
    if group := device_pod.snapshot.pod_table.group_of(device_pod.pod):
        drained.change(group, device_pod.pod.node, -1)
    excluded = cvk_exclusions(running_candidate(device_pod.pod), drained)
    is_stranded = excluded and not scheduler.remaining(drained, excluded)
    return scheduler.summary(drained, excluded) if is_stranded else None


def check_pdbs(
    device_pod: DevicePod, step_limit: StepLimit, *, is_moving: bool
) -> Iterator[Obstacle]:
    """`is_moving` says that a drain has used up its budget, and will give that back."""
    invalid = list(device_pod.snapshot.invalid_pdbs[device_pod.pod.namespace])
    lookups = Lookups(device_pod.snapshot, device_pod.pod.namespace)
    lookups.require(ResourceKind.PDBS)
    lookups.require_whole(ResourceKind.PDBS)
    device_pod.require_whole()
    for pdb in invalid:
        problem = f"shares its namespace with {pdb.title}, whose selector is not valid."
        yield device_pod.blocker(Reason.PDB_INVALID, problem, "fix or delete that PDB.")
    selecting = lookups.pdbs_selecting(device_pod.pod.shape.labels, step_limit)
    matching = [each for each in selecting if each not in invalid]
    if not matching:
        fix = "create one that selects it, with maxUnavailable: 1."
        yield device_pod.blocker(Reason.PDB_MISSING, "has no PodDisruptionBudget.", fix)
    elif len(matching) > 1:
        names = named(sorted(each.name for each in matching))
        yield device_pod.blocker(Reason.PDB_OVERLAP, f"is under the PDBs {names}.", "keep one.")
    elif is_moving and not never_evicts(matching[0]):
        return
    elif trouble := _pdb_trouble(device_pod, matching[0], PdbCase(lookups, step_limit=step_limit)):
        problem = f"is under {matching[0].title}, which {trouble[0]}."
        yield device_pod.blocker(Reason.PDB_UNHEALTHY, problem, trouble[1])


def _pdb_trouble(device_pod: DevicePod, pdb: Pdb, case: PdbCase) -> tuple[str, str] | None:
    status, snapshot = pdb.status, device_pod.snapshot
    loosen = "make maxUnavailable: 1 the PDB's only limit."
    more_room = f"{case.more_replicas(device_pod.chain[-1])}, or {loosen}"
    if never_evicts(pdb):
        more_room = loosen
    elif status is not None and status.current_healthy < status.expected_pods:
        more_room = "get all its Pods ready. `cvk-guard explain` says why one is Pending."
    elif pdb.max_unavailable:
        more_room = "narrow its selector to Pods whose owners have a scale, and get them ready."
    if status is None and snapshot.from_files and pdb.selector is not None:
        # A manifest has no status, so every Pod is taken as healthy.
        groups = snapshot.pod_table.by_labels.candidates(device_pod.pod.namespace, pdb.selector)
        selected = (each for each in groups if selects(pdb.selector, each.shape.labels))
        pods = sum(sum(each.nodes.values()) for each in selected)
        if disruptions_allowed(pdb, pods) < 1:
            return f"allows no eviction of {counted(pods, 'Pod')} ({terms_of(pdb)})", more_room
        obstacle = next(lasting_obstacles(case, pdb), None) or temporary_obstacle(case, pdb)
        return (obstacle.problem, f"{obstacle.fix}.") if obstacle else None
    if status is not None and status.is_being_deleted:
        return "is being deleted", "create it again."
    if status is None or not status.is_current:
        return "the disruption controller has not caught up with", "try again in a moment."
    if (
        status.disruptions_allowed < 1
        or not status.desired_healthy <= status.current_healthy <= status.expected_pods
        or status.expected_pods < 1
    ):
        return (
            f"allows {counted(status.disruptions_allowed, 'disruption')} ({terms_of(pdb)}; "
            f"{status.current_healthy} healthy of {status.expected_pods} expected, "
            f"{status.desired_healthy} needed)"
        ), more_room
    return None


def drained_chain(device_pod: DevicePod) -> list[Workload]:
    """As far up as CVK goes: a ReplicaSet, and its Deployment."""
    kinds = (POD, REPLICA_SET, DEPLOYMENT)
    chain = []
    for workload, kind in zip(device_pod.chain, kinds, strict=False):
        if workload.kind is not kind:
            break
        chain.append(workload)
    return chain


def _fix(remedy: str, culprit: Workload, chain: list[Workload], after_the_template: str) -> str:
    if culprit is chain[-1]:
        return f"{remedy}."
    if not culprit.is_pod:
        return "finish the rollout: the Pod is of an earlier template."
    # A Deployment never changes a ReplicaSet's template, so that is what the Pod was made of.
    if chain[-1].kind is DEPLOYMENT:
        return after_the_template
    return f"delete the Pod, which may be out of date. If that brings it back, {after_the_template}"


def placement_of(pod: PodSpec) -> object:
    """What CVK's placement digest covers. The order of lists matters."""
    return (
        pod.scheduler_name or DEFAULT_SCHEDULER,
        pod.node_selector,
        pod.affinity.node_affinity.required,
        pod.topology_spread_constraints,
    )
