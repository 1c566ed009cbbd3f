"""Reads `tolerations`, and matches each against the guard taints as the scheduler would."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from webhook.drain.contract import MAINTENANCE_TAINT, UNINITIALIZED_TAINT
from webhook.kube.tolerations import is_added_by_kubernetes, meaning_of, tolerates
from webhook.kube.workload import Workload
from webhook.model.findings import Action, Violation
from webhook.model.objects import Taint
from webhook.model.text import listed, shown
from webhook.rules.base import Rule, Settings, WorkloadCase


class GuardSettings(Settings, frozen=True):
    taints: Annotated[
        tuple[Taint, ...],
        Meta(min_length=1, description="The taints that no workload may tolerate."),
    ] = (MAINTENANCE_TAINT, UNINITIALIZED_TAINT)


def tolerated_guards(workload: Workload, settings: GuardSettings) -> dict[int, list[Taint]]:
    """The guards that each offending toleration matches, by its position."""
    found: dict[int, list[Taint]] = {}
    for index, toleration in enumerate(workload.pod.tolerations):
        if workload.is_pod and is_added_by_kubernetes(toleration):
            continue
        if guards := [taint for taint in settings.taints if tolerates(toleration, taint)]:
            found[index] = guards
    return found


def check(case: WorkloadCase, settings: GuardSettings) -> Iterator[Violation]:
    workload = case.workload
    for index, guards in tolerated_guards(workload, settings).items():
        toleration = workload.pod.tolerations[index]
        if toleration.key or toleration.operator != "Exists":
            tolerated = f"the guard taint {listed(shown(str(taint)) for taint in guards)}"
            fix = "remove this toleration."
        else:
            tolerated = f"every {toleration.effect} taint" if toleration.effect else "every taint"
            fix = "remove this toleration, or give it the key of the taint that you need."
        yield Violation(
            path=workload.spec_path(f"tolerations[{index}]"),
            problem=f"tolerates {tolerated}, so the Pod could start on a device that is "
            f"{'not set up yet' if guards == [UNINITIALIZED_TAINT] else 'in maintenance'}.",
            fix=fix + case.off_device_hint,
            value=meaning_of(toleration),
        )


RULE = Rule(
    id="guard-toleration",
    finds="a toleration that matches a guard taint, wildcards included",
    why="CVK taints a device while it is being enrolled or upgraded. The taint keeps away only "
    "Pods that do not tolerate it.",
    default=Action.DENY,
    settings=GuardSettings,
    on_workload=check,
)
