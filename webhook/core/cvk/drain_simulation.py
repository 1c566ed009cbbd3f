"""What CVK does not ask before a drain: whether the replacements would really start."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from webhook.core.cvk.contract import MAINTENANCE_TAINT
from webhook.core.cvk.eligibility import DevicePod
from webhook.core.cvk.replacement import draining
from webhook.core.kube.tolerations import tolerates
from webhook.core.model.objects import Record
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.candidate import running_candidate
from webhook.core.scheduling.preemption import freed_nodes
from webhook.core.scheduling.view import View
from webhook.core.snapshot.pod_table import PodGroup

NO_ROOM, OWNER_SHORT, FENCED = "no-room", "owner-short", "fenced"


class Note(Record, frozen=True):
    kind: str
    message: str


def stalls(device_pods: list[DevicePod], node_name: str, view: View) -> Iterator[Note]:
    """The Pods go one by one, in CVK's order, and each replacement keeps the room that it takes."""
    notes = list(_stalls(device_pods, node_name, view))
    yield from notes
    if not notes and view.in_doubt and any(_stalls(device_pods, node_name, view.avoiding_doubt())):
        raise view.doubt()


def _stalls(device_pods: list[DevicePod], node_name: str, view: View) -> Iterator[Note]:
    drained, table = draining(view, node_name), view.snapshot.pod_table
    for device_pod in device_pods:
        pod = device_pod.pod
        if group := table.group_of(pod):
            drained.change(group, node_name, -1)
        candidate = running_candidate(pod)
        excluded = scheduler.exclusions(candidate, drained)
        if nodes := scheduler.remaining(drained, excluded) & ~view.table.bit(node_name):
            target = view.table.first(nodes)
        elif freed := next(freed_nodes(candidate, drained, excluded), None):
            target = freed
        else:
            yield Note(
                NO_ROOM,
                f"The replacement of Pod {device_pod.title} would stay Pending, and the drain "
                f"would wait for it: {scheduler.summary(drained, excluded)}",
            )
            continue
        drained.change(group or PodGroup(pod.namespace, pod.shape), target.name, 1)


def short_owners(
    device_pods: list[DevicePod], ready: Counter[tuple[str, str, str]]
) -> Iterator[Note]:
    """After each eviction, CVK waits until all the owner's replicas are ready."""
    for device_pod in {each.owner: each for each in device_pods if len(each.chain) > 1}.values():
        namespace, top = device_pod.pod.namespace, device_pod.chain[-1]
        owners = (top, *device_pod.snapshot.owned[namespace, top.kind.name, top.name])
        count = sum(ready[namespace, owner.kind.name, owner.name] for owner in owners)
        # Its own Pods here count, ready or not, since they are replaced.
        count += sum(
            not each.pod.is_ready for each in device_pods if each.owner == device_pod.owner
        )
        if count < top.replicas:
            yield Note(
                OWNER_SHORT,
                f"{device_pod.owner} has {count} of {top.replicas} Pods ready, and after an "
                "eviction the drain would wait for all of them.",
            )


def fenced_replacements(device_pod: DevicePod) -> Iterator[Note]:
    if len(device_pod.chain) == 1 and not device_pod.pod.shape.owner:
        return
    spec = device_pod.chain[-1].pod
    spec = spec if len(device_pod.chain) > 1 else replace(spec, node_name="")
    if spec.node_name == device_pod.pod.node:
        how = "names this Node"
    elif any(tolerates(each, MAINTENANCE_TAINT) for each in spec.tolerations):
        how = "tolerates the maintenance taint"
    else:
        return
    yield Note(
        FENCED,
        f"{device_pod.owner} {how}, so the fence would hold back a replacement of Pod "
        f"{device_pod.title} that is sent here during the maintenance.",
    )
