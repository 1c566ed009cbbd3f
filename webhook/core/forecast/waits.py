"""What CVK waits for after each eviction: the Pod to go, and its owner to be whole again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from webhook.core.cvk.contract import MAINTENANCE_TAINT
from webhook.core.forecast.eligibility import DevicePod
from webhook.core.kube.tolerations import tolerates
from webhook.core.model.cluster import Pod
from webhook.core.model.obstacles import Note, NoteKind, Outcome
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.model.text import counted, quoted
from webhook.core.snapshot.state import Snapshot

# The namespace, kind and name of a Pod's controller.
_Owner = tuple[str, str, str]


class PodCensus:
    """One pass over every Pod, for all devices."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.ready: Counter[_Owner] = Counter()
        # Those that wait for the scheduler.
        self.pending: list[Pod] = []
        self.pending_by_owner: dict[_Owner, list[Pod]] = defaultdict(list)
        for pod in snapshot.records[ResourceKind.PODS].values():
            owner = pod.shape.owner
            if pod.is_terminating or pod.has_finished:
                continue
            if not pod.node:
                self.pending.append(pod)
                if owner:
                    self.pending_by_owner[pod.namespace, owner.kind, owner.name].append(pod)
            elif pod.is_ready and owner:
                self.ready[pod.namespace, owner.kind, owner.name] += 1


def of_finalizers(device_pods: list[DevicePod]) -> Iterator[Note]:
    for each in device_pods:
        own = each.pod.shape.finalizer
        if name := own or each.chain[1].pace.finalizer:
            yield Note(
                NoteKind.FINALIZER,
                f"A Pod of {each.owner} stays on its device until something removes its finalizer "
                f"{quoted(name)}.",
                Outcome.STALLS if own else Outcome.MAY_STALL,
                "remove the finalizer from the template and the Pods, or move them by hand first.",
                each.owner,
            )


def of_timeout(device_pods: list[DevicePod], timeout_seconds: int) -> Iterator[Note]:
    waits = {each: each.chain[-1].pace.min_ready_seconds for each in device_pods}
    if (total := sum(waits.values())) >= timeout_seconds:
        slowest = max(waits, key=waits.__getitem__)
        yield Note(
            NoteKind.TOO_SLOW,
            f"{slowest.owner} has minReadySeconds: {waits[slowest]}. In all, the drain waits "
            f"{total} s for {counted(len(waits), 'Pod')}, and it times out at {timeout_seconds} s.",
            Outcome.STALLS,
            "lower minReadySeconds, or give the campaign a longer drain.timeoutSeconds.",
            slowest.owner,
        )


def of_owners(
    device_pods: list[DevicePod], census: PodCensus, could_start: Callable[[Pod], bool]
) -> Iterator[Note]:
    """`could_start` says whether the drain might make room for a Pending Pod."""
    for device_pod in {each.owner: each for each in device_pods}.values():
        namespace, top, title = device_pod.pod.namespace, device_pod.chain[-1], device_pod.owner
        owners = (top, *device_pod.snapshot.owned[namespace, top.kind.name, top.name])
        keys = [(namespace, owner.kind.name, owner.name) for owner in owners]
        # Its own Pods here count, ready or not, if the first eviction replaces them.
        count = sum(census.ready[key] for key in keys)
        count += not next(each for each in device_pods if each.owner == title).pod.is_ready
        pace = top.pace
        if count < top.replicas:
            pending = (pod for key in keys for pod in census.pending_by_owner.get(key, ()))
            is_stuck = not all(map(could_start, pending))
            yield Note(
                NoteKind.OWNER_SHORT,
                f"{title} has {count} of {top.replicas} Pods ready, and after an eviction the "
                "drain would wait for all of them.",
                Outcome.STALLS if is_stuck else Outcome.MAY_STALL,
                "get its Pods ready, or run fewer. `cvk-guard explain` says why one is Pending.",
                title,
            )
        if pace.is_paused and pace.is_rolling_out is not False:
            yield Note(
                NoteKind.ROLLING_OUT,
                f"{title} is paused, and after an eviction the drain would wait until all its Pods "
                "are of its newest template.",
                Outcome.STALLS if pace.is_rolling_out else Outcome.MAY_STALL,
                "resume it with `kubectl rollout resume`.",
                title,
            )
        elif pace.is_rolling_out:
            message = f"{title} is in the middle of a rollout, which the drain would wait for."
            yield Note(NoteKind.ROLLING_OUT, message, Outcome.MAY_STALL, "let it finish.", title)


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
        NoteKind.FENCED,
        f"{device_pod.owner} {how}, so the fence would hold back a replacement of Pod "
        f"{device_pod.title} that is sent here during the maintenance.",
    )
