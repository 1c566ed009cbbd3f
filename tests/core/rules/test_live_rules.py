import dataclasses

import pytest

from tests.build import (
    DEFAULT,
    GUARD,
    HOSTNAME,
    LABEL,
    MANAGER,
    NODES,
    NOW,
    ON_LINUX,
    WILDCARD,
    WORKER,
    binding,
    cluster,
    device,
    found,
    policy,
    request,
    runtime_class,
    validate,
    workload,
)
from webhook.audit.writing.capture import decision_record
from webhook.audit.writing.recorder import QUIET_SECONDS, Recorder
from webhook.core.engine.admit import fence
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.decision import Exemption, RequestType
from webhook.core.rules.registry import RULES

SCHEDULER = "system:kube-scheduler"
CONTROLLER = "system:serviceaccount:kube-system:replicaset-controller"
FENCED, DIRECT = ("fenced-device", "deny"), ("direct-binding", "deny")
DEDICATED = {"key": "example.com/device", "effect": "NoSchedule"}


def fleet(*more):
    guarded_worker = {**WORKER, "spec": {"taints": [GUARD]}}
    return cluster(device("sw-1", DEDICATED), device("sw-2", GUARD), guarded_worker, *more)


@pytest.mark.parametrize("subresource", ["", "binding"])
@pytest.mark.parametrize(
    ("user", "node", "findings"),
    [
        (SCHEDULER, "sw-1", []),
        (SCHEDULER, "sw-2", [FENCED]),
        (SCHEDULER, "worker-1", []),
        ("dev", "sw-1", [DIRECT]),
        ("dev", "sw-2", [FENCED, DIRECT]),
        ("dev", "worker-1", []),
        (MANAGER, "sw-2", []),
    ],
)
def test_bindings(user, node, findings, subresource):
    decision = validate(binding(node), snapshot=fleet(), user=user, subresource=subresource)
    assert (found(decision), decision.unchecked) == (findings, ())


@pytest.mark.parametrize(("namespace", "findings"), [("kube-system", [FENCED]), ("cvk-guard", [])])
def test_the_fence_stands_in_every_namespace_but_ours(namespace, findings):
    keys = {"snapshot": fleet(), "namespace": namespace}
    assert found(validate(binding("sw-2"), user=SCHEDULER, **keys)) == findings
    assert found(validate(workload("Pod", nodeName="sw-2"), user=CONTROLLER, **keys)) == findings


def test_an_exception_for_node_name_does_not_open_the_fence():
    exception = {"name": "a", "rules": ["node-name"], "reason": "b", "expires": "2099-01-01"}
    pod = workload("Pod", nodeName="sw-2", labels={LABEL: "false"})
    decision = validate(pod, snapshot=fleet(), policy=policy(exceptions=[exception]))
    assert found(decision) == [("node-name", "audit"), FENCED]


def test_the_fence_follows_the_policys_guards_and_schedulers():
    rules = {
        "guard-toleration": {"taints": [DEDICATED]},
        "direct-binding": {"schedulerUsers": ["dev"]},
    }
    assert found(validate(binding("sw-1"), snapshot=fleet(), policy=policy(rules=rules))) == [
        FENCED
    ]


def test_the_fence_never_refuses_on_stale_data_or_for_a_node_it_does_not_know():
    stale = fleet()
    stale.missing[ResourceKind.NODES] = "the watch went silent"
    for decision in (
        validate(binding("sw-2"), snapshot=stale),
        validate(binding("new"), snapshot=fleet()),
    ):
        assert decision.allowed
        assert [each.rule for each in decision.unchecked] == ["fenced-device", "direct-binding"]


def test_a_crash_never_refuses_a_binding(monkeypatch):
    broken = dataclasses.replace(RULES["fenced-device"], check=lambda *_: 1 / 0)
    monkeypatch.setitem(RULES, "fenced-device", broken)
    decision = validate(binding("sw-2"), snapshot=fleet(), policy=policy(), user=SCHEDULER)
    assert found(decision) == [("fenced-device", "warn")]
    monkeypatch.setattr(fence, "review", lambda _: 1 / 0)
    assert found(validate(binding("sw-2"))) == [("internal-error", "warn")]


def test_retries_are_one_more_record_with_a_count_once_they_end():
    written, clock = [], [0]
    recorder = Recorder(written.append, lambda: clock[0])

    def refuse(uid, pod):
        asked = request(binding("sw-2", pod), uid=uid)
        decision = validate(asked.object, snapshot=fleet(), user=SCHEDULER)
        return recorder.record(decision_record(asked, decision, DEFAULT, NODES, NOW))

    assert [refuse(uid, pod) for uid, pod in zip("1234", "aaba", strict=True)] == [
        "1",
        "1",
        "3",
        "1",
    ]
    recorder.flush_ended()
    assert len(written) == 2
    clock[0] = QUIET_SECONDS + 1
    recorder.flush_ended()
    assert [(each.id, each.count, each.repeats) for each in written] == [
        ("1", 1, None), ("3", 1, None), ("4", 2, "1"),
    ]  # fmt: skip
    assert refuse("5", "a") == "5"


def test_a_runtime_class_is_judged_with_the_template():
    manifest = workload(runtimeClassName="sandbox", labels={LABEL: "false"})
    [finding] = validate(manifest, snapshot=fleet(runtime_class(tolerations=[WILDCARD]))).findings
    assert finding.message.startswith(
        'spec.template.spec.runtimeClassName "sandbox" tolerates every'
    )
    on_linux = fleet(runtime_class(tolerations=[WILDCARD], nodeSelector=ON_LINUX))
    assert validate(manifest, snapshot=on_linux).scope is Exemption.OFF_DEVICE
    assert [each.rule for each in validate(manifest, snapshot=fleet()).unchecked] == [
        "guard-toleration",
        "unschedulable",
        "placement-mistake",
    ]


@pytest.mark.parametrize(
    ("tolerations", "scope"), [([], Exemption.OFF_DEVICE), ([DEDICATED], RequestType.MAY_LAND)]
)
def test_a_known_runtime_class_restores_the_proof_by_taint(tolerations, scope):
    tainted = policy(scope={"deviceNodes": {"taints": [DEDICATED]}})
    snapshot = fleet(runtime_class(tolerations=tolerations))
    assert (
        validate(workload(runtimeClassName="sandbox"), snapshot=snapshot, policy=tainted).scope
        is scope
    )


@pytest.mark.parametrize(
    ("node", "allowed", "unchecked"), [("worker-1", True, 0), ("sw-1", False, 0), ("new", False, 1)]
)
def test_node_name_can_allow_ordinary_nodes(node, allowed, unchecked):
    lenient = policy(rules={"node-name": {"allowOrdinaryNodes": True}})
    decision = validate(workload("Job", nodeName=node), snapshot=fleet(), policy=lenient)
    assert (decision.allowed, len(decision.unchecked)) == (allowed, unchecked)


def test_a_mixed_cluster_says_when_it_cannot_tell_whose_hostname_that_is():
    mixed = policy(scope={"workloads": "targets-device"})
    decision = validate(workload(nodeSelector={HOSTNAME: "sw-1"}), policy=mixed)
    assert [each.rule for each in decision.unchecked] == ["scope"]
