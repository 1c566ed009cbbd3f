"""What goes on, and what waits, while no replica runs."""

import json

import pytest

from tests.build import (
    KINDS,
    MANAGER,
    ON_LINUX,
    WILDCARD,
    cvk_worker,
    label_of,
    validate,
    workload,
)
from tests.build import policy as compile_policy
from tests.e2e.kube import Namespace
from webhook.lab import install
from webhook.lab.control_plane import ADMIN
from webhook.lab.processes import wait_for

DOWN = "failed calling webhook"
AS_MANAGER = (f"--as={MANAGER}", "--as-group=system:masters")


@pytest.fixture(scope="module")
def ns(installed):
    """Holds one workload of each kind, admitted before the outage."""
    installed.start()
    install.wait_until_enforcing(installed.lab)
    namespace = Namespace(installed.lab)
    namespace.apply(*(workload(kind, kind.lower()) for kind in KINDS))
    namespace.rolled_out("deployment")
    installed.kill_all()
    return namespace


def test_a_new_workload_and_a_template_change_are_refused(ns):
    assert DOWN in ns.refusal(workload(nodeName="sw-1"))
    for kind in ("Deployment", "StatefulSet", "CronJob"):
        assert DOWN in ns.refusal(workload(kind, kind.lower(), image="flash:2.tar"))
    patch = json.dumps([{"op": "add", "path": "/spec/tolerations/-", "value": WILDCARD}])
    assert DOWN in ns.kubectl("patch", "pod/pod", "--type=json", "-p", patch, check=False).stderr


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"Pod", "CronJob"}))
def test_deleted_pods_are_replaced(ns, kind):
    app = kind.lower()
    gone = {pod["metadata"]["uid"] for pod in ns.running(app)}
    # kubectl can wait for ever for a Pod whose name is used again.
    ns.kubectl("delete", "pods", "-l", f"app={app}", "--wait=false")
    assert wait_for("a new Pod", lambda: {pod["metadata"]["uid"] for pod in ns.running(app)} - gone)


def test_scaling_pausing_suspending_and_deleting_work(ns):
    ns.kubectl("scale", "deployment/deployment", "statefulset/statefulset", "--replicas=2")
    assert len(ns.running("statefulset", 2)) == 2
    scaled = workload("Deployment", "deployment")
    scaled["spec"]["replicas"] = 3
    ns.apply(scaled)
    assert [label_of(pod) for pod in ns.running("deployment", 3)] == ["true"] * 3
    ns.kubectl("rollout", "pause", "deployment/deployment")
    ns.kubectl("patch", "cronjob/cronjob", "job/job", "-p", '{"spec": {"suspend": true}}')
    ns.kubectl("delete", "deployment/deployment", "job/job", "--cascade=foreground")
    assert ns.pods("deployment") == []


def test_cvks_manager_goes_on_working(ns):
    ns.apply_as(MANAGER, cvk_worker())
    ns.apply_as(MANAGER, cvk_worker(image="cisco-vk:2"))
    assert ns.rolled_out("sw-1-vk")["metadata"]["generation"] == 2
    protection = {
        "annotations": {"ops.cisco.vk/drain-session": "1"},
        "finalizers": ["ops.cisco.vk/iosxe-rollout-drain"],
    }
    for metadata in (protection, dict.fromkeys(protection)):
        patch = json.dumps({"metadata": metadata})
        ns.kubectl("patch", "pod/pod", "--type=merge", "-p", patch, *AS_MANAGER, user=ADMIN)


@pytest.mark.parametrize("namespace", ["cvk-guard", "kube-system"])
def test_our_namespace_and_kube_system_accept_pods(ns, namespace):
    assert Namespace(ns.lab, namespace).create(workload("Pod", "rescue"))["metadata"]["uid"]


PLACEMENTS = [
    {"nodeSelector": ON_LINUX},
    {"nodeSelector": {"kubernetes.io/arch": ""}},
    {"nodeSelector": {"type": "metal"}},
    {"nodeSelector": {"type": "virtual-kubelet"}},
    {"nodeSelector": {"disk": "ssd"}},
    {"nodeSelector": ON_LINUX, "nodeName": "sw-1"},
    {"nodeSelector": ON_LINUX, "schedulerName": "other"},
    {},
]


def test_exactly_what_the_engine_calls_off_device_by_selector_is_created(ns):
    for kind in KINDS:
        for pod in PLACEMENTS:
            manifest = workload(kind, "new", **pod)
            assert (DOWN in ns.dry_run_error(manifest)) is validate(manifest).is_in_scope, manifest


def test_the_selectors_follow_the_policy(ns, installed):
    scope = {
        "includeNamespaces": ["edge-*", "lab-?", "shop"],
        "excludeNamespaces": ["edge-test*", "edge-old"],
        "trustedUsers": ["system:serviceaccount:ci.cd:*"],
        "deviceNodes": {"labels": {"class": "switch"}, "absentLabels": []},
    }
    installed.helm("upgrade", values={"policy": {"scope": scope}})
    installed.start()
    installed.status()
    installed.kill_all()
    wait_for("the new selectors", lambda: not ns.dry_run_error(workload(name="new")))
    policy = compile_policy(scope=scope)
    for name in ("edge-1", "edge-test-1", "edge-old", "lab-1", "lab-10", "shop", "my-shop"):
        other = Namespace(installed.lab, name)
        for pod in (*PLACEMENTS, {"nodeSelector": {"class": "server"}}):
            manifest = workload("Pod", **pod)
            judged = validate(manifest, policy=policy, namespace=name).is_in_scope
            assert (DOWN in other.dry_run_error(manifest)) is judged, (name, pod)
    shop = Namespace(installed.lab, "shop")
    for user, status in (
        ("system:serviceaccount:ci.cd:a", 0),
        ("system:serviceaccount:ci-cd:a", 1),
    ):
        assert shop.apply_as(user, workload(name=f"by-{status}"), check=False).returncode == status


@pytest.mark.parametrize("mode", ["observe", "warn"])
def test_unless_the_mode_is_enforce_nothing_is_refused(ns, installed, mode):
    installed.helm("upgrade", "--reset-values")
    installed.start()
    bad = [workload(kind, "new", nodeName="sw-1") for kind in KINDS]
    wait_for("enforce mode", lambda: all(map(ns.dry_run_error, bad)))
    installed.helm("upgrade", f"--set=policy.mode={mode}")
    installed.status()
    installed.kill_all()
    wait_for(f"{mode} mode", lambda: not any(map(ns.dry_run_error, bad)))
