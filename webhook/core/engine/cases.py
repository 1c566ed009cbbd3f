"""A workload in each form that a rule may ask for."""

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.admit import pdbs
from webhook.core.engine.context import Cases, ReviewContext
from webhook.core.model.workload import Workload
from webhook.core.rules.base import FenceCase, WorkloadCase
from webhook.core.scheduling.placement_case import PlacementCase


def cases_of(context: ReviewContext, workload: Workload, *, gains_label: bool = False) -> Cases:
    cases: Cases = {WorkloadCase: context.workload_case(workload)}
    if workload.names_a_node and workload.is_pod:
        cases[FenceCase] = context.fence_case(workload.pod.node_name, "spec.nodeName")
    if context.is_drain_safe(workload):
        path = "spec.template.metadata.labels"
        cases[PdbCase] = pdbs.case_of(context, path, workload=workload, gains_label=gains_label)
    if not workload.bound:
        namespace = context.request.namespace
        cases[PlacementCase] = PlacementCase(
            workload, namespace, context.snapshot, context.policy.devices
        )
    return cases
