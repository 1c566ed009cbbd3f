"""`check`, the webhook and the exported policies, asked about the same seeded manifests."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.build import (
    HOSTNAME,
    KINDS,
    MAINTENANCE,
    ON_DEVICES,
    ON_LINUX,
    PREFERRED,
    REQUIRED,
    TERM,
    UNINITIALIZED,
    node_affinity,
    policy,
    template_of,
    workload,
)
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from webhook.core.policy.cel.export import Export
from webhook.lab.client import RefusedError
from webhook.lab.control_plane import ADMIN
from webhook.lab.install import install
from webhook.lab.processes import wait_for

SHARED = {"scheduler-name", "node-name", "guard-toleration", "required-pod-affinity"}
NAMESPACES = {"edge": {}, "lab-1": {}, "gold": {"tier": "gold"}, "skipped": {}}
TAINT = {"key": "example.com/device", "value": "true", "effect": "NoSchedule"}
TUNED = {
    "scope": {"excludeNamespaces": ["kube-system", "skip*"]},
    "rules": {"scheduler-name": {"allowed": ["packer"]}},
    "overrides": [
        {
            "match": {"namespaces": ["lab-?"]},
            "rules": {"node-name": {"action": "warn"}, "scheduler-name": {"allowed": []}},
        },
        {
            "match": {"namespaces": ["lab-*"], "kinds": ["Job", "Pod"]},
            "rules": {"node-name": {"action": "ignore"}},
        },
        {
            "match": {"namespaceSelector": {"matchLabels": {"tier": "gold"}}},
            "rules": {
                "guard-toleration": {"taints": [TAINT]},
                "required-pod-affinity": {"action": "audit"},
            },
        },
    ],
    "exceptions": [
        {
            "name": "a",
            "rules": ["guard-toleration"],
            "match": {"names": ["web-*7"]},
            "reason": "r",
            "expires": "2999-01-01",
        }
    ],
}
TARGETING = {"scope": {"workloads": "targets-device", "deviceNodes": {"taints": [TAINT]}}}
REQUIREMENTS = [
    ("type", "NotIn", "virtual-kubelet"), ("type", "In", "virtual-kubelet"), ("provider", "Exists"), ("provider", "DoesNotExist"),
    ("kubernetes.io/os", "In", "linux"), ("kubernetes.io/os", "NotIn", "linux"), ("topology.cisco.vk/site", "Exists"),
    ("platform", "In", "cisco-nxos"), ("type", "Gt", "1"), ("zone", "In", "a"),
]  # fmt: skip


def toleration(chance):
    key = chance.choice(["", MAINTENANCE, UNINITIALIZED, TAINT["key"], "other"])
    operator = chance.choice(["Exists", "Equal", ""]) if key else "Exists"
    value = "" if operator == "Exists" else chance.choice(["gnoi", "true", ""])
    return {
        "key": key,
        "operator": operator,
        "value": value,
        "effect": chance.choice(["", "NoSchedule", "NoExecute"]),
    }


def placement(chance):
    def sometimes(share, make):
        return make() if chance.random() < share else None

    terms = [chance.sample(REQUIREMENTS, chance.randint(1, 2)) for _ in range(chance.randint(1, 2))]
    sides = [
        {REQUIRED: [TERM]},
        {REQUIRED: []},
        {PREFERRED: [{"weight": 1, "podAffinityTerm": TERM}]},
    ]
    affinity = {
        side: sometimes(0.25, lambda: chance.choice(sides))
        for side in ("podAffinity", "podAntiAffinity")
    }
    return {
        "schedulerName": sometimes(
            0.3, lambda: chance.choice(["", "default-scheduler", "packer", "other"])
        ),
        "nodeName": sometimes(0.2, lambda: chance.choice(["", "sw-1", "sw-2"])),
        "tolerations": sometimes(
            0.6, lambda: [toleration(chance) for _ in range(chance.randint(1, 2))]
        ),
        "nodeSelector": sometimes(
            0.4,
            lambda: chance.choice(
                [
                    ON_DEVICES,
                    ON_LINUX,
                    {"provider": "aws"},
                    {HOSTNAME: "x"},
                    {"topology.cisco.vk/site": "a"},
                ]
            ),
        ),
        "affinity": affinity | (sometimes(0.3, lambda: node_affinity(*terms)) or {}),
    }


def manifest_for(chance, number, kinds=KINDS):
    made = workload(chance.choice(kinds), f"web-{number}", **placement(chance))
    made["metadata"]["namespace"] = chance.choice(list(NAMESPACES))
    return made


def updates_for(chance):
    """Pairs of a stored workload with no Pods, and a change to some of its placement."""
    for number in range(1000, 1080):
        old = manifest_for(chance, number, ["Deployment", "ReplicaSet", "StatefulSet", "CronJob"])
        old["spec"] |= {"suspend": True} if old["kind"] == "CronJob" else {"replicas": 0}
        new, pod = json.loads(json.dumps(old)), placement(chance)
        template_of(new)["spec"] |= {key: pod[key] for key in chance.sample(sorted(pod), 2)} | {
            "hostname": "changed"
        }
        yield old, new


def path_of(lab, manifest):
    return Namespace(lab, manifest["metadata"]["namespace"]).path(
        manifest["apiVersion"], manifest["kind"]
    )


def answer(lab, method, path, manifest):
    """Whether it is refused, and by which shared rules. If it is not, which of them warn."""
    try:
        with lab.admin.open(method, f"{path}?dryRun=All", manifest) as response:
            refused, said = False, str(response.headers.get_all("Warning"))
    except RefusedError as error:
        refused, said = True, str(error)
    assert "resulted in error" not in said, said
    assert not refused or "denied" in said, said
    return refused, set(re.findall(r"\[([a-z-]+)\]", said)) & SHARED


def by_check(manifests, policy_file):
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        for name, labels in NAMESPACES.items()
    ]
    text = "\n---\n".join(map(json.dumps, manifests + namespaces))
    for result in json.loads(
        cvk_guard("check", "-", "--policy", policy_file, "-o", "json", stdin=text.encode()).stdout
    )["results"]:
        action = "warn" if result["allowed"] else "deny"
        yield (
            not result["allowed"],
            {each["rule"] for each in result["findings"] if each["action"] == action} & SHARED,
        )


@pytest.mark.parametrize("spec", [TUNED, TARGETING], ids=["may-land", "targets-device"])
def test_all_three_give_the_same_verdict(programs, tmp_path, spec):
    chance = random.Random(len(str(spec)))
    creates, updates = (
        [manifest_for(chance, number) for number in range(300)],
        list(updates_for(chance)),
    )
    (tmp_path / "policy.json").write_text(json.dumps({"spec": spec}))
    exported = cvk_guard("policy", "export-vap", "--policy", tmp_path / "policy.json")
    assert ("has no managedFields" in exported.stderr) == (spec is TUNED)

    with clean_lab(programs) as lab, ThreadPoolExecutor(4) as pool:
        for name, labels in NAMESPACES.items():
            Namespace(lab, name, labels)
        questions = [("POST", path_of(lab, each), each) for each in creates]
        for old, new in updates:
            lab.admin.call("POST", path_of(lab, old), old)
            questions.append(("PUT", f"{path_of(lab, old)}/{old['metadata']['name']}", new))
        probe = ("POST", Namespace(lab, "edge").path("v1", "Pod"), workload("Pod", nodeName="sw-1"))

        # The refusing policy goes last, so that its first refusal shows that all are in force.
        documents = exported.stdout.split("---\n")[1:]
        lab.run(
            "kubectl",
            "apply",
            "-f",
            "-",
            stdin="---\n".join(documents[2:] + documents[:2]),
            user=ADMIN,
        )
        wait_for("the exported policies", lambda: answer(lab, *probe)[0])
        by_policies = list(pool.map(lambda each: answer(lab, *each), questions))
        lab.run("kubectl", "delete", "-f", "-", stdin=exported.stdout)
        wait_for("the exported policies to go", lambda: not answer(lab, *probe)[0])
        install(lab, {"policy": spec})
        by_webhook = list(pool.map(lambda each: answer(lab, *each), questions))

    checked = list(by_check(creates, tmp_path / "policy.json"))
    for index, (_, _, manifest) in enumerate(questions):
        assert by_policies[index] == by_webhook[index], manifest
        assert index >= len(creates) or checked[index] == by_webhook[index], manifest
    for part in (by_webhook[:300], by_webhook[300:]):
        assert 0.1 < sum(refused for refused, _ in part) / len(part) < 0.9
    assert set().union(*(rules for refused, rules in by_webhook if refused)) == SHARED
    assert any(rules for refused, rules in by_webhook[300:] if not refused)


def test_an_exported_exception_ends_on_its_date(programs):
    today = datetime.now(UTC).date()
    days = {"over": today - timedelta(days=1), "lasts": today + timedelta(days=1)}
    exceptions = [{"name": name, "rules": ["node-name"], "match": {"names": [name]}, "reason": "a", "expires": str(day)} for name, day in days.items()]  # fmt: skip
    export = Export(policy(exceptions=exceptions), today - timedelta(days=30))
    with clean_lab(programs) as lab:
        ns = Namespace(lab)
        exported = "\n".join(map(json.dumps, export.objects()))
        lab.run("kubectl", "apply", "-f", "-", stdin=exported)
        wait_for("the policies", lambda: ns.dry_run_error(workload(nodeName="sw-1")))
        for name, is_refused in (("over", True), ("lasts", False)):
            pinned = workload(name=name, nodeName="sw-1")
            assert bool(ns.dry_run_error(pinned)) is is_refused
            ns.apply(workload(name=name))
            ns.apply(pinned, check=False)
            assert ("nodeName" not in ns.deployment(name)["spec"]["template"]["spec"]) is is_refused

        lab.run("kubectl", "delete", "-f", "-", stdin=exported)
        wait_for(
            "the policies to go", lambda: not ns.dry_run_error(workload(name="a", nodeName="sw-1"))
        )
