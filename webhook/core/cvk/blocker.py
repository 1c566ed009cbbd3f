"""One thing that would stop an upgrade, and the closed list of reasons for that."""

from enum import StrEnum

from webhook.core.model.objects import Record


class Reason(StrEnum):
    POD_RUNNING = "pod-running"
    NAMESPACE_NOT_ALLOWED = "namespace-not-allowed"
    POD_TERMINATING = "pod-terminating"
    NOT_DRAIN_SAFE = "not-drain-safe"
    SCHEDULER_NAME = "scheduler-name"
    SCHEDULING_GROUP = "scheduling-group"
    REQUIRED_POD_AFFINITY = "required-pod-affinity"
    GUARD_TOLERATION = "guard-toleration"
    VOLUME = "volume"
    OWNER_KIND = "owner-kind"
    OWNER_GONE = "owner-gone"
    NODE_NAME = "node-name"
    PLACEMENT_DIFFERS = "placement-differs"
    NO_REPLACEMENT = "no-replacement"
    PDB_MISSING = "pdb-missing"
    PDB_OVERLAP = "pdb-overlap"
    PDB_INVALID = "pdb-invalid"
    PDB_UNHEALTHY = "pdb-unhealthy"
    TOO_MANY_PODS = "too-many-pods"
    DRAIN_DISABLED = "drain-disabled"
    CAMPAIGN_INVALID = "campaign-invalid"
    BUDGET_EXHAUSTED = "budget-exhausted"
    ORPHAN_APP = "orphan-app"
    FINISHED_POD_APP = "finished-pod-app"
    FOREIGN_APP = "foreign-app"
    INCONSISTENT_APP = "inconsistent-app"


class Blocker(Record, frozen=True):
    reason: Reason
    message: str
    fix: str
    # `namespace/name`.
    pod: str | None = None
    # Such as `Deployment edge/web`: where the fix goes.
    owner: str | None = None
