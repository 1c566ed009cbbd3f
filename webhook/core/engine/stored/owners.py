"""What runs in a cluster, grouped under the top-level objects that made it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heapify, heappop

from webhook.core.kube.kinds import WORKLOAD_RESOURCES
from webhook.core.model.cluster import Pod
from webhook.core.model.workload import Workload
from webhook.core.snapshot.state import Snapshot, as_workload

_RECORDS_PER_STEP = 500

# The namespace, kind, name and API group of a top-level object.
Head = tuple[str, str, str, str]


@dataclass(slots=True)
class OwnerGroup:
    """The workload that speaks for a top-level object, and its active Pods."""

    workload: Workload
    pods: list[Pod] = field(default_factory=list)


class OwnerGroups(dict[Head, OwnerGroup]):
    def gather(self, snapshot: Snapshot, only: str | None) -> Iterator[None]:
        """Between its short steps, a server answers reviews and changes the snapshot."""
        by_owner: dict[tuple[str, object], OwnerGroup] = {}
        for plural in WORKLOAD_RESOURCES:
            records = snapshot.records[plural]
            for number, key in enumerate(list(records)):
                if number % _RECORDS_PER_STEP == 0:
                    yield
                namespace, record = key[0], records.get(key)
                if record is None or only not in (None, namespace):
                    continue
                if not isinstance(record, Pod):
                    self._group_of(snapshot, namespace, record)
                elif record.is_active:
                    owner = namespace, record.shape.owner
                    if owner[1] is None or owner not in by_owner:
                        by_owner[owner] = self._group_of(snapshot, namespace, as_workload(record))
                    by_owner[owner].pods.append(record)

    def add_custom(self, namespace: str, workload: Workload) -> None:
        """After `gather`: it speaks for what it has made."""
        kind = workload.kind
        head = namespace, kind.name, workload.name, kind.group
        self.setdefault(head, OwnerGroup(workload)).workload = workload

    def in_order(self) -> Iterator[tuple[Head, OwnerGroup]]:
        """Takes them out. Sorting them all at once would be one long step."""
        heads = list(self)
        heapify(heads)
        while heads:
            head = heappop(heads)
            yield head, self.pop(head)

    def _group_of(self, snapshot: Snapshot, namespace: str, workload: Workload) -> OwnerGroup:
        while parent := snapshot.owner_of(namespace, workload):
            # Owner references can be made to form a circle, but these cannot.
            if not workload.is_pod and parent.kind.name != workload.kind.made_by:
                break
            workload = parent
        # Where the owner is no built-in kind, what it made is all that we can see of it.
        owner = workload.meta.controller
        head = namespace, workload.kind.name, workload.name, workload.kind.group
        if owner is not None:
            head = namespace, owner.kind, owner.name, owner.group
        group = self.setdefault(head, OwnerGroup(workload))
        if workload.replicas > group.workload.replicas:
            group.workload = workload
        return group
