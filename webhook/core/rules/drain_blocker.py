"""Says why a workload has no drain-safe label. Setting the label to `"false"` silences it."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.core.cvk.contract import blockers, doubts, kind_blocker
from webhook.core.cvk.label import DRAIN_SAFE, selector_names_label
from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import Rule, Settings, WorkloadCase


def check(case: WorkloadCase, _: Settings) -> Iterator[Violation]:
    workload = case.workload
    if DRAIN_SAFE in workload.labels:
        return
    if not workload.kind.is_drainable and not case.targets_devices:
        return
    # When the kind itself cannot be drained, fixing its fields would not help.
    wrong_kind = kind_blocker(workload)
    causes = [wrong_kind] if wrong_kind else [*blockers(workload), *doubts(workload)]
    outcome = f"so this {workload.kind.name} gets no drain-safe label and would block an upgrade."
    for cause in causes:
        yield replace(
            cause,
            problem=f"{cause.problem}, {outcome}",
            fix=f'{cause.fix}, or accept that with the Pod label {DRAIN_SAFE}: "false".'
            + case.off_device_hint,
        )
    if selector_names_label(workload):
        yield Violation(
            path="spec.selector",
            problem=f"names the label's key, {outcome}",
            fix=f"create it with a selector that does not name {DRAIN_SAFE}.",
            value="selector",
        )


RULE = Rule(
    id="drain-blocker",
    finds="an unlabelled workload that CVK could not drain",
    why="One Pod that cannot be drained blocks the upgrade of the whole device. Kinds other "
    "than Deployment and ReplicaSet never can be, and are reported only when they target devices.",
    default=Action.WARN,
    settings=Settings,
    case=WorkloadCase,
    check=check,
    defers_to_refusals=True,
)
