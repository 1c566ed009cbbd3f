"""What a RuntimeClass adds to a Pod's placement."""

from msgspec.structs import replace

from webhook.core.model.cluster import RuntimeClass
from webhook.core.model.errors import MissingStateError
from webhook.core.model.objects import PodSpec
from webhook.core.snapshot.lookups import Lookups


def with_runtime_class(pod: PodSpec, lookups: Lookups) -> PodSpec | None:
    """The spec as the scheduler will see it, or None when its class is not known."""
    if not pod.runtime_class_name:
        return pod
    try:
        return merged(pod, lookups.runtime_class(pod.runtime_class_name))
    except MissingStateError:
        return None


def merged(pod: PodSpec, added: RuntimeClass) -> PodSpec:
    return replace(
        pod,
        node_selector={**added.node_selector, **pod.node_selector},
        overhead=pod.overhead or added.overhead,
        tolerations=pod.tolerations + added.tolerations,
    )
