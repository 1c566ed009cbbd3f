"""The real disruption controller and a dry-run Eviction are the oracle for the budget rules.

CVK_GUARD_CASES sets how many seeded cases run.
"""

import os
import random
from collections import Counter
from urllib.parse import urlencode

from tests.build import LABEL, MANAGER, budget, sized, workload
from tests.e2e.kube import Namespace
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for

CASES = int(os.environ.get("CVK_GUARD_CASES", "40"))
BATCH = 20
FINDINGS = ("pdb-missing", "pdb-overlap", "pdb-never-evicts", "pdb-no-headroom")
AMOUNTS = [0, 1, 1, 2, 3, 5, "0%", "1%", "25%", "34%", "50%", "66%", "67%", "80%", "99%", "100%"]


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


SELECTORS = [
    *[{"matchLabels": {"app": "web"}}, {"matchLabels": {"tier": "edge"}}] * 3,
    {},
    None,
    {"matchLabels": {LABEL: "true"}},
    {"matchLabels": {"app": "web", "tier": "core"}},
    expression("app", "In", "web", "other"),
    expression("app", "NotIn", "other"),
    expression("absent", "NotIn", "x"),
    expression("tier", "Exists"),
    expression("tier", "DoesNotExist"),
]


def case(seed):
    """Deployment `web`, perhaps a neighbour that shares its tier, and some budgets."""
    dice = random.Random(seed)
    workloads = [sized(dice.randint(1, 5), workload(labels={"tier": "edge"}))]
    kind = dice.choice(
        [None, None, "Deployment", "Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"]
    )
    if kind:
        placement = {"nodeSelector": {"kubernetes.io/os": "linux"}} if dice.random() < 0.5 else {}
        other = workload(kind, "other", labels={"tier": "edge"}, **placement)
        workloads.append(
            sized(dice.randint(0, 3), other) if kind in ("Deployment", "StatefulSet") else other
        )
    budgets = []
    for name in "ab"[: dice.choice([1, 1, 1, 1, 2])]:
        field = dice.choice(["minAvailable"] * 6 + ["maxUnavailable"] * 3 + [None])
        terms = {field: dice.choice(AMOUNTS)} if field else {}
        budgets.append(budget(name, dice.choice(SELECTORS), **terms))
    return workloads, budgets


def settle(ns, workloads):
    for manifest in workloads:
        name, kind = manifest["metadata"]["name"], manifest["kind"]
        daemons = 1 if "nodeSelector" in str(manifest) else 4
        count = daemons if kind == "DaemonSet" else manifest["spec"].get("replicas", 1)
        if count:
            ns.running(name, count)
        if kind == "Job":
            job = f"{ns.path('batch/v1', 'Job')}/{name}"
            wait_for("the Job", lambda job=job: ns.lab.admin.get(job)["status"].get("ready"))


def real_verdict(ns):
    """What Kubernetes does with an Eviction, and what CVK makes of the budget's status."""

    def processed():
        items = ns.lab.admin.get(ns.path("policy/v1", "PodDisruptionBudget"))["items"]
        return items if all(each["status"].get("conditions") for each in items) else None

    statuses = {each["metadata"]["name"]: each for each in wait_for("the budgets", processed)}
    pod = ns.running()[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    try:
        ns.lab.admin.call("POST", f"{ns.path('v1', 'Pod')}/{pod}/eviction?dryRun=All", eviction)
    except RefusedError as error:
        return "overlap" if "more than one PodDisruptionBudget" in str(error) else "blocked"
    for each in statuses.values():
        if selects_pod(ns, each["spec"].get("selector"), pod):
            status = each["status"]
            return "evictable" if status["expectedPods"] >= status["currentHealthy"] else "blocked"
    return "missing"


def selects_pod(ns, selector, pod):
    """Asks the API server, so that our own selector code is no part of the oracle."""
    if selector is None:
        return False
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for each in selector.get("matchExpressions", ()):
        key, values = each["key"], ",".join(each.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(each["operator"], f"!{key}"))
    query = urlencode({"labelSelector": ",".join(terms)})
    return pod in str(ns.lab.admin.get(f"{ns.path('v1', 'Pod')}?{query}"))


def our_verdict(ns):
    answer = ns.kubectl(
        "set", "image", "deployment/web", "main=flash:b.tar", "--dry-run=server"
    ).stderr
    assert "could not be checked" not in answer
    said = [rule for rule in FINDINGS if f"[{rule}]" in answer]
    names = {"pdb-missing": "missing", "pdb-overlap": "overlap"}
    return names.get(said[0], "blocked") if said else "evictable"


def test_our_verdict_is_the_disruption_controllers(shared_lab, guard):
    verdicts = Counter()
    for start in range(0, CASES, BATCH):
        batch = {
            seed: (Namespace(shared_lab), *case(seed))
            for seed in range(start, min(CASES, start + BATCH))
        }
        for ns, workloads, _ in batch.values():
            for manifest in workloads:
                ns.create(manifest)
        for ns, workloads, budgets in batch.values():
            settle(ns, workloads)
            # As CVK's manager, so that the budgets that we would refuse get in too.
            ns.apply_as(MANAGER, *budgets)
        for seed, (ns, *manifests) in batch.items():
            verdict = real_verdict(ns)
            assert our_verdict(ns) == verdict, (seed, manifests)
            verdicts[verdict] += 1
            ns.delete()
    print(dict(verdicts))
    assert set(verdicts) == {"evictable", "blocked", "missing", "overlap"}
