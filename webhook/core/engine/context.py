"""One request, in each form that a rule may ask for."""

from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

from webhook.core.cvk.injection import Injection, plan
from webhook.core.cvk.label import claims_drain_safe, is_annotated, is_labelled_kind
from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.model.decision import IN_SCOPE, Scope
from webhook.core.model.findings import Unchecked
from webhook.core.model.objects import Taint
from webhook.core.model.readings import NOTHING_FETCHED, Fetched
from webhook.core.model.request import Request
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy, RuleSet
from webhook.core.policy.exemptions import placement_scope
from webhook.core.rules import guard_toleration, scheduler_name
from webhook.core.rules.base import FenceCase, WorkloadCase
from webhook.core.scheduling.devices import mistyped_labels
from webhook.core.scheduling.placement_case import ADMISSION_STEPS, PlacementCase
from webhook.core.snapshot.lookups import Lookups
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.step_limit import StepLimit

# The object in each form that a rule may ask for, by the form's type.
Cases = dict[type, Any]


class ReviewContext:
    """One request, with all that it is judged by."""

    def __init__(
        self,
        request: Request,
        policy: Policy,
        snapshot: Snapshot,
        now: datetime,
        fetched: Fetched = NOTHING_FETCHED,
    ) -> None:
        self.request = request
        self.policy = policy
        self.snapshot = snapshot
        self.lookups = Lookups(snapshot, request.namespace, fetched.recorded)
        self.now = now
        self.fetched = fetched
        # By the id of a workload, which its case keeps alive.
        self._workload_cases: dict[int, WorkloadCase] = {}
        self._scopes: dict[int, Scope] = {}

    @cached_property
    def _configured(self) -> tuple[RuleSet, list[Unchecked]]:
        return self.policy.rules_for(self.request, self.snapshot)

    @property
    def today(self) -> date:
        return self.now.astimezone(UTC).date()

    @property
    def rules(self) -> RuleSet:
        return self._configured[0]

    @property
    def unapplied(self) -> tuple[Unchecked, ...]:
        """The rules that an override might have changed, had we known the namespace's labels."""
        return tuple(self._configured[1])

    def workload_case(self, workload: Workload) -> WorkloadCase:
        if id(workload) not in self._workload_cases:
            devices, skipped = self.policy.devices, self._skipped_manager
            schedulers = self.rules[scheduler_name.RULE.id].settings.allowed
            self._workload_cases[id(workload)] = WorkloadCase(
                workload, devices, self.lookups, self.request, self._guards, skipped, schedulers
            )
        return self._workload_cases[id(workload)]

    @property
    def _guards(self) -> tuple[Taint, ...]:
        guards: tuple[Taint, ...] = self.rules[guard_toleration.RULE.id].settings.taints
        return guards

    @cached_property
    def _skipped_manager(self) -> str | None:
        policy = self.policy
        skipped = (each for each in self.request.field_managers if each in policy.skipped_managers)
        return next(skipped, None) if policy.spec.inject.drain_safe else None

    def fence_case(self, node_name: str, path: str, binder: str | None = None) -> FenceCase:
        guards, devices = self._guards, self.policy.devices
        return FenceCase(node_name, path, binder, guards, devices, self.lookups, self.now)

    def pdb_case(self, path: str, **arriving: Any) -> PdbCase:
        devices, dry_run = self.policy.devices, self.request.dry_run
        return PdbCase(self.lookups, path, self.is_drained, dry_run, devices=devices, **arriving)

    def placement_case(self, workload: Workload, steps: float = ADMISSION_STEPS) -> PlacementCase:
        namespace, devices = self.request.namespace, self.policy.devices
        return PlacementCase(workload, namespace, self.snapshot, devices, steps)

    def cases_of(self, workload: Workload, *, gains_label: bool = False) -> Cases:
        """The workload in each form that a rule may ask for."""
        case = self.workload_case(workload)
        cases: Cases = {WorkloadCase: case}
        if workload.names_a_node and workload.is_pod:
            cases[FenceCase] = self.fence_case(workload.pod.node_name, "spec.nodeName")
        if self.is_drain_safe(workload):
            cases[PdbCase] = PdbCase(
                self.lookups,
                "spec.template.metadata.labels",
                dry_run=self.request.dry_run,
                workload=workload,
                gains_label=gains_label,
                devices=self.policy.devices,
                could_land=case.may_have_a_device,
                # Who sets the label has asked for devices.
                can_be_kept_off=lambda: is_annotated(workload) and case.can_be_kept_off,
            )
        if not workload.bound:
            cases[PlacementCase] = self.placement_case(workload)
        return cases

    def cases_out_of_scope(self, workload: Workload) -> Cases:
        """Placement advice only, if it was asked for or a typo may be all that keeps it out."""
        request = self.request
        is_asked = request.dry_run and request.asks_about_placement
        has_a_typo = not request.skips_advice and mistyped_labels(workload.pod, self.policy.devices)
        if not (is_asked or has_a_typo) or workload.bound or self.workload_case(workload).excesses:
            return {}
        return {PlacementCase: self.placement_case(workload)}

    def scope_of(self, workload: Workload) -> Scope:
        if id(workload) not in self._scopes:
            case = self.workload_case(workload)
            self._scopes[id(workload)] = placement_scope(case, self.policy, self.rules)
        return self._scopes[id(workload)]

    def is_drain_safe(self, workload: Workload) -> bool:
        return (
            claims_drain_safe(workload)
            and is_labelled_kind(workload)
            and self.scope_of(workload) in IN_SCOPE
        )

    def is_drained(self, workload: Workload, step_limit: StepLimit) -> bool:
        """Whether CVK might one day evict its Pods."""
        case = self.workload_case(workload)
        return self.is_drain_safe(workload) and case.could_land(case.reach_within(step_limit))

    def plan_label(
        self, workload: Workload, old: Workload | None, scope: Scope, *, may_add: bool = True
    ) -> Injection | None:
        spec = self.policy.spec
        # In `observe` a label that we added earlier is looked after. Its loss would be a rollout.
        has_it = old is not None and claims_drain_safe(old)
        adds = spec.inject.drain_safe and (spec.mode != "observe" or has_it)
        may_add = may_add and adds and not self._skipped_manager
        return plan(workload, old, in_scope=scope in IN_SCOPE, may_add=may_add)
