"""A workload or a Pod that exists, in the one form in which it is judged."""

from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from webhook.core.kube.workload import has_template
from webhook.core.model.cluster import Origin, Pod, Reduced
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.workload import Workload, WorkloadKind
from webhook.core.snapshot.reduction import record_of_any
from webhook.core.snapshot.resources import resource_for
from webhook.core.snapshot.state import Key, Snapshot, as_workload


class Stored(Struct, frozen=True):
    namespace: str
    record: Workload | Pod
    # Empty where the whole object is not at hand.
    raw: Json
    reduced: Reduced | None

    @property
    def workload(self) -> Workload:
        """As its creator sent it, so without a Node that the scheduler chose."""
        if isinstance(self.record, Workload):
            return replace(self.record, raw=self.raw)
        pod, raw = self.record, self.raw
        origin = pod.shape.origin or Origin("", "", had_node_name=False)
        workload = as_workload(pod if origin.had_node_name else replace(pod, node=""))
        if raw and not origin.had_node_name:
            spec = {key: value for key, value in raw["spec"].items() if key != "nodeName"}
            raw = {**raw, "spec": spec}
        meta = replace(workload.meta, generate_name=origin.generate_name)
        return replace(workload, meta=meta, bound=False, raw=raw)

    @property
    def node(self) -> str:
        """Of a Pod that has one."""
        return self.record.node if isinstance(self.record, Pod) else ""


def stored_in(snapshot: Snapshot, plural: str, key: Key) -> Stored | None:
    if (record := snapshot.records[plural].get(key)) is None:
        return None
    raw = snapshot.whole_objects.get((plural, key), {})
    return Stored(key[0], record, raw, snapshot.reduced.get((plural, key)))


def read_stored(
    kind: WorkloadKind, namespace: str, raw: Json, left_out: tuple[Excess, ...]
) -> Stored:
    """What the cache would make of it."""
    if kind.is_custom:
        left_out = tuple(each for each in left_out if each.steps[0] == kind.template[0])
    key = namespace, str(value_at(raw, ("metadata", "name")) or "")
    record, reduced = record_of_any(resource_for(kind), key, raw, left_out)
    if isinstance(record, Pod):
        record = replace(record, namespace=namespace)
    return Stored(namespace, record, {} if reduced else raw, reduced)


@dataclass
class CustomObjects:
    """The workloads of a policy's custom kinds. They are listed for each scan, and not followed."""

    # Whether to keep each object too, for the rules that read more than a record has.
    keeps_whole: bool = False
    workloads: list[Stored] = field(default_factory=list)
    without_a_template: list[Reduced] = field(default_factory=list)
    # Why a resource could not be listed.
    unlisted: dict[str, str] = field(default_factory=dict)

    def add(self, kind: WorkloadKind, raw: Json, left_out: tuple[Excess, ...]) -> None:
        namespace, name = (str(value_at(raw, ("metadata", e)) or "") for e in ("namespace", "name"))
        stored = read_stored(kind, namespace, raw, left_out)
        if stored.reduced or has_template(kind, raw):
            self.workloads.append(stored if self.keeps_whole else replace(stored, raw={}))
        elif not value_at(raw, ("spec", "workloadRef")):
            problem = f"there is no Pod template at {format_path(kind.template)}"
            self.without_a_template.append(
                Reduced(kind.plural, kind.name, namespace, name, problem)
            )
