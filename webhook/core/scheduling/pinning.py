"""Whether hard placement leaves a Pod exactly one Node."""

from webhook.core.model.objects import HOSTNAME_LABEL, REQUIRED, NodeSelectorTerm, PodSpec
from webhook.core.scheduling.targeting import HOST_KEYS
from webhook.core.util.paths import format_path


def pinned_host(pod: PodSpec) -> tuple[str, str] | None:
    """The field of the Pod spec that pins it, and the host."""
    if HOSTNAME_LABEL in pod.node_selector:
        return format_path(("nodeSelector", HOSTNAME_LABEL)), pod.node_selector[HOSTNAME_LABEL]
    hosts: set[str] = set()
    for term in pod.node_terms:
        allowed = _hosts_allowed_by(term)
        if allowed is None:
            return None
        hosts |= allowed
    return (f"affinity.nodeAffinity.{REQUIRED}", hosts.pop()) if len(hosts) == 1 else None


def _hosts_allowed_by(term: NodeSelectorTerm) -> set[str] | None:
    lists = [
        set(requirement.values)
        for requirement in (*term.match_expressions, *term.match_fields)
        if requirement.key in HOST_KEYS and requirement.operator == "In"
    ]
    return set.intersection(*lists) if lists else None
