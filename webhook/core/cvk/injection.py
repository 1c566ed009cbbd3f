"""When the drain-safe label is added, kept, restored or withdrawn."""

from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.cvk.contract import blockers, doubts
from webhook.core.cvk.label import (
    DRAIN_SAFE,
    INJECTED,
    WITHDRAWN,
    claims_drain_safe,
    is_annotated,
    may_patch,
)
from webhook.core.kube.decode import mapping_at, without_nulls
from webhook.core.kube.patch import set_key
from webhook.core.model.findings import Violation
from webhook.core.model.objects import Json
from webhook.core.model.workload import Workload


class Injection(Struct, frozen=True):
    """What our label and our annotation are to be. None means absent."""

    label: str | None
    annotation: str | None
    # Why our label was withdrawn, when this very request withdraws it.
    withdrawn_for: Violation | None = None

    def patch_for(self, workload: Workload) -> tuple[Json, ...]:
        return (
            *set_key(workload.raw, workload.label_steps(DRAIN_SAFE), self.label),
            *set_key(workload.raw, ("metadata", "annotations", INJECTED), self.annotation),
        )

    def adds_label_to(self, workload: Workload) -> bool:
        return self.label not in (None, workload.labels.get(DRAIN_SAFE))

    def applied_to(self, workload: Workload) -> Workload:
        annotations = _with(workload.meta.annotations, INJECTED, self.annotation)
        meta = replace(workload.meta, annotations=annotations)
        return replace(workload, meta=meta, labels=_with(workload.labels, DRAIN_SAFE, self.label))


_OURS = Injection("true", "true")


def plan(
    workload: Workload, old: Workload | None, *, in_scope: bool, may_add: bool
) -> Injection | None:
    """For a create, or for an update that changes the template. None leaves it alone.

    Without `may_add`, no workload gains the label, but one that has it is still looked after.
    """
    if not may_patch(workload):
        return None
    label = workload.labels.get(DRAIN_SAFE)
    annotated = is_annotated(workload) or is_annotated(old)
    if label is not None and not (label == "true" and annotated):
        return Injection(label, None)

    had_our_label = old is not None and annotated and claims_drain_safe(old)
    if old and had_our_label and label is None and _same_but_for_label(workload, old):
        # Whatever the policy says by now: leaving the label off would start a rollout.
        return _OURS

    obstacle = next(chain(blockers(workload), doubts(workload)), None) if in_scope else None
    if in_scope and obstacle is None:
        if label is not None and not is_annotated(workload):
            return None  # The author has taken the claim over.
        if old and DRAIN_SAFE not in old.labels and _same_but_for_label(workload, old):
            # As when we are asked again, and a later webhook has undone the change that we saw.
            return Injection(None, old.meta.annotations.get(INJECTED))
        return _OURS if may_add or label else None
    if not annotated:
        return None
    losing_label = label is not None or had_our_label
    return Injection(None, WITHDRAWN, obstacle if losing_label else None)


def _with(mapping: Json, key: str, value: str | None) -> Json:
    others = {name: item for name, item in mapping.items() if name != key}
    return others if value is None else {**others, key: value}


def _same_but_for_label(new: Workload, old: Workload) -> bool:
    return _without_label(new) == _without_label(old)


def _without_label(workload: Workload) -> Json:
    template = without_nulls(mapping_at(workload.raw, workload.kind.template))
    labels = _with(workload.labels, DRAIN_SAFE, None)
    return {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
