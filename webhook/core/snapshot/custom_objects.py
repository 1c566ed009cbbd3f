"""The workloads of a policy's custom kinds. They are listed for each scan, and never followed."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from webhook.core.kube import limits
from webhook.core.kube.workload import has_template
from webhook.core.model.cluster import Reduced
from webhook.core.model.errors import FieldError
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.text import shown
from webhook.core.model.workload import Workload, WorkloadKind
from webhook.core.snapshot.resources import compact_workload


@dataclass
class CustomObjects:
    # Whether to keep each object too, for the rules that read more than a record has.
    keeps_whole: bool = False
    # Each with its namespace.
    workloads: list[tuple[str, Workload]] = field(default_factory=list)
    reduced: list[Reduced] = field(default_factory=list)
    # Why a resource could not be listed.
    unlisted: dict[str, str] = field(default_factory=dict)

    def add(self, kind: WorkloadKind, raw: Json, left_out: tuple[Excess, ...]) -> None:
        namespace, name = (str(value_at(raw, ("metadata", e)) or "") for e in ("namespace", "name"))
        problems: list[object] = [each for each in left_out if each.steps[0] == kind.template[0]]
        if has_template(kind, raw):
            try:
                workload = compact_workload(kind, raw)
                problems += limits.of_workload(workload)
                if not problems:
                    whole = raw if self.keeps_whole else {}
                    self.workloads.append((namespace, replace(workload, raw=whole)))
            except FieldError as error:
                problems.append(error)
        elif not value_at(raw, ("spec", "workloadRef")):
            problems.append(f"there is no Pod template at {format_path(kind.template)}")
        if problems:
            problem = shown(str(problems[0]).removesuffix("."))
            self.reduced.append(Reduced(kind.plural, kind.name, namespace, name, problem))
