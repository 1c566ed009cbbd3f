"""What CVK's manager holds against a RoleBinding in a managed device's namespace.

Restated from its managed_namespace_rbac.go, and stricter: names never narrow a grant here.
"""

READ = {"get", "list", "watch"}
WORKERS = {"deployments", "replicasets"}
ANY = None
# Group, resources and verbs.
UNSAFE = [
    ("", {"secrets"}, READ),
    ("cisco.vk", {"ciscodevices", "ciscodevices/status"}, READ),
    ("config.cisco.vk", ANY, READ),
    ("rbac.authorization.k8s.io", {"roles", "clusterroles"}, {"bind", "escalate"}),
    ("authentication.k8s.io", {"serviceaccounts"}, ANY),
    ("", {"serviceaccounts"}, {"impersonate", "deletecollection"}),
    ("", {"bindings", "pods", *(f"pods/{each}" for each in ("binding", "exec", "attach", "portforward", "proxy", "log", "eviction", "status"))}, ANY),
    ("apps", {*WORKERS, *(f"{each}/{sub}" for each in WORKERS for sub in ("scale", "status"))}, ANY),
]  # fmt: skip


def _meets(granted, unsafe):
    return unsafe is ANY or any("*" in each or each in unsafe for each in granted)


def unsafe_namespaces(objects):
    """Where CVK would delete its workers, if a device there were managed."""
    roles = {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each["rules"]
        for each in objects
        if each["kind"] in ("Role", "ClusterRole")
    }
    found = set()
    for binding in (each for each in objects if each["kind"] == "RoleBinding"):
        namespace, role = binding["metadata"]["namespace"], binding["roleRef"]
        for rule in roles[
            role["kind"], namespace if role["kind"] == "Role" else None, role["name"]
        ]:
            for group, resources, verbs in UNSAFE:
                if (
                    _meets(rule["apiGroups"], {group})
                    and _meets(rule["resources"], resources)
                    and _meets(rule["verbs"], verbs)
                ):
                    found.add(namespace)
    return found
