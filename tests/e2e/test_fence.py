import signal

import pytest

from tests.build import GUARD, HOSTNAME, MANAGER, WILDCARD, binding, runtime_class, workload
from tests.e2e.kube import Namespace
from tests.server.client import metric, records
from webhook.lab import install
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for


@pytest.fixture
def replica(release):
    [started] = release.start(1, "--shutdown-delay=0")
    install.wait_until_enforcing(release.lab)
    return started


@pytest.fixture
def ns(release, replica):
    namespace = Namespace(release.lab)
    yield namespace
    set_taints(namespace, None)
    namespace.delete()


def set_taints(ns, taints):
    ns.lab.admin.call("PATCH", "/api/v1/nodes/sw-1", {"spec": {"taints": taints}})


def bind(ns, node, route, query=""):
    path = (
        ns.path("v1", "Binding") if route == "bindings" else f"{ns.path('v1', 'Pod')}/web/binding"
    )
    try:
        ns.lab.admin.call("POST", path + query, binding(node))
    except RefusedError as error:
        return str(error)
    return ""


def begin_maintenance(ns):
    set_taints(ns, [GUARD])
    wait_for("the fence", lambda: "[fenced-device]" in bind(ns, "sw-1", "bindings", "?dryRun=All"))


def test_an_old_wildcard_deployment_is_held_back_until_the_taint_is_gone(ns, replica):
    begin_maintenance(ns)
    ns.apply_as(MANAGER, workload(tolerations=[WILDCARD], nodeSelector={HOSTNAME: "sw-1"}))
    before = metric(replica, "findings_total", rule="fenced-device")
    wait_for(
        "retries", lambda: metric(replica, "findings_total", rule="fenced-device") >= before + 2
    )
    [pod] = ns.pods()
    assert "nodeName" not in pod["spec"]
    assert (
        "so it may stay Pending until the taint is gone"
        in pod["status"]["conditions"][0]["message"]
    )
    set_taints(ns, None)
    assert ns.running()[0]["spec"]["nodeName"] == "sw-1"

    def ours():
        return [each for each in records(replica) if each["name"] == pod["metadata"]["name"]]

    [first] = ours()
    assert f"Decision {first['id']}" in pod["status"]["conditions"][0]["message"]
    replica.child.process.send_signal(signal.SIGTERM)
    replica.child.process.wait(60)
    assert [(each["repeats"], each["count"] > 0) for each in ours()] == [
        (None, True),
        (first["id"], True),
    ]


def test_a_controllers_pod_with_node_name_is_held_back_too(ns):
    begin_maintenance(ns)
    ns.apply_as(MANAGER, workload(nodeName="sw-1"))
    wait_for("the refusal", lambda: "[fenced-device]" in str(ns.replica_sets()))
    assert ns.pods() == []
    set_taints(ns, None)
    assert ns.running()[0]["spec"]["nodeName"] == "sw-1"


@pytest.mark.parametrize("route", ["bindings", "pods/binding"])
def test_both_binding_routes_are_refused_for_devices_and_pass_for_other_nodes(ns, route):
    ns.apply(workload("Pod", nodeSelector={"no": "node"}))
    begin_maintenance(ns)
    assert "(2 findings):\n[fenced-device]" in bind(ns, "sw-1", route)
    assert "(1 finding):\n[direct-binding]" in bind(ns, "sw-2", route)
    assert bind(ns, "worker-1", route) == ""
    assert ns.running()[0]["spec"]["nodeName"] == "worker-1"


def test_a_runtime_class_that_tolerates_a_guard_is_refused_on_templates_and_pods(ns):
    ns.lab.admin.call(
        "POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime_class(tolerations=[GUARD])
    )
    manifest = workload(runtimeClassName="sandbox")
    wait_for(
        "the refusal", lambda: 'runtimeClassName "sandbox" tolerates' in ns.dry_run_error(manifest)
    )
    assert "(1 finding):\n[guard-toleration]" in ns.refusal(
        workload("Pod", runtimeClassName="sandbox")
    )


def test_a_node_that_contradicts_the_policy_is_logged_and_counted(ns, replica):
    for value, count in (("linux", 1), (None, 0)):
        labels = {"metadata": {"labels": {"kubernetes.io/os": value}}}
        ns.lab.admin.call("PATCH", "/api/v1/nodes/sw-3", labels)
        wait_for("the metric", lambda count=count: metric(replica, "contradicting_nodes") == count)
    assert (
        'Node "sw-3" contradicts scope.deviceNodes: it has the label'
        in replica.child.log.read_text()
    )


def test_a_forbidden_resource_is_unchecked_in_the_answer_the_record_and_a_metric(release):
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/cvk-guard"
    rules = release.lab.admin.get(role)["rules"]
    release.lab.admin.call(
        "PATCH", role, {"rules": [r for r in rules if r["apiGroups"] != ["policy"]]}
    )
    [replica] = release.start()
    install.wait_until_enforcing(release.lab)
    ns = Namespace(release.lab)
    assert "could not be checked: poddisruptionbudgets are not known" in ns.apply(workload()).stderr
    assert (
        "is forbidden"
        in next(r for r in records(replica)[::-1] if r["unchecked"])["unchecked"][0]["reason"]
    )
    assert metric(replica, "unchecked_total", rule="pdb-missing") >= 1
    assert metric(replica, "cache_current", resource="poddisruptionbudgets") == 0
    assert "[node-name]" in ns.refusal(workload(nodeName="sw-1"))
    release.lab.admin.call("PATCH", role, {"rules": rules})
    wait_for("the cache", lambda: metric(replica, "cache_current", resource="poddisruptionbudgets"))
