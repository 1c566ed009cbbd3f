"""Why a budget would let CVK evict nothing, even with every Pod healthy."""

from collections.abc import Iterator

from msgspec import Struct

from webhook.core.cvk.pdb_coverage import BARE_POD, PdbCase
from webhook.core.kube.pdbs import disruptions_allowed, needs_scale, never_evicts, terms_of
from webhook.core.model.cluster import Pdb
from webhook.core.model.workload import Workload
from webhook.core.util.text import counted

_LOOSEN = "make maxUnavailable: 1 the budget's only limit"


class Obstacle(Struct, frozen=True):
    # Stays the same while the cause does, whatever else changes in the budget.
    cause: str
    # Continues a sentence that starts with the budget.
    reason: str
    fix: str


def lasting_obstacles(case: PdbCase, pdb: Pdb) -> Iterator[Obstacle]:
    """Those that no number of replicas, and no waiting, removes."""
    if allows_none := never_evicts(pdb):
        reason = f"sets {terms_of(pdb)}, which allows no eviction at any size"
        yield Obstacle("terms", reason, _LOOSEN)
    # The fix above needs a scale, so what would then stand in its way is told with it.
    if (allows_none or needs_scale(pdb)) and (daemons := case.members(pdb).get("DaemonSet")):
        yield _without_scale(daemons[0])


def present_obstacle(case: PdbCase, pdb: Pdb, workload: Workload) -> Obstacle | None:
    if needs_scale(pdb):
        # A Job's Pods stop the controller's count. A bare Pod makes it one that CVK rejects.
        members = case.members(pdb)
        for kind in ("Job", "CronJob", BARE_POD):
            if kind in members:
                return _without_scale(members[kind][0])
    pods = case.smallest_total(pdb)
    if disruptions_allowed(pdb, pods) > 0:
        return None
    autoscaler = case.autoscaler_of(workload)
    size = counted(pods, "Pod") + (" (at the autoscaler's minimum)" if autoscaler else "")
    enough = case.smallest_size(workload) + _smallest_size_that_evicts(pdb) - pods
    more = f"set {'minReplicas' if autoscaler else 'replicas'} to {enough} or more"
    reason = f"sets {terms_of(pdb)}, which allows no eviction among {size}"
    return Obstacle("size", reason, f"{more}, or {_LOOSEN}")


def _without_scale(member: Workload) -> Obstacle:
    return Obstacle(
        member.title,
        f"also selects the Pods of {member.title}, which has no scale for it to count against",
        f"narrow the budget's selector so that it leaves out {member.title}",
    )


def _smallest_size_that_evicts(pdb: Pdb) -> int:
    if isinstance(pdb.min_available, int):
        return pdb.min_available + 1
    return next(pods for pods in range(1, 101) if disruptions_allowed(pdb, pods))
