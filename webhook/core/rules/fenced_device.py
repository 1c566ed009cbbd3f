"""A Pod on its way onto a device that is guarded or being reloaded, whatever the Pod tolerates."""

from collections.abc import Iterator

from webhook.core.cvk.reloads import holds_on
from webhook.core.model.findings import Action, Violation
from webhook.core.model.text import listed, quoted, shown
from webhook.core.rules.base import FenceCase, Rule, Settings


def check(case: FenceCase, _: Settings) -> Iterator[Violation]:
    device = case.device()
    if device is None:
        return
    guards = {(guard.key, guard.effect) for guard in case.guards}
    if carried := [shown(str(t)) for t in device.taints if (t.key, t.effect) in guards]:
        fix = "remove the workload's guard toleration so that its Pods go elsewhere"
        yield _held(case, f"under the guard {listed(carried)}", "the taint is gone", fix)
    elif hold := next(holds_on(case.node_name, case.lookups, case.now), None):
        fix = "ask the network operator to cancel the reload, or to delete it if it is not wanted"
        yield _held(case, f"that is to be reloaded: {hold}", "the reload is over", fix)


def _held(case: FenceCase, why: str, until: str, fix: str) -> Violation:
    held = f"is held back and not sent elsewhere, so it may stay Pending until {until}"
    if case.binder is None:
        held = f"cannot be created until {until}"
        fix = "remove nodeName so that the scheduler can pick another Node"
    return Violation(
        path=case.path,
        problem=f"{quoted(case.node_name)} is a device {why}. The Pod {held}.",
        fix=f"wait, or {fix}.",
        value=case.node_name,
    )


RULE = Rule(
    id="fenced-device",
    finds="a Pod put on a device that carries a guard taint or is being reloaded by hand",
    why="A taint stops only Pods that meet the scheduler and do not tolerate it. This stops the "
    "rest, old and excepted workloads included. The guards are those of guard-toleration.",
    default=Action.DENY,
    settings=Settings,
    case=FenceCase,
    check=check,
)
