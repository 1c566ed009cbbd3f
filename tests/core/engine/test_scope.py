import pytest

from tests.build import (
    HOSTNAME,
    MANAGER,
    NODES,
    ON_DEVICES,
    ON_LINUX,
    REQUIRED,
    VIOLATIONS,
    WILDCARD,
    cvk_worker,
    node_affinity,
    owned_by,
    policy,
    request,
    validate,
    workload,
)
from webhook.core.engine import messages
from webhook.core.model.decision import Exemption, RequestType

DEDICATED = {"key": "example.com/device", "value": "true", "effect": "NoSchedule"}
BY_FIELD = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["worker-1"]}]}
NOT_VIRTUAL = ("type", "NotIn", "virtual-kubelet")
BAD = workload(**VIOLATIONS["node-name"])


def terms(*given):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(given)}}}


@pytest.mark.parametrize(
    ("pod", "off_device"),
    [
        ({}, False),
        ({"nodeSelector": ON_LINUX}, True),
        ({"nodeSelector": {"kubernetes.io/arch": ""}}, True),
        ({"nodeSelector": {"type": "metal"}}, True),
        ({"nodeSelector": ON_DEVICES}, False),
        ({"nodeSelector": {"disk": "ssd"}}, False),
        ({"nodeSelector": ON_LINUX, "nodeName": "sw-1"}, False),
        ({"nodeSelector": ON_LINUX, "schedulerName": "other"}, False),
        ({"affinity": node_affinity([NOT_VIRTUAL])}, True),
        ({"affinity": node_affinity([("provider", "DoesNotExist")])}, True),
        ({"affinity": node_affinity([("kubernetes.io/os", "Exists")])}, True),
        ({"affinity": node_affinity([("disk", "Exists"), NOT_VIRTUAL])}, True),
        ({"affinity": node_affinity([NOT_VIRTUAL], [("disk", "Exists")])}, False),
        ({"affinity": node_affinity([("kubernetes.io/os", "NotIn", "windows")])}, False),
        ({"affinity": node_affinity([("type", "In", "metal", "virtual-kubelet")])}, False),
        ({"affinity": node_affinity([("type", "FromTheFuture")])}, False),
        ({"affinity": terms()}, False),
        ({"affinity": terms({})}, False),
        ({"affinity": terms(BY_FIELD)}, False),
    ],
)
def test_the_off_device_proof(pod, off_device):
    assert validate(workload(**pod)).scope is (
        Exemption.OFF_DEVICE if off_device else RequestType.MAY_LAND
    )


@pytest.mark.parametrize(
    ("taint", "pod", "off_device"),
    [
        (DEDICATED, {}, True),
        (DEDICATED, {"tolerations": [DEDICATED]}, False),
        (DEDICATED, {"tolerations": [WILDCARD]}, False),
        (DEDICATED, {"runtimeClassName": "may-add-tolerations"}, False),
        ({**DEDICATED, "effect": "PreferNoSchedule"}, {}, False),
        ({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}, {}, False),
    ],
)
def test_the_proof_by_device_taint(taint, pod, off_device):
    tainted = policy(scope={"deviceNodes": {"taints": [taint]}})
    assert (validate(workload(**pod), policy=tainted).scope is Exemption.OFF_DEVICE) is off_device


def test_cvks_worker_is_off_device():
    assert validate(cvk_worker()).scope is Exemption.OFF_DEVICE


@pytest.mark.parametrize(
    ("pod", "in_scope"),
    [
        (VIOLATIONS["required-pod-affinity"], False),
        ({"schedulerName": "other"}, False),
        ({"nodeSelector": ON_DEVICES}, True),
        ({"nodeSelector": {"topology.cisco.vk/site": "a"}}, True),
        ({"nodeSelector": {"notcisco.vk/site": "a"}}, False),
        ({"nodeSelector": {"platform": "cisco-ios-xe"}}, True),
        ({"nodeSelector": {HOSTNAME: "sw-1"}}, True),
        ({"nodeSelector": {HOSTNAME: "worker-1"}}, False),
        ({"affinity": node_affinity([("type", "Exists")])}, True),
        ({"affinity": node_affinity([("topology.cisco.vk/site", "DoesNotExist")])}, False),
        ({"nodeName": "unknown"}, True),
        ({"nodeName": "worker-1"}, False),
        ({"tolerations": [WILDCARD]}, True),
        ({"tolerations": [WILDCARD], "nodeSelector": ON_LINUX}, False),
    ],
)
def test_a_mixed_cluster_judges_what_targets_devices(pod, in_scope):
    mixed = policy(scope={"workloads": "targets-device"})
    assert validate(workload(**pod), policy=mixed, snapshot=NODES).is_in_scope is in_scope


def test_tolerating_a_device_taint_by_key_targets_devices():
    mixed = policy(scope={"workloads": "targets-device", "deviceNodes": {"taints": [DEDICATED]}})
    assert (
        validate(workload(tolerations=[DEDICATED]), policy=mixed).scope
        is RequestType.TARGETS_DEVICE
    )


@pytest.mark.parametrize(
    ("scope", "namespace", "judged"),
    [
        ({}, "kube-system", False),
        ({}, "cvk-system", False),
        ({"excludeNamespaces": []}, "kube-system", True),
        ({"excludeNamespaces": []}, "cvk-guard", False),
        ({"excludeNamespaces": ["lab-?"]}, "lab-1", False),
        ({"includeNamespaces": ["edge-*"]}, "edge-1", True),
        ({"includeNamespaces": ["edge-*"]}, "my-edge-1", False),
    ],
)
def test_namespaces(scope, namespace, judged):
    assert validate(BAD, policy=policy(scope=scope), namespace=namespace).allowed is not judged


@pytest.mark.parametrize(
    ("user", "exempt"),
    [
        (MANAGER, True),
        ("system:kube-controller-manager", True),
        ("system:serviceaccount:kube-system:replicaset-controller", True),
        ("system:serviceaccount:kube-system:some-vendors-controller", False),
        ("system:serviceaccount:edge:replicaset-controller", False),
    ],
)
def test_callers_are_exempt_by_identity_and_not_by_owner_reference(user, exempt):
    pod = workload("Pod", nodeName="sw-1", meta=owned_by("ReplicaSet"))
    assert validate(pod, user=user).allowed is exempt


@pytest.mark.parametrize(
    ("user", "groups", "exempt"),
    [
        ("system:node:worker-1", ("system:nodes",), True),
        ("system:node:worker-2", ("system:nodes",), False),
        ("dev", (), False),
    ],
)
def test_a_node_may_publish_only_its_own_mirror_pods(user, groups, exempt):
    meta = {"annotations": {"kubernetes.io/config.mirror": "x"}}
    pod = workload("Pod", nodeName="worker-1", meta=meta)
    assert validate(pod, user=user, groups=groups).allowed is exempt


@pytest.mark.parametrize(
    ("node", "selector", "allowed"),
    [
        ("worker-1", {}, True),
        ("sw-1", ON_LINUX, False),
        ("new", {}, False),
        ("new", ON_LINUX, True),
    ],
)
def test_a_bound_pod_is_judged_by_its_node_where_that_is_known(node, selector, allowed):
    old = workload("Pod", nodeName=node, nodeSelector=selector)
    new = workload("Pod", nodeName=node, nodeSelector=selector, tolerations=[WILDCARD])
    assert validate(new, old, snapshot=NODES).allowed is allowed


def test_the_requests_namespace_decides_and_generate_name_names():
    pod = workload("Pod", nodeName="sw-1")
    pod["metadata"] = {"generateName": "probe-", "namespace": "kube-system"}
    asked = request(pod)
    assert messages.refusal(asked, validate(pod)).startswith("Pod edge/probe- is refused")
