"""NoSchedule and NoExecute taints rule a Node out. PreferNoSchedule is only a preference."""

from collections.abc import Callable, Iterator
from functools import partial

from webhook.core.kube.tolerations import tolerates
from webhook.core.model.cluster import Node
from webhook.core.model.objects import Taint, Toleration
from webhook.core.model.text import shown
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import NodeSet

HARD_EFFECTS = ("NoSchedule", "NoExecute")


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    # With nodeName no scheduler is asked, and the kubelet checks NoExecute alone.
    effects = ("NoExecute",) if pod.spec.node_name else HARD_EFFECTS
    for taint, nodes in untolerated(pod, view, effects).items():
        yield Exclusion(nodes, "node(s) had untolerated taint(s)", partial(_reason, taint))


def untolerated(
    pod: Candidate,
    view: View,
    effects: tuple[str, ...] = HARD_EFFECTS,
    matches: Callable[[Toleration, Taint], bool] = tolerates,
) -> dict[Taint, NodeSet]:
    tolerations = pod.spec.tolerations
    view.spend(len(view.taints) * (3 + len(tolerations)))
    return {
        taint: nodes
        for taint, nodes in view.taints.items()
        if taint.effect in effects and not any(matches(each, taint) for each in tolerations)
    }


def _reason(taint: Taint, _: Node) -> str:
    return f"has the taint {shown(str(taint))}, which is not tolerated"
