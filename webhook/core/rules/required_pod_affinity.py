"""Reads the required terms of `podAffinity` and `podAntiAffinity`. Node affinity is fine."""

from collections.abc import Iterator

from webhook.core.model.findings import Action, Violation
from webhook.core.model.objects import PREFERRED, REQUIRED
from webhook.core.rules.base import CelTwin, Rule, Settings, WorkloadCase

_NAMES = {"podAffinity": "Pod affinity", "podAntiAffinity": "Pod anti-affinity"}


def check(case: WorkloadCase, _: Settings) -> Iterator[Violation]:
    for term in case.workload.required_affinity_terms():
        # Required affinity may be to Pods that run on devices only, so it is not told to leave.
        hint = case.off_device_hint if term.side == "podAntiAffinity" else ""
        yield Violation(
            path=term.path,
            problem=f"is required {_NAMES[term.side]}, which stops CVK from draining the device.",
            fix=f"move the term to {PREFERRED}, as {{weight: 100, podAffinityTerm: <the term>}}."
            + hint,
            value=term.value,
        )


RULE = Rule(
    id="required-pod-affinity",
    finds="required Pod affinity or anti-affinity",
    why="CVK cannot tell whether such a Pod would find another Node, so it refuses to drain "
    "it, and the device's upgrade stalls. Preferred affinity and spread constraints are fine.",
    default=Action.DENY,
    settings=Settings,
    case=WorkloadCase,
    check=check,
    cel=CelTwin(
        offences=" + ".join(
            f'pod.?affinity.?{side}.?{REQUIRED}.orValue([]).map(t, [dyn("{side}"), dyn(t)])'
            for side in _NAMES
        ),
        message="required Pod affinity or anti-affinity stops CVK from draining the device. Fix: "
        "make it preferred.",
    ),
)
