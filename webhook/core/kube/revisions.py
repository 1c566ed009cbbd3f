"""A Deployment's revisions, and the annotation that has its controller restore one."""

import re
from collections.abc import Iterable

from webhook.core.model.workload import Workload

REVISION = "deployment.kubernetes.io/revision"
ROLLBACK_TO = "deprecated.deployment.rollback.to"


def restored_by(asked: object, replica_sets: Iterable[Workload]) -> Workload | None:
    """The one ReplicaSet of that revision. 0 asks for the one before the newest."""
    numbered = [(_number(each.meta.annotations.get(REVISION, "0")), each) for each in replica_sets]
    wanted = _number(asked)
    if wanted == 0:
        numbers = sorted(number for number, _ in numbered if number is not None)
        wanted = numbers[-2] if len(numbers) > 1 else None
    found = [each for number, each in numbered if wanted and number == wanted]
    return found[0] if len(found) == 1 else None


def _number(text: object) -> int | None:
    found = re.fullmatch(r"([+-]?)0*([0-9]{1,19})", str(text))
    return int(found[1] + found[2]) if found else None
