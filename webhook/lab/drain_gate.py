"""A stand-in for CVK's check that a Pod has another Node, written from its contract.

It knows nodeSelector, taints, requests in whole Mi or millicores, and hard spread by matchLabels.
"""

from collections import Counter

from webhook.lab.client import Json
from webhook.lab.processes import LabError

_UNITS = {"Mi": 2**20, "Gi": 2**30, "m": 0.001, "": 1}


def is_active(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] not in (
        "Succeeded",
        "Failed",
    )


def has_another_node(pod: Json, nodes: list[Json], pods: list[Json]) -> bool:
    spec = pod["spec"]
    if "affinity" in spec or "initContainers" in spec:
        raise LabError("The stand-in for CVK knows neither affinity nor init containers.")
    spread = [
        e
        for e in spec.get("topologySpreadConstraints", ())
        if e["whenUnsatisfiable"] == "DoNotSchedule"
    ]
    if not (spec.get("nodeSelector") or spread):
        return True
    others = [e for e in pods if is_active(e) and e["metadata"]["uid"] != pod["metadata"]["uid"]]
    usable = [e for e in nodes if _name(e) != spec["nodeName"] and _is_usable(e)]
    return any(
        _is_selected(spec, node)
        and _is_tolerated(spec, node)
        and _has_room(spec, node, others)
        and all(_keeps_the_skew(pod, each, node, usable, nodes, others) for each in spread)
        for node in usable
    )


def _name(each: Json) -> str:
    return str(each["metadata"]["name"])


def _label(each: Json, key: str) -> str:
    return str(each["metadata"].get("labels", {}).get(key, ""))


def _is_usable(node: Json) -> bool:
    conditions = {each["type"]: each["status"] for each in node["status"]["conditions"]}
    return conditions.get("Ready") == "True" and not node["spec"].get("unschedulable")


def _is_selected(spec: Json, node: Json) -> bool:
    return all(_label(node, key) == value for key, value in spec.get("nodeSelector", {}).items())


def _is_tolerated(spec: Json, node: Json) -> bool:
    def matches(toleration: Json, taint: Json) -> bool:
        operator = toleration.get("operator")
        return (
            toleration.get("key") == taint["key"]
            and toleration.get("effect") in (None, taint["effect"])
            and (
                operator == "Exists"
                or (operator == "Equal" and toleration.get("value") == taint.get("value"))
            )
        )

    hard = (each for each in node["spec"].get("taints", ()) if each["effect"] != "PreferNoSchedule")
    return all(any(matches(each, taint) for each in spec.get("tolerations", ())) for taint in hard)


def _amount(text: str) -> float:
    digits = text.rstrip("MGim")
    return int(digits) * _UNITS[text[len(digits) :]]


def _has_room(spec: Json, node: Json, others: list[Json]) -> bool:
    here = [spec, *(each["spec"] for each in others if each["spec"].get("nodeName") == _name(node))]
    requests = [[c["resources"].get("requests", {}) for c in each["containers"]] for each in here]
    offered = node["status"]["allocatable"]
    for name in {name for each in requests[0] for name in each}:
        total = sum(_amount(each.get(name, "0")) for of_a_pod in requests for each in of_a_pod)
        if name not in offered or total > _amount(offered[name]):
            return False
    return len(here) <= int(offered["pods"])


def _keeps_the_skew(
    pod: Json,
    constraint: Json,
    candidate: Json,
    usable: list[Json],
    nodes: list[Json],
    others: list[Json],
) -> bool:
    key, spec = constraint["topologyKey"], pod["spec"]
    if constraint.get("nodeAffinityPolicy") != "Ignore":
        usable = [each for each in usable if _is_selected(spec, each)]
    if constraint.get("nodeTaintsPolicy") == "Honor":
        usable = [each for each in usable if _is_tolerated(spec, each)]
    domains = {_label(each, key) for each in usable} - {""}
    domain_of = {_name(each): _label(each, key) for each in nodes}
    wanted = constraint["labelSelector"]["matchLabels"]
    counts = Counter(
        domain_of.get(each["spec"].get("nodeName"))
        for each in others
        if each["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and all(_label(each, name) == value for name, value in wanted.items())
    )
    if _label(candidate, key) not in domains:
        return False
    lowest = (
        0 if constraint.get("minDomains", 1) > len(domains) else min(counts[e] for e in domains)
    )
    return bool(counts[_label(candidate, key)] + 1 - lowest <= constraint["maxSkew"])
