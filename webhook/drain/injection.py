"""When the drain-safe label is added, kept, restored or withdrawn."""

from itertools import chain

from msgspec import Struct

from webhook.drain.contract import blockers, doubts
from webhook.drain.label import (
    DRAIN_SAFE,
    INJECTED,
    WITHDRAWN,
    claims_drain_safe,
    is_annotated,
    may_patch,
)
from webhook.kube.decode import mapping_at, without_nulls
from webhook.kube.patch import set_key
from webhook.kube.workload import Workload
from webhook.model.findings import Violation
from webhook.model.objects import Json


class Injection(Struct, frozen=True):
    patch: tuple[Json, ...] = ()
    # Why our label was withdrawn, when this very request withdraws it.
    withdrawn_for: Violation | None = None


def plan(workload: Workload, old: Workload | None, *, in_scope: bool) -> Injection:
    """The patch for a create, or for an update that changes the template."""
    if not may_patch(workload):
        return Injection()
    label = workload.labels.get(DRAIN_SAFE)
    annotated = is_annotated(workload) or is_annotated(old)
    if label is not None and not (label == "true" and annotated):
        return Injection(_patch(workload, label, annotation=None))

    had_our_label = old is not None and annotated and claims_drain_safe(old)
    if old and had_our_label and label is None and _same_but_for_label(workload, old):
        # Whatever the policy says by now: leaving the label off would start a rollout.
        return Injection(_patch(workload, "true", annotation="true"))

    obstacle = next(chain(blockers(workload), doubts(workload)), None) if in_scope else None
    if in_scope and obstacle is None:
        taken_over = label is not None and not is_annotated(workload)
        return Injection(() if taken_over else _patch(workload, "true", annotation="true"))
    if not annotated:
        return Injection()
    losing_label = label is not None or had_our_label
    return Injection(_patch(workload, None, WITHDRAWN), obstacle if losing_label else None)


def _patch(workload: Workload, label: str | None, annotation: str | None) -> tuple[Json, ...]:
    return (
        *set_key(workload.raw, workload.label_steps(DRAIN_SAFE), label),
        *set_key(workload.raw, ("metadata", "annotations", INJECTED), annotation),
    )


def _same_but_for_label(new: Workload, old: Workload) -> bool:
    return _without_label(new) == _without_label(old)


def _without_label(workload: Workload) -> Json:
    template = without_nulls(mapping_at(workload.raw, workload.kind.template))
    labels = {key: value for key, value in workload.labels.items() if key != DRAIN_SAFE}
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
