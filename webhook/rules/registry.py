"""Every rule, in the order in which findings are reported."""

from typing import Any

from webhook.rules import (
    drain_blocker,
    drain_claim,
    guard_toleration,
    node_name,
    required_pod_affinity,
    scheduler_name,
)
from webhook.rules.base import Rule

_ALL: tuple[Rule[Any], ...] = (
    scheduler_name.RULE,
    node_name.RULE,
    guard_toleration.RULE,
    required_pod_affinity.RULE,
    drain_claim.RULE,
    drain_blocker.RULE,
)

RULES = {rule.id: rule for rule in _ALL}
