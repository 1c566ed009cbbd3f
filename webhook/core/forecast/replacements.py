"""The Pod that a ReplicaSet would make today, and whether it could be made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from webhook.core.cvk.contract import blockers
from webhook.core.cvk.label import claims_drain_safe
from webhook.core.forecast.eligibility import DevicePod, placement_of
from webhook.core.kube import limit_ranges, quotas
from webhook.core.kube.demand import demand_of
from webhook.core.kube.quantities import format_thousandths
from webhook.core.model.cluster import Amounts, Quota, ResourceKind
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import PodSpec
from webhook.core.model.obstacles import Obstacle, Outcome, Reason
from webhook.core.model.readings import DryRun, Fetched
from webhook.core.model.text import listed, quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.scheduling.candidate import Candidate, candidate_of, running_candidate
from webhook.core.scheduling.preemption import BUILT_IN_PRIORITIES, priority_of
from webhook.core.snapshot.state import Key, Snapshot, as_workload

# What is unchecked when nothing shows that a replacement would be admitted.
ADMISSION_CHECK = "admission"
_MOST_KEPT = 2000
_POD_SECURITY = "pod-security.kubernetes.io/enforce"


@dataclass(eq=False)
class Replacement:
    """One for each ReplicaSet."""

    pod: Candidate
    owner: str
    min_ready_seconds: int = 0
    # True when something that we cannot see has changed the running Pod, and may change this one.
    is_a_guess: bool = False
    # Why CVK would not drain it in its turn.
    undrainable: str = ""
    notes: list[Obstacle] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    # What its template requests.
    asked: Amounts = field(default_factory=dict)


def more_room(pod: Candidate, asked: Amounts, why: str) -> str:
    """The fix for a Pod that has no Node. `why` is the scheduler's summary."""
    added = pod.demand.scheduler.keys() - asked.keys()
    if lacking := sorted(shown(name) for name in added if f"Insufficient {name}" in why):
        return (
            f"its template asks for no {listed(lacking)}, so remove the LimitRange's default or "
            "the webhook that adds it, and delete any Pod that is Pending for it."
        )
    return "make room on another Node, or loosen its placement."


class Replacements:
    def __init__(self, snapshot: Snapshot, fetched: Fetched) -> None:
        self._snapshot = snapshot
        self._fetched = fetched
        self._known: dict[Key, Replacement] = {}

    def of(self, device_pod: DevicePod) -> Replacement:
        """For a Pod whose ReplicaSet is known."""
        key = device_pod.pod.namespace, device_pod.chain[1].name
        if key not in self._known:
            self._known[key] = self._made(device_pod, self._fetched.dry_runs.get(key, DryRun()))
        return self._known[key]

    def forget_if_many(self) -> None:
        """Between two devices, so that a scan does not hold one for every ReplicaSet."""
        if len(self._known) > _MOST_KEPT:
            self._known.clear()

    def _made(self, device_pod: DevicePod, dry_run: DryRun) -> Replacement:
        running, template = running_candidate(device_pod.pod), device_pod.chain[1]
        made = Replacement(running, device_pod.owner, device_pod.chain[-1].pace.min_ready_seconds)
        made.asked = demand_of(template.pod).scheduler
        if dry_run.pod is not None:
            made.pod = running_candidate(dry_run.pod)
            made.undrainable = _why_undrainable(as_workload(dry_run.pod), template)
        else:
            self._model(made, template)
            for cause, fix in self._objections(made, template):
                _note(made, Reason.NOT_CREATED, f"cannot be created: {cause}.", fix)
            self._add_dry_run(made, dry_run)
        if gates := [
            quoted(each.name)
            for each in made.pod.spec.scheduling_gates or template.pod.scheduling_gates
        ]:
            problem = f"is not scheduled until something removes its gate {listed(gates[:3])}."
            _note(made, Reason.GATED, problem, "remove schedulingGates from the template.")
        if made.pod.spec.resource_claims or made.pod.spec.workload_ref is not None:
            problem = "has resourceClaims or a workloadRef, and where those fit is not modelled."
            _note(made, Reason.GATED, problem, "move it by hand first.", Outcome.MAY_STALL)
        if feature := made.pod.spec.needed_feature or template.pod.needed_feature:
            problem = f"has {feature}, and which Nodes declare that feature is not modelled."
            _note(made, Reason.GATED, problem, "remove it: CVK declares none.", Outcome.MAY_STALL)
        return made

    def _model(self, made: Replacement, template: Workload) -> None:
        running, snapshot = made.pod, self._snapshot
        try:
            modelled = candidate_of(template, running.namespace, snapshot)
        except MissingStateError:
            # Its RuntimeClass is gone or unknown, and `_objections` says which.
            return
        tolerations = tuple(dict.fromkeys(running.spec.tolerations + modelled.spec.tolerations))
        spec = replace(modelled.spec, tolerations=tolerations, priority=running.spec.priority or 0)
        try:
            priority = priority_of(template.pod, snapshot)
            spec = replace(
                spec, priority=priority.value, preemption_policy=priority.preemption_policy
            )
        except MissingStateError:
            spec = replace(spec, preemption_policy=running.spec.preemption_policy)
        demand = modelled.demand
        if _larger(running.demand.scheduler, demand.scheduler) != demand.scheduler:
            made.is_a_guess = True
            demand = replace(
                demand,
                scheduler=_larger(running.demand.scheduler, demand.scheduler),
                cvk=_larger(running.demand.cvk, demand.cvk),
            )
        made.pod = Candidate(running.namespace, modelled.labels, spec, demand)

    def _objections(self, made: Replacement, template: Workload) -> Iterator[tuple[str, str]]:
        namespace, spec = made.pod.namespace, template.pod
        priority = (
            "" if spec.priority_class_name in BUILT_IN_PRIORITIES else spec.priority_class_name
        )
        # Kubernetes makes the account `default` again.
        account = "" if spec.service_account_name == "default" else spec.service_account_name
        for plural, kind, key in (
            (ResourceKind.PRIORITY_CLASSES, "PriorityClass", ("", priority)),
            (ResourceKind.RUNTIME_CLASSES, "RuntimeClass", ("", spec.runtime_class_name)),
            (ResourceKind.SERVICE_ACCOUNTS, "ServiceAccount", (namespace, account)),
        ):
            if key[1] and self._is_gone(made, plural, key):
                yield f"{kind} {quoted(key[1])} does not exist", "create it, or name another."
        try:
            self._snapshot.require_all_of(ResourceKind.LIMIT_RANGES, namespace)
        except MissingStateError as error:
            made.unchecked.append(Unchecked(ADMISSION_CHECK, str(error)))
        for limit_range in self._snapshot.limit_ranges(namespace):
            for cause in limit_ranges.objections(made.pod.spec, limit_range):
                yield cause, "change the template's resources, or the LimitRange."
        for quota in self._quotas(made):
            if keys := list(quotas.not_given(made.pod.spec, quota)):
                cause = f"ResourceQuota {quoted(quota.name)} needs {listed(keys)} of each container"
                yield cause, "add that to the template, or change the quota."

    def _is_gone(self, made: Replacement, plural: str, key: Key) -> bool:
        snapshot = self._snapshot
        try:
            snapshot.require(plural)
            snapshot.require_whole_object(plural, key)
            # A dump with none of a kind more likely left it out.
            if snapshot.from_files and not snapshot.records[plural]:
                raise MissingStateError(f"{plural} are not among the manifests")
        except MissingStateError as error:
            made.unchecked.append(Unchecked(ADMISSION_CHECK, str(error)))
            return False
        return key not in snapshot.records[plural]

    def _add_dry_run(self, made: Replacement, dry_run: DryRun) -> None:
        if made.notes:
            return
        fix = "change the template so that its Pods are admitted."
        if dry_run.refusal:
            _note(made, Reason.NOT_CREATED, f"is refused in a dry run: {dry_run.refusal}.", fix)
        elif dry_run.failure:
            problem = f"fails in a dry run: {dry_run.failure}."
            _note(made, Reason.NOT_CREATED, problem, "fix that first.", Outcome.MAY_STALL)
        else:
            level = (self._snapshot.labels_of(made.pod.namespace) or {}).get(_POD_SECURITY)
            security = f"Pod Security ({shown(level)})" if level else "Pod Security"
            why = dry_run.unknown or self._fetched.no_dry_run
            reason = f"no dry run shows that {security} and webhooks admit a replacement: {why}"
            made.unchecked.append(Unchecked(ADMISSION_CHECK, reason))

    def _quotas(self, made: Replacement) -> list[Quota]:
        namespace = made.pod.namespace
        try:
            self._snapshot.require_all_of(ResourceKind.QUOTAS, namespace)
        except MissingStateError as error:
            made.unchecked.append(Unchecked(ADMISSION_CHECK, str(error)))
            return []
        return list(self._snapshot.resource_limits[ResourceKind.QUOTAS, namespace])

    def past_a_quota(self, device_pods: list[DevicePod]) -> Iterator[tuple[DevicePod, Obstacle]]:
        """In this order. Each evicted Pod frees its share, and its replacement takes its own."""
        used: dict[Key, Counter[str]] = {}
        for device_pod in device_pods:
            made, namespace = self.of(device_pod), device_pod.pod.namespace
            for quota in self._quotas(made):
                if (namespace, quota.name) not in used:
                    used[namespace, quota.name] = self._used(namespace, quota)
                total, share = used[namespace, quota.name], quotas.share_of(made.pod.spec, quota)
                total.subtract(quotas.share_of(device_pod.pod.shape.spec, quota))
                total.update(share)
                exceeded = [
                    name for name in share if share[name] and total[name] > quota.hard[name]
                ]
                if exceeded:
                    yield device_pod, _over_quota(device_pod, quota, exceeded[0], total)

    def _used(self, namespace: str, quota: Quota) -> Counter[str]:
        used = Counter(quota.used)
        for spec in self._specs_by_namespace.get(namespace, ()) if quota.used is None else ():
            used.update(quotas.share_of(spec, quota))
        return used

    @cached_property
    def _specs_by_namespace(self) -> dict[str, list[PodSpec]]:
        found: dict[str, list[PodSpec]] = {}
        for pod in self._snapshot.records[ResourceKind.PODS].values():
            if not pod.has_finished:
                found.setdefault(pod.namespace, []).append(pod.shape.spec)
        return found


def _over_quota(device_pod: DevicePod, quota: Quota, name: str, total: Amounts) -> Obstacle:
    resource = name.rpartition(".")[2]
    return Obstacle(
        Reason.NOT_CREATED,
        f"The replacement of Pod {device_pod.title} would bring {shown(name)} to "
        f"{format_thousandths(resource, total[name])}, and ResourceQuota {quoted(quota.name)} "
        f"allows {format_thousandths(resource, quota.hard[name])}.",
        "raise the quota, or free some of it.",
        Outcome.STALLS,
        device_pod.owner,
    )


def _note(
    made: Replacement, kind: Reason, problem: str, fix: str, outcome: Outcome = Outcome.STALLS
) -> None:
    made.notes.append(
        Obstacle(kind, f"A new Pod of {made.owner} {problem}", fix, outcome, made.owner)
    )


def _why_undrainable(pod: Workload, template: Workload) -> str:
    if cause := next(blockers(pod), None):
        return f"its {cause.path} {cause.problem}"
    if placement_of(pod.pod) != placement_of(template.pod):
        return "its placement differs from its template's"
    return "" if claims_drain_safe(pod) else "it is not labelled drain-safe"


def _larger(one: Amounts, other: Amounts) -> Amounts:
    return other | {name: amount for name, amount in one.items() if amount > other.get(name, 0)}
