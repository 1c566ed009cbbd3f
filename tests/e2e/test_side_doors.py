"""Ways to a forbidden Pod on a device that do not go through a new template."""

import json

import pytest

from tests.build import HOSTNAME, ON_DEVICES, ON_LINUX, VIOLATIONS, WILDCARD, workload
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from webhook.lab.control_plane import ADMIN
from webhook.lab.install import install
from webhook.lab.processes import wait_for

ROLLBACK = "deprecated.deployment.rollback.to"
EXCEPTION = {"name": "probe", "rules": ["node-name"], "match": {"names": ["probe"]}, "reason": "r", "expires": "2999-01-01"}  # fmt: skip
POLICY = {"scope": {"workloads": "targets-device"}, "exceptions": [EXCEPTION]}


@pytest.fixture(scope="module")
def ns(programs):
    """Revision 1 of `web` has nodeName, 2 is clean, and 3 is off the devices."""
    with clean_lab(programs) as lab:
        namespace = Namespace(lab)
        for pod in ({"nodeName": "sw-1"}, {"nodeSelector": ON_DEVICES}, {"nodeSelector": ON_LINUX}):
            namespace.apply(workload(**pod))
            namespace.rolled_out()
        namespace.create(workload("Pod", "bound", nodeSelector=ON_LINUX, nodeName="sw-1"))
        install(lab, {"policy": POLICY})
        yield namespace


def said(ns, *arguments):
    result = ns.kubectl(*arguments, check=False)
    return result.stderr if result.returncode else ""


def patched(ns, name, *operations):
    return said(ns, "patch", name, "--type=json", "-p", json.dumps(operations))


def test_a_rollback_by_annotation_is_judged_by_the_revision_that_it_restores(ns):
    def roll_back(revision):
        return said(ns, "annotate", "deployment/web", f"{ROLLBACK}={revision}")

    assert "[node-name]" in roll_back(1)
    through_status = ("--subresource=status", "--type=merge", "-p", json.dumps({"metadata": {"annotations": {ROLLBACK: "1"}}}))  # fmt: skip
    answer = ns.kubectl("patch", "deployment/web", *through_status, "-o", "json", user=ADMIN).stdout
    assert ROLLBACK not in json.loads(answer)["metadata"]["annotations"]
    assert "kubectl rollout undo" in roll_back(9)
    annotated = workload(meta={"annotations": {ROLLBACK: "2"}}, image="flash:b.tar")
    assert "also sets the template" in ns.refusal(annotated)
    assert roll_back(0) == ""
    wait_for("revision 2", lambda: ns.deployment()["spec"]["template"]["spec"]["nodeSelector"] == ON_DEVICES)  # fmt: skip
    ns.rolled_out()

    ns.kubectl("rollout", "pause", "deployment/web")
    assert roll_back(3) == ""
    for each in ns.replica_sets():
        revision = {"1": "3", "3": "1"}.get(each["metadata"]["annotations"]["deployment.kubernetes.io/revision"])  # fmt: skip
        if revision:
            ns.kubectl("annotate", "--overwrite", "rs", each["metadata"]["name"], f"deployment.kubernetes.io/revision={revision}")  # fmt: skip
    resume = ("patch", "deployment/web", "--dry-run=server", "-p", '{"spec": {"paused": false}}')
    wait_for("the swap to be seen", lambda: "[node-name]" in said(ns, *resume))


def test_a_prefix_earns_an_exception_only_for_a_name_that_was_made_of_it(ns):
    def refusal(name):
        pod = workload("Pod", "other", nodeName="sw-1", meta={"generateName": "probe"})
        pod["metadata"]["name"] = name
        return ns.dry_run_error(pod)

    assert ["[node-name]" in refusal(name) for name in ("other", "probe-of-mine")] == [True, True]
    assert refusal(None) == ""


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/spec/nodeSelector", ON_DEVICES),
        ("/spec/affinity/nodeAffinity", {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["sw-1"]}]}]}}),
    ],
)  # fmt: skip
def test_a_gated_pod_is_judged_when_it_comes_to_ask_for_a_device(ns, path, value):
    name = path.rpartition("/")[2].lower()
    gates = [{"name": "example.com/wait"}]
    ns.create(workload("Pod", name, schedulingGates=gates, **VIOLATIONS["required-pod-affinity"]))
    added = {"op": "add", "path": path, "value": value}
    assert "[required-pod-affinity]" in patched(ns, f"pod/{name}", added)
    assert patched(ns, f"pod/{name}", {"op": "remove", "path": "/spec/schedulingGates"}) == ""


def test_a_pod_on_a_device_is_judged_whatever_it_selects(ns):
    wildcard = {"op": "add", "path": "/spec/tolerations/-", "value": WILDCARD}
    assert "[guard-toleration]" in patched(ns, "pod/bound", wildcard)
    ns.create(workload("Pod", "ordinary", nodeSelector=ON_LINUX))
    ns.running("ordinary")
    assert patched(ns, "pod/ordinary", wildcard) == ""
