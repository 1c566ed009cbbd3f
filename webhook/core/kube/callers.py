"""Kubernetes' own callers, known by identity because anyone can write an owner reference."""

from webhook.core.kube.kinds import KINDS, POD
from webhook.core.model.paths import value_at
from webhook.core.model.request import Request

# Named one by one: other software also runs in kube-system under `*-controller` accounts.
CONTROLLER_USERS = frozenset(
    {
        "system:kube-controller-manager",
        "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
        *(
            f"system:serviceaccount:kube-system:{kind.controller_account}"
            for kind in KINDS.values()
            if kind.controller_account
        ),
    }
)


# They delete a PDB only along with its namespace or its owner.
COLLECTORS = tuple(
    f"system:serviceaccount:kube-system:{name}"
    for name in ("namespace-controller", "generic-garbage-collector")
)


def is_own_mirror_pod(request: Request) -> bool:
    """Whether a kubelet is publishing one of its own static Pods."""
    if request.kind != POD.name or "system:nodes" not in request.user.groups:
        return False
    node = value_at(request.object, ("spec", "nodeName"))
    mirror = value_at(request.object, ("metadata", "annotations", "kubernetes.io/config.mirror"))
    return mirror is not None and request.user.username == f"system:node:{node}"
