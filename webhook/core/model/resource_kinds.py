"""The names under which a snapshot keeps resources: their plurals."""

from enum import StrEnum


class ResourceKind(StrEnum):
    """Those that code names. The workloads' plurals are in `kube.kinds`."""

    NODES = "nodes"
    NAMESPACES = "namespaces"
    RUNTIME_CLASSES = "runtimeclasses"
    PRIORITY_CLASSES = "priorityclasses"
    PODS = "pods"
    PDBS = "poddisruptionbudgets"
    AUTOSCALERS = "horizontalpodautoscalers"
    LIMIT_RANGES = "limitranges"
    QUOTAS = "resourcequotas"
    SERVICE_ACCOUNTS = "serviceaccounts"
    DEVICES = "ciscodevices"
    ROLLOUTS = "iosxesoftwarerollouts"
    UPGRADES = "iosxesoftwareupgrades"
    ACTIONS = "iosxeoperationalactions"
