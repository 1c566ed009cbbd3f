"""A cordoned Node takes only Pods that tolerate being unschedulable."""

from collections.abc import Iterator

from webhook.core.kube.tolerations import tolerates
from webhook.core.model.objects import Taint
from webhook.core.scheduling.candidate import Candidate
from webhook.core.scheduling.filters.base import Exclusion
from webhook.core.scheduling.view import View

UNSCHEDULABLE = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


def exclusions(pod: Candidate, view: View) -> Iterator[Exclusion]:
    if view.cordoned and not any(tolerates(each, UNSCHEDULABLE) for each in pod.spec.tolerations):
        yield Exclusion(view.cordoned, "node(s) were unschedulable", lambda _: "is cordoned")
