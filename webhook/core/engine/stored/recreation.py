"""What a stored object would get if its creator sent it again.

Kubernetes' own controllers are exempt. An operator is not, so what it made before cvk-guard came
can be refused the next time.
"""

from datetime import datetime

import msgspec
from msgspec.structs import replace

from webhook.core.engine.context import ReviewContext
from webhook.core.kube.kinds import KINDS
from webhook.core.model.cluster import Pod
from webhook.core.model.decision import IN_SCOPE, Decision, Exemption
from webhook.core.model.request import Request
from webhook.core.model.workload import Workload
from webhook.core.policy.compiled import Policy
from webhook.core.rules.base import WorkloadCase
from webhook.core.snapshot.state import Snapshot, as_workload


def is_an_operators(workload: Workload) -> bool:
    """A Node owns its kubelet's mirror Pods, which are exempt."""
    owner = workload.meta.controller
    return owner is not None and (owner.group, owner.kind) not in (*KINDS, ("", "Node"))


def as_sent(pod: Pod) -> Workload:
    workload, origin = as_workload(pod), pod.shape.origin
    spec = workload.pod if origin and origin.had_node_name else pod.shape.spec
    meta = replace(workload.meta, generate_name=origin.generate_name if origin else "")
    return replace(workload, meta=meta, pod=spec, bound=False)


def request_for(namespace: str, workload: Workload) -> Request:
    """As much as exceptions and overrides match on."""
    meta = workload.meta
    owners = msgspec.to_builtins(list(meta.owner_references))
    return Request(
        group=workload.kind.group,
        kind=workload.kind.name,
        namespace=namespace,
        name=meta.name,
        field_managers=workload.field_managers,
        object={"metadata": {"generateName": meta.generate_name, "ownerReferences": owners}},
    )


def with_its_object(namespace: str, workload: Workload, snapshot: Snapshot) -> Workload:
    if workload.kind.is_custom:
        return workload
    key = workload.kind.plural, (namespace, workload.name)
    return replace(workload, raw=snapshot.whole_objects.get(key, {}))


def judged_anew(
    namespace: str, workload: Workload, policy: Policy, snapshot: Snapshot, now: datetime
) -> Decision:
    """By the rules that read the workload alone. Raises what `ReviewContext.judge` does."""
    if not policy.covers_namespace(namespace):
        return Decision(Exemption.EXCLUDED_NAMESPACE)
    context = ReviewContext(request_for(namespace, workload), policy, snapshot, now)
    workload = with_its_object(namespace, workload, snapshot)
    scope = context.scope_of(workload)
    if scope not in IN_SCOPE:
        return Decision(scope)
    return context.judge(scope, {WorkloadCase: context.workload_case(workload)})
