"""By default, only suspect writes wait while no replica answers."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.build import (
    HOSTNAME,
    KINDS,
    LABEL,
    ON_LINUX,
    SCRATCH,
    VIOLATIONS,
    WILDCARD,
    budget,
    cvk_worker,
    label_of,
    node_affinity,
    workload,
)
from tests.e2e.kube import Namespace
from tests.e2e.release import helm_release
from tests.fleet import action
from webhook.lab import cvk, install
from webhook.lab.control_plane import ADMIN
from webhook.lab.processes import wait_for

DOWN = "failed calling webhook"
TAINT = {"key": "example.com/device", "effect": "NoSchedule"}
VALUES = {
    "webhook": {"timeoutSeconds": 1},
    "policy": {"rules": {"live-workload": {"overrideGroups": ["on-call"]}}},
}
OWNER = {"apiVersion": "db.example.com/v1", "kind": "Cluster", "name": "db", "uid": "1", "controller": True}  # fmt: skip


@pytest.fixture(scope="module")
def installed(programs):
    with helm_release(programs, VALUES) as release:
        cvk.install_crds(release.lab.admin)
        yield release


@pytest.fixture(scope="module", params=["killed", "hung"])
def ns(installed, request):
    """With a labelled Deployment `web` from before the outage."""
    [replica] = installed.start()
    install.wait_until_enforcing(installed.lab)
    namespace = Namespace(installed.lab)
    namespace.apply(workload(), cvk_worker())
    assert label_of(namespace.rolled_out()) == "true"
    if request.param == "killed":
        installed.kill_all()
    else:
        # The Service goes on sending to it, as until its probe fails.
        installed.proxy.pinned = replica
        replica.child.process.send_signal(signal.SIGSTOP)
    yield namespace
    installed.proxy.pinned = None
    installed.kill_all()


def each_of(ask, cases):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(ask, cases))


def test_clean_writes_go_on(ns):
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "db-1"}}]
    operators_pod = workload("Pod", "db-1", meta={"ownerReferences": [OWNER]}, volumes=claim)
    clean = [*(workload(kind, "new") for kind in KINDS), operators_pod, budget(maxUnavailable=1)]
    clean.append(workload(name="claims", labels={LABEL: "true"}))
    assert set(each_of(ns.dry_run_error, clean)) == {""}
    ns.kubectl("rollout", "restart", "deployment/web", "deployment/sw-1-vk")
    assert (label_of(ns.rolled_out()), ns.deployment()["metadata"]["generation"]) == ("true", 2)


def test_suspect_writes_wait(ns):
    suspects = [workload(kind, "new", **pod) for kind in KINDS for pod in VIOLATIONS.values()]
    suspects += [
        workload(name="new", labels={LABEL: "true"}, volumes=SCRATCH),
        workload("Job", labels={LABEL: "true"}),
        workload(name="new", labels={LABEL: "yes"}),
        workload(name="new", runtimeClassName="sandbox"),
        workload(name="new", tolerations=[{"key": f"k{n}", "operator": "Exists"} for n in range(30_000)]),
        budget(maxUnavailable="00%"),
        budget(minAvailable="100%"),
        budget(),
    ]  # fmt: skip
    assert [said for said in each_of(ns.dry_run_error, suspects) if DOWN not in said] == []


def test_no_write_drops_our_label_or_makes_it_untrue(ns):
    def replace(manifest):
        return ns.send("replace", manifest, check=False).stderr

    withdrawn = {"annotations": {"cvk-guard.io/injected": "withdrawn"}}
    for manifest in (workload(), workload(image="flash:2.tar"), workload(meta=withdrawn)):
        assert DOWN in replace(manifest)
    one_host, two_hosts = (node_affinity([(HOSTNAME, "In", "sw-1")], [(HOSTNAME, "In", each)]) for each in ("sw-1", "sw-2"))  # fmt: skip
    for pod in ({"volumes": SCRATCH}, {"nodeSelector": {HOSTNAME: "sw-1"}}, {"affinity": one_host}):
        assert DOWN in ns.refusal(workload(**pod))
    ns.apply(workload(affinity=two_hosts))
    assert label_of(ns.deployment()) == "true"


def test_only_an_authorised_override_lets_a_reload_go_on(ns):
    def goes_on(case):
        reason, group = case
        manifest = action(annotations={"cvk-guard.io/override": reason} if reason else {})
        flags = ("--dry-run=server", "--as=operator", "--as-group=system:masters", f"--as-group={group}")  # fmt: skip
        said = ns.send("create", manifest, flags=flags, user=ADMIN, check=False).stderr
        assert DOWN in said or not said
        return not said

    cases = [("wedged", "on-call"), ("wedged", "others"), ("", "on-call")]
    assert each_of(goes_on, cases) == [True, False, False]


def test_a_bound_pod_cannot_gain_a_wildcard_whatever_it_selects(ns):
    ns.create(workload("Pod", "linux", nodeSelector=ON_LINUX))
    ns.running("linux")
    patch = json.dumps([{"op": "add", "path": "/spec/tolerations/-", "value": WILDCARD}])
    assert DOWN in ns.kubectl("patch", "pod/linux", "--type=json", "-p", patch, check=False).stderr


def test_the_proofs_by_taint_and_by_affinity_hold_without_the_server(programs):
    scope = {"deviceNodes": {"taints": [TAINT], "labels": {"generation": "3"}}}
    with helm_release(programs, {"policy": {"scope": scope}}) as release:
        release.start()
        release.status()
        assert "[node-name]" in Namespace(release.lab).dry_run_error(workload(nodeName="sw-1"))
        release.kill_all()
        ns, spread = Namespace(release.lab), VIOLATIONS["required-pod-affinity"]
        tolerating = workload(tolerations=[{"key": TAINT["key"], "operator": "Exists"}], **spread)
        wait_for("the webhooks", lambda: DOWN in ns.dry_run_error(tolerating))
        assert ns.dry_run_error(workload(**spread)) == ""
        for below, is_off_device in (("3", True), ("4", False), (str(2**63 - 1), False)):
            affinity = node_affinity([("generation", "Lt", below)])
            assert (ns.dry_run_error(workload(affinity=affinity, tolerations=[WILDCARD])) == "") is is_off_device  # fmt: skip


def test_an_upgrade_adds_and_removes_the_twins_under_a_running_replica(programs):
    with helm_release(programs, {"policy": {"mode": "warn"}}) as release:
        release.start()
        for values in (
            {},
            {"webhook": {"whenDown": "refuse-all"}},
            {},
            {"policy": {"mode": "warn"}},
        ):
            release.helm("upgrade", "--reset-values", values=values)
            wait_for(
                "the twins", lambda has=not values: ("inject-open" in release.webhooks()) is has
            )
            if not values:
                install.wait_until_enforcing(release.lab)
        release.kill_all()
