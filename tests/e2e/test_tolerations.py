"""The real scheduler is the oracle for which tolerations get past a guard."""

import itertools

import msgspec
import pytest

from tests.build import HOSTNAME, MAINTENANCE, UNINITIALIZED, workload
from tests.e2e.kube import Namespace
from webhook.core.kube.tolerations import tolerates
from webhook.core.model.objects import Taint, Toleration
from webhook.lab import nodes
from webhook.lab.processes import wait_for

GUARDS = {
    "upgrading": {"key": MAINTENANCE, "value": "gnoi", "effect": "NoSchedule"},
    "enrolling": {"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"},
}
COMBINATIONS = [
    dict(zip(("key", "operator", "value", "effect"), values, strict=True))
    for values in itertools.product(
        ("", MAINTENANCE, UNINITIALIZED, "example.com/other"),
        ("", "Equal", "Exists"),
        ("", "gnoi", "true", "other"),
        ("", "NoSchedule", "PreferNoSchedule", "NoExecute"),
    )
]


@pytest.fixture
def unjudged(shared_lab):
    """An excluded namespace, beside one Node for each guard. On devices, the fence would step in."""
    for name, taint in GUARDS.items():
        node = nodes.ordinary_node(name)
        node["spec"]["taints"] = [taint]
        nodes.add_node(shared_lab.admin, node)
    namespace = Namespace(shared_lab, "cvk-system")
    yield namespace
    shared_lab.admin.call("DELETE", namespace.path("v1", "Pod") + "?gracePeriodSeconds=0")
    for name in GUARDS:
        shared_lab.admin.call("DELETE", f"/api/v1/nodes/{name}")


def test_we_refuse_exactly_what_the_scheduler_lets_past_a_guard(ns, unjudged):
    valid = [
        each
        for each in COMBINATIONS
        if "Invalid value" not in unjudged.dry_run_error(workload("Pod", tolerations=[each]))
    ]
    assert (len(COMBINATIONS), len(valid)) == (192, 112)
    for (number, toleration), node in itertools.product(enumerate(valid), GUARDS):
        name = f"{node}-{number}"
        unjudged.create(
            workload("Pod", name, tolerations=[toleration], nodeSelector={HOSTNAME: node})
        )

    def verdicts():
        pods = unjudged.pods()
        if all(pod["status"].get("conditions") for pod in pods):
            return {pod["metadata"]["name"]: "nodeName" in pod["spec"] for pod in pods}
        return None

    scheduled = wait_for("the scheduler to try every Pod", verdicts)
    assert set(scheduled.values()) == {True, False}
    for number, toleration in enumerate(valid):
        past = {node: scheduled[f"{node}-{number}"] for node in GUARDS}
        typed = msgspec.convert(toleration, Toleration)
        assert past == {node: tolerates(typed, Taint(**taint)) for node, taint in GUARDS.items()}
        error = ns.dry_run_error(workload("Pod", tolerations=[toleration]))
        assert ("[guard-toleration]" in error) is any(past.values()), toleration
