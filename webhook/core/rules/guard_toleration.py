"""Reads `tolerations`, and matches each against the guard taints as the scheduler would."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from webhook.core.cvk.contract import MAINTENANCE_TAINT, UNINITIALIZED_TAINT
from webhook.core.kube import cel
from webhook.core.kube.tolerations import (
    ADDED_BY_KUBERNETES,
    is_added_by_kubernetes,
    meaning_of,
    tolerates,
)
from webhook.core.model.findings import Action, Violation
from webhook.core.model.objects import Taint, Toleration
from webhook.core.model.text import listed, quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.rules.base import CelTwin, Rule, Settings, WorkloadCase
from webhook.core.scheduling.candidate import with_runtime_class

_NARROW = ", or give it the key of the taint that you need"


class GuardSettings(Settings, frozen=True):
    taints: Annotated[
        tuple[Taint, ...],
        Meta(
            min_length=1,
            description="The taints that no workload may tolerate. Yours are added to CVK's two.",
        ),
    ] = (MAINTENANCE_TAINT, UNINITIALIZED_TAINT)


def tolerates_a_guard(case: WorkloadCase, settings: GuardSettings) -> bool:
    pod = with_runtime_class(case.workload.pod, case.lookups) or case.workload.pod
    return any(_guards(each, case.workload, settings) for each in pod.tolerations)


def check(case: WorkloadCase, settings: GuardSettings) -> Iterator[Violation]:
    workload, pod = case.workload, case.workload.pod
    for index, toleration in enumerate(pod.tolerations):
        if guards := _guards(toleration, workload, settings):
            narrow = _NARROW if _is_wildcard(toleration) else ""
            yield Violation(
                path=workload.spec_path(f"tolerations[{index}]"),
                problem=_problem(toleration, guards),
                fix=case.fix(f"remove this toleration{narrow}"),
                value=meaning_of(toleration),
            )
    # Kubernetes adds a class's tolerations when it creates the Pod, and never to the template.
    if pod.runtime_class_name and not workload.bound:
        own = set(map(meaning_of, pod.tolerations))
        for toleration in case.lookups.runtime_class(pod.runtime_class_name).tolerations:
            guards = _guards(toleration, workload, settings)
            if guards and meaning_of(toleration) not in own:
                yield Violation(
                    path=workload.spec_path("runtimeClassName"),
                    problem=f"{quoted(pod.runtime_class_name)} {_problem(toleration, guards)}",
                    fix=case.fix("remove runtimeClassName"),
                    value=meaning_of(toleration),
                )


def _guards(toleration: Toleration, workload: Workload, settings: GuardSettings) -> list[Taint]:
    guards = []
    for taint in settings.taints:
        if toleration.key in (taint.key, "") and tolerates(toleration, taint):
            guards.append(taint)
    return [] if guards and workload.is_pod and is_added_by_kubernetes(toleration) else guards


def _is_wildcard(toleration: Toleration) -> bool:
    return not toleration.key and toleration.operator == "Exists"


def _problem(toleration: Toleration, guards: list[Taint]) -> str:
    if _is_wildcard(toleration):
        what = f"every {toleration.effect} taint" if toleration.effect else "every taint"
    else:
        what = f"the guard taint {listed(shown(str(taint)) for taint in guards)}"
    state = "not set up yet" if guards == [UNINITIALIZED_TAINT] else "in maintenance"
    return f"tolerates {what}, so the Pod could start on a device that is {state}."


_MEANING = (
    '[t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), '
    't.?effect.orValue("")]'
)
_ADDED = cel.literal([meaning_of(each) for each in ADDED_BY_KUBERNETES])

RULE = Rule(
    id="guard-toleration",
    finds="a toleration that matches a guard taint, wildcards included",
    why="CVK taints a device while it is being enrolled or upgraded. The taint keeps away only "
    "Pods that do not tolerate it.",
    default=Action.DENY,
    settings=GuardSettings,
    case=WorkloadCase,
    check=check,
    cel=CelTwin(
        offences=f"{cel.TOLERATIONS}.filter(t, <<taints>>.exists(taint, {cel.TOLERATES}))"
        f".map(t, {_MEANING}).filter(m, !({cel.IS_POD} && m in {_ADDED}))",
        message="a toleration matches a guard taint, so the Pod could start on a device in "
        "maintenance. Fix: remove it, or name the taint that you need.",
        caveat=lambda keys: cel.caveat_of_taints(keys.get("taints", ())),
    ),
)
