"""What a RuntimeClass adds to a Pod's placement."""

from msgspec.structs import replace

from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import PodSpec
from webhook.core.snapshot.state import Snapshot


def with_runtime_class(pod: PodSpec, snapshot: Snapshot) -> PodSpec | None:
    """The spec as the scheduler will see it, or None when its class is not known."""
    if not pod.runtime_class_name:
        return pod
    try:
        added = snapshot.runtime_class(pod.runtime_class_name)
    except MissingStateError:
        return None
    return replace(
        pod,
        node_selector={**added.node_selector, **pod.node_selector},
        overhead=pod.overhead or added.overhead,
        tolerations=pod.tolerations + added.tolerations,
    )
