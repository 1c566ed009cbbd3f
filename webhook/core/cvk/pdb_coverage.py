"""Which budgets cover which drain-safe workloads, once a request has been stored.

The same questions are asked whichever side arrives: a workload, a budget or an autoscaler.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from webhook.core.kube.selectors import cost_of, selects
from webhook.core.model.cluster import Autoscaler, Pdb
from webhook.core.model.findings import Violation
from webhook.core.model.objects import Labels, LabelSelector
from webhook.core.model.workload import Workload
from webhook.core.scheduling.view import StepLimit
from webhook.core.snapshot.state import WORKLOAD_RESOURCES, ResourceKind, Snapshot
from webhook.core.util.lazy import lazy

BARE_POD = "bare Pod"
# For all the budget rules of one review together: about 50 ms.
PDB_STEPS = 100_000
_name = attrgetter("name")


@dataclass
class PdbCase:
    snapshot: Snapshot
    namespace: str
    # The field of the arriving object that a finding points at.
    path: str
    is_drain_safe: Callable[[Workload], bool]
    dry_run: bool = False
    # What arrives. Each takes the place of its stored version.
    workload: Workload | None = None
    pdb: Pdb | None = None
    autoscaler: Autoscaler | None = None
    # On an update of a budget, its stored version: the workloads that it leaves matter too.
    former_pdb: Pdb | None = None
    _members: dict[str, dict[str, list[Workload]]] = field(default_factory=dict)
    _totals: dict[str, int] = field(default_factory=dict)
    _selected: dict[bytes, list[Workload]] = field(default_factory=dict)
    _pdbs: dict[int, list[Pdb]] = field(default_factory=dict)
    _step_limit: StepLimit = field(default_factory=lambda: StepLimit(PDB_STEPS, None))

    def coverage(self) -> Iterator[tuple[Workload, list[Pdb]]]:
        """Each drain-safe workload that the request concerns, with all its budgets."""
        for workload in self._drain_safe:
            if id(workload) not in self._pdbs:
                self._pdbs[id(workload)] = self._pdbs_of(workload)
            yield workload, self._pdbs[id(workload)]
        self._require_whole()

    def pairs(self) -> Iterator[tuple[Workload, Pdb]]:
        """When a budget arrives, it answers for itself and not for its neighbours."""
        if self.pdb is None:
            for workload, pdbs in self.coverage():
                yield from ((workload, each) for each in pdbs)
            return
        for workload in self._drain_safe:
            self.snapshot.require(ResourceKind.PDBS)
            if id(workload) in self._under_the_arriving:
                yield workload, self.pdb
        self._require_whole()

    @lazy
    def _drain_safe(self) -> list[Workload]:
        found = []
        for workload in (self.workload,) if self.workload else self._under_the_pdb():
            if self.workload is None:
                self._step_limit.spend(_steps_to_scope(workload))
            if workload.replicas > 0 and self.is_drain_safe(workload):
                found.append(workload)
        return found

    @lazy
    def _under_the_arriving(self) -> set[int]:
        return set(map(id, self.selected(self.pdb)))

    def _require_whole(self) -> None:
        """Called last, so that what was found stands."""
        if self.pdb is not None:
            self.snapshot.require_whole(
                self.namespace, ResourceKind.DEPLOYMENTS, ResourceKind.REPLICA_SETS
            )
        if self._drain_safe:
            self.snapshot.require_whole(self.namespace, ResourceKind.PDBS)

    def members(self, pdb: Pdb) -> dict[str, list[Workload]]:
        """By kind, everything whose Pods the budget counts, drain-safe or not."""
        if pdb.name not in self._members:
            self.snapshot.require(*WORKLOAD_RESOURCES)
            self.snapshot.require_whole(self.namespace, *WORKLOAD_RESOURCES)
            by_kind: dict[str, list[Workload]] = {}
            selected = self.selected(pdb)
            self._step_limit.spend(3 * len(selected))
            for each in selected:
                is_bare = each.is_pod and not each.meta.controller
                if each.replicas or each.kind.name != "DaemonSet":
                    by_kind.setdefault(BARE_POD if is_bare else each.kind.name, []).append(each)
            self._members[pdb.name] = by_kind
        return self._members[pdb.name]

    def smallest_total(self, pdb: Pdb) -> int:
        if pdb.name not in self._totals:
            total = 0
            for members in self.members(pdb).values():
                total += sum(map(self.smallest_size, members))
            self._totals[pdb.name] = total
        return self._totals[pdb.name]

    def autoscaler_of(self, workload: Workload) -> Autoscaler | None:
        if self.autoscaler is not None and workload is self.workload:
            return self.autoscaler
        self.snapshot.require(ResourceKind.AUTOSCALERS)
        self.snapshot.require_whole(self.namespace, ResourceKind.AUTOSCALERS)
        found = list(self.snapshot.autoscalers[self.namespace, workload.kind.name, workload.name])
        self._step_limit.spend(len(found))
        return min(found, key=lambda each: each.min_replicas) if found else None

    def smallest_size(self, workload: Workload) -> int:
        # An autoscaler leaves a workload at zero replicas alone.
        autoscaler = self.autoscaler_of(workload) if workload.replicas else None
        return max(1, autoscaler.min_replicas) if autoscaler else workload.replicas

    def violation(self, problem: str, fix: str, value: Hashable) -> Violation:
        return Violation(
            path=self.path,
            problem=problem,
            fix=fix,
            value=value,
            from_label=True,
            stands_alone=True,
        )

    def selected(self, pdb: Pdb | None) -> list[Workload]:
        if pdb is None or (selector := pdb.selector) is None:
            return []
        key = msgspec.json.encode(selector)
        if key not in self._selected:
            self._selected[key] = self._select(selector)
        return self._selected[key]

    def _select(self, selector: LabelSelector) -> list[Workload]:
        new, found = self.workload, []
        candidates = self.snapshot.pod_makers.candidates(self.namespace, selector)
        self._step_limit.spend((2 + cost_of(selector)) * (1 + len(candidates)))
        for each in candidates:
            is_replaced = new is not None and each.kind is new.kind and each.name == new.name
            if not is_replaced and selects(selector, each.labels):
                found.append(each)
        if new is not None and selects(selector, new.labels):
            found.append(new)
        return sorted(found, key=_title) if len(found) > 1 else found

    def _under_the_pdb(self) -> list[Workload]:
        self.snapshot.require(ResourceKind.DEPLOYMENTS, ResourceKind.REPLICA_SETS)
        selected = self.selected(self.pdb) + self.selected(self.former_pdb)
        return sorted({id(each): each for each in selected}.values(), key=_title)

    def _pdbs_of(self, workload: Workload) -> list[Pdb]:
        self.snapshot.require(ResourceKind.PDBS)
        pdbs = stored_pdbs(self.snapshot, self.namespace, workload.labels, self._step_limit)
        if (arriving := self.pdb) is not None:
            pdbs = [each for each in pdbs if each.name != arriving.name]
            if id(workload) in self._under_the_arriving:
                pdbs.append(arriving)
        pdbs.sort(key=_name)
        return pdbs


def stored_pdbs(
    snapshot: Snapshot, namespace: str, labels: Labels, step_limit: StepLimit
) -> list[Pdb]:
    found = []
    step_limit.spend(len(labels))
    for pdb in snapshot.pdbs.candidates(namespace, labels):
        if pdb.selector is not None:
            step_limit.spend(3 + 2 * cost_of(pdb.selector))
            if selects(pdb.selector, labels):
                found.append(pdb)
    return found


def _steps_to_scope(workload: Workload) -> int:
    pod = workload.pod
    terms = (LabelSelector({}, each.match_expressions) for each in pod.node_terms)
    return 10 + len(pod.node_selector) + len(pod.tolerations) + sum(2 + cost_of(t) for t in terms)


def covers(pdb: Pdb, workload: Workload) -> bool:
    return pdb.selector is not None and selects(pdb.selector, workload.labels)


def _title(workload: Workload) -> tuple[str, str]:
    return workload.kind.name, workload.name
