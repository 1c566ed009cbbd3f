import pytest

from tests.build import (
    ALL_VIOLATIONS,
    HOSTNAME,
    LABEL,
    MAINTENANCE,
    ON_DEVICES,
    SCRATCH,
    UNINITIALIZED,
    WILDCARD,
    admit,
    found,
    label_of,
    labelled_by_us,
    node_affinity,
    owned_by,
    policy,
    validate,
    workload,
)

CLAIM = {LABEL: "true"}
UNDRAINABLE_KINDS = ["Pod", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController"]
DOUBTS = [
    {"runtimeClassName": "gvisor"},
    {"topologySpreadConstraints": [{"labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}]},
    {"nodeSelector": {HOSTNAME: "sw-1"}},
    {"affinity": node_affinity([(HOSTNAME, "In", "sw-1")], [(HOSTNAME, "In", "sw-1")])},
]


def claims(manifest, **keys):
    return [each for each in validate(manifest, **keys).findings if each.rule == "drain-claim"]


def test_a_false_claim_gives_one_finding_per_cause():
    manifest = workload(labels=CLAIM, volumes=SCRATCH, schedulingGroup={}, **ALL_VIOLATIONS)
    fields = [each.path.split(".")[3] for each in claims(manifest) if each.action == "deny"]
    assert fields == [
        "schedulerName",
        "nodeName",
        "schedulingGroup",
        "affinity",
        "tolerations[0]",
        "volumes[0]",
    ]


@pytest.mark.parametrize(
    ("source", "blocks"),
    [
        *(({name: {}}, False) for name in ("secret", "configMap", "projected", "downwardAPI")),
        *(({name: {}}, True) for name in ("emptyDir", "hostPath", "persistentVolumeClaim", "new")),
        ({}, True),
        ({"secret": {}, "emptyDir": None}, False),
    ],
)
def test_only_four_kinds_of_volume_can_be_drained(source, blocks):
    assert bool(claims(workload(labels=CLAIM, volumes=[{"name": "v", **source}]))) is blocks


@pytest.mark.parametrize(
    ("toleration", "blocks"),
    [
        (WILDCARD, True),
        ({"key": MAINTENANCE, "operator": "Gt", "value": "gnoi"}, True),
        ({**WILDCARD, "effect": "NoExecute"}, False),
        ({"key": MAINTENANCE, "value": "other"}, False),
        ({**WILDCARD, "key": UNINITIALIZED}, False),
    ],
)
def test_tolerations_block_a_drain_as_in_cvk(toleration, blocks):
    assert bool(claims(workload(labels=CLAIM, tolerations=[toleration]))) is blocks


@pytest.mark.parametrize("kind", UNDRAINABLE_KINDS)
def test_other_kinds_cannot_claim_and_those_that_end_are_warned_only_when_they_target_devices(kind):
    assert [each.path for each in claims(workload(kind, labels=CLAIM))] == ["kind"]
    warning = [("daemonset-on-devices" if kind == "DaemonSet" else "drain-blocker", "warn")]
    unasked = [] if kind in ("Pod", "Job", "CronJob") else warning
    assert found(validate(workload(kind, volumes=SCRATCH))) == unasked
    targeting = workload(kind, volumes=SCRATCH, nodeSelector=ON_DEVICES)
    drain = [each for each in found(validate(targeting)) if each[0] != "device-unsupported"]
    assert drain == warning


@pytest.mark.parametrize(
    ("kind", "owner", "blocks"),
    [
        ("ReplicaSet", {}, False),
        ("ReplicaSet", owned_by("Deployment"), False),
        ("ReplicaSet", owned_by("Rollout", "argoproj.io/v1alpha1"), True),
        ("Pod", owned_by("ReplicaSet"), False),
        ("Pod", owned_by("DaemonSet"), True),
    ],
)
def test_the_owner_must_be_one_that_cvk_drains(kind, owner, blocks):
    assert bool(claims(workload(kind, labels=CLAIM, meta=owner))) is blocks


@pytest.mark.parametrize("value", ["True", "yes", ""])
def test_another_value_is_reported_and_not_rewritten(value):
    decision, stored = admit(workload(labels={LABEL: value}))
    assert found(decision) == [("drain-claim", "deny")]
    assert label_of(stored) == value


def test_false_silences_both_rules():
    assert found(validate(workload(labels={LABEL: "false"}, volumes=SCRATCH))) == []


@pytest.mark.parametrize("pod", DOUBTS)
def test_a_doubt_withholds_our_label_but_not_the_authors(pod):
    decision, stored = admit(workload(**pod))
    assert (found(decision), label_of(stored)) == ([("drain-blocker", "warn")], None)
    assert found(validate(workload(labels=CLAIM, **pod))) == []


def test_a_choice_of_two_hosts_is_no_pin():
    _, stored = admit(workload(affinity=node_affinity([(HOSTNAME, "In", "sw-1", "sw-2")])))
    assert label_of(stored) == "true"


def test_our_own_label_refuses_only_when_the_policy_says_so():
    # A later mutating webhook can add a volume after ours has run.
    ours = labelled_by_us(volumes=SCRATCH)
    [finding] = claims(ours)
    assert (finding.action, finding.lowered_by) == ("warn", ("injected-label",))
    assert not validate(ours, policy=policy(inject={"refuseOnInjected": True})).allowed


def test_the_annotation_excuses_no_kind_that_we_never_label():
    forged = workload("StatefulSet", labels=CLAIM, meta=labelled_by_us()["metadata"])
    assert not validate(forged).allowed
