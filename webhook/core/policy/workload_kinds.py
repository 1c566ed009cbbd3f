"""The custom resources that hold a Pod template, beside Kubernetes' own kinds."""

from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta

from webhook.core.kube.kinds import KINDS
from webhook.core.model.objects import Record
from webhook.core.model.paths import value_at
from webhook.core.model.workload import WorkloadKind


def text_like(pattern: str, expects: str) -> Meta:
    return Meta(extra_json_schema={"pattern": pattern, "x-expects": expects})


KIND_PATTERN = "^[A-Z][A-Za-z0-9]{0,62}$"
MOST_KINDS = 50


class WorkloadKindSpec(Record, frozen=True):
    group: Annotated[
        str, text_like(r"^[a-z0-9-]+(\.[a-z0-9-]+)+$", "must be an API group such as example.com")
    ]
    kind: Annotated[str, text_like(KIND_PATTERN, "must be a kind such as CloneSet")]
    resource: Annotated[str, text_like("^[a-z][a-z0-9-]*$", "must be a plural such as clonesets")]
    template_path: Annotated[
        str,
        text_like(
            r"^[A-Za-z][\w-]*(\.[A-Za-z][\w-]*){0,9}$", "must be a path such as spec.template"
        ),
    ] = "spec.template"
    per_node: Annotated[bool, Meta(description="It makes a Pod for each Node.")] = False
    runs_to_completion: Annotated[bool, Meta(description="Its Pods end by themselves.")] = False

    @property
    def key(self) -> tuple[str, str]:
        return self.group, self.kind


def _kruise(kind: str, holder: str = "", **traits: bool) -> WorkloadKindSpec:
    path = f"spec.template.{holder}.spec.template" if holder else "spec.template"
    return WorkloadKindSpec("apps.kruise.io", kind, f"{kind.lower()}s", path, **traits)


SHIPPED = (
    WorkloadKindSpec("argoproj.io", "Rollout", "rollouts"),
    WorkloadKindSpec(
        "keda.sh", "ScaledJob", "scaledjobs", "spec.jobTargetRef.template", runs_to_completion=True
    ),
    _kruise("CloneSet"),
    _kruise("StatefulSet"),
    _kruise("DaemonSet", per_node=True),
    _kruise("BroadcastJob", per_node=True, runs_to_completion=True),
    _kruise("AdvancedCronJob", "jobTemplate", runs_to_completion=True),
    _kruise("AdvancedCronJob", "broadcastJobTemplate", per_node=True, runs_to_completion=True),
    *(
        _kruise("UnitedDeployment", f"{each}Template")
        for each in ("deployment", "statefulSet", "advancedStatefulSet", "cloneSet")
    ),
)


def with_shipped(given: tuple[WorkloadKindSpec, ...]) -> tuple[WorkloadKindSpec, ...]:
    replaced = {each.key for each in given}
    return (*(each for each in SHIPPED if each.key not in replaced), *given)


class WorkloadKinds:
    """Every kind that is judged. A custom one has a row for each place that its template can be."""

    def __init__(self, specs: Iterable[WorkloadKindSpec]) -> None:
        self.custom: dict[tuple[str, str], list[WorkloadKind]] = {}
        for spec in specs:
            row = WorkloadKind(
                group=spec.group,
                version="*",
                name=spec.kind,
                plural=spec.resource,
                template=tuple(spec.template_path.split(".")),
                is_custom=True,
                is_per_node=spec.per_node,
                runs_to_completion=spec.runs_to_completion,
            )
            self.custom.setdefault(spec.key, []).append(row)

    def __contains__(self, key: object) -> bool:
        return key in KINDS or key in self.custom

    def find(self, group: str, name: str, raw: Any) -> WorkloadKind | None:
        rows = self.custom.get((group, name))
        if rows is None:
            return KINDS.get((group, name))
        filled = (each for each in rows if value_at(raw, (*each.template, "spec")) is not None)
        return next(filled, rows[0])
