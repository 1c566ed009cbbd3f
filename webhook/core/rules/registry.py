"""Every rule, in the order in which findings are reported."""

from importlib import import_module

from webhook.core.rules.base import AnyRule

_MODULES = (
    "scheduler_name",
    "node_name",
    "guard_toleration",
    "required_pod_affinity",
    "drain_claim",
    "drain_blocker",
    "pdb_never_evicts",
    "pdb_no_headroom",
    "pdb_missing",
    "pdb_overlap",
    "fenced_device",
    "direct_binding",
    "unschedulable",
    "no_replacement",
    "placement_mistake",
    "device_unsupported",
    "live_workload",
    "campaign_blocked",
)

_ALL = (import_module(f"webhook.core.rules.{name}").RULE for name in _MODULES)
RULES: dict[str, AnyRule] = {rule.id: rule for rule in _ALL}
