"""A Pod on its way onto a device that carries a guard taint, whatever the Pod tolerates."""

from collections.abc import Iterator

from webhook.core.model.findings import Action, Violation
from webhook.core.rules.base import FenceCase, Rule, Settings
from webhook.core.util.text import listed, quoted, shown


def check(case: FenceCase, _: Settings) -> Iterator[Violation]:
    device = case.device()
    guards = {(guard.key, guard.effect) for guard in case.guards}
    carried = [t for t in device.taints if (t.key, t.effect) in guards] if device else []
    if not carried:
        return
    if case.binder is None:
        held = "The Pod cannot be created until the taint is gone."
        fix = "wait, or remove nodeName so that the scheduler can pick another Node."
    else:
        held = (
            "The Pod is held back and not sent elsewhere, so it may stay Pending until the taint "
            "is gone."
        )
        fix = "wait, or remove the workload's guard toleration so that its Pods go elsewhere."
    yield Violation(
        path=case.path,
        problem=f"{quoted(case.node_name)} is a device under the guard "
        f"{listed(shown(str(taint)) for taint in carried)}. {held}",
        fix=fix,
        value=case.node_name,
    )


RULE = Rule(
    id="fenced-device",
    finds="a Pod put on a device that carries a guard taint, by nodeName or a Binding",
    why="A taint stops only Pods that meet the scheduler and do not tolerate it. This stops the "
    "rest, old and excepted workloads included. The guards are those of guard-toleration.",
    default=Action.DENY,
    settings=Settings,
    case=FenceCase,
    check=check,
)
