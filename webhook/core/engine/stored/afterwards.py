"""Judging a stored workload that was written while we were not asked."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from webhook.core import engine
from webhook.core.kube.field_managers import last_write, manager_of, managers_of_spec
from webhook.core.kube.kinds import KINDS, POD
from webhook.core.model.decision import Decision, Exemption
from webhook.core.model.findings import strongest
from webhook.core.model.limits import Excess
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.request import Request
from webhook.core.model.workload import WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot

# Kubernetes cuts its times to whole seconds.
_ROUNDING = timedelta(seconds=1)
_CONTROLLERS = "kube-controller-manager"
_POD_FIELDS = "tolerations", "nodeSelector", "affinity"


def write_in(
    kind: WorkloadKind, raw: Json, since: datetime, until: datetime
) -> tuple[str, datetime | None] | None:
    """The operation and its time. One whose writes have no time may have been changed."""
    if _is_of_kubernetes(raw):
        return None
    created = datetime.fromisoformat(raw["metadata"]["creationTimestamp"])
    if created >= since - _ROUNDING:
        return ("CREATE", created) if created <= until else None
    if not managers_of_spec(raw):
        return "UPDATE", None
    fields = [("spec", each) for each in _POD_FIELDS] if kind is POD else [kind.template]
    times = [found[0] for each in fields if (found := last_write(raw, *map(str, each)))]
    is_within = times and since - _ROUNDING <= max(times) <= until
    return ("UPDATE", max(times)) if is_within else None


def _is_of_kubernetes(raw: Json) -> bool:
    """Its owner is judged in its place, and a kubelet's mirror Pod never is."""
    for owner in value_at(raw, ("metadata", "ownerReferences")) or ():
        key = owner["apiVersion"].rpartition("/")[0], owner["kind"]
        if key == ("", "Node") and "kubelet" in managers_of_spec(raw):
            return True
        if key in KINDS and _CONTROLLERS in managers_of_spec(raw):
            return True
    return False


def as_a_create(kind: WorkloadKind, raw: Json, left_out: tuple[Excess, ...]) -> Request:
    spec = raw.get("spec")
    if kind is POD and managers_of_spec(raw) and not manager_of(raw, "nodeName"):
        spec = {key: value for key, value in raw["spec"].items() if key != "nodeName"}
    return Request(
        group=kind.group,
        kind=kind.name,
        resource=kind.plural,
        namespace=raw["metadata"]["namespace"],
        name=raw["metadata"]["name"],
        field_managers=managers_of_spec(raw),
        object={**raw, "spec": spec},
        excesses=left_out,
    )


def verdict(request: Request, policy: Policy, snapshot: Snapshot, now: datetime) -> Decision | None:
    """None for what is out of scope."""
    decision = engine.decide(request, policy, snapshot, now)
    if isinstance(decision.scope, Exemption):
        return None
    return replace(decision, findings=tuple(strongest(decision.findings).values()))
