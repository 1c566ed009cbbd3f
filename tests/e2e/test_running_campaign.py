"""Campaigns that the stand-in for CVK's manager plays, as an operator on a laptop sees them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.build import LABEL, ON_DEVICES, budget, workload
from tests.command import cvk_guard
from tests.drains import DRAIN, ZONE, limit_range
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.fleet import action, rollout, uid_of
from webhook.lab import cvk
from webhook.lab.control_plane import ADMIN, OWNER
from webhook.lab.device_replies import app_of
from webhook.lab.install import install
from webhook.lab.manager import Manager, managers_client
from webhook.lab.processes import wait_for
from webhook.lab.restconf import SimulatedDevice
from webhook.lab.switches import CHART_VALUES, NAMESPACE, running_switches

VALUES = {**CHART_VALUES, "policy": {"rules": {"device-disruption": {"action": "deny"}}}}
APPROVED = {"spec": {"activationApproval": {"notBefore": "2026-01-01T00:00:00Z"}}}
WEST = {"selector": {"matchLabels": {"topology.kubernetes.io/region": "west"}}}


class Site:
    def __init__(self, lab, switches):
        self.lab, self.switches = lab, switches
        self.server = install(lab, VALUES)
        self.net, self.edge = Namespace(lab, NAMESPACE), Namespace(lab, "edge")

    def forecast(self, *arguments, user=ADMIN):
        flags = "--kubeconfig", self.lab.control_plane.kubeconfig(user), "-ojson"
        result = cvk_guard("forecast", *arguments, *flags)
        return result.returncode, json.loads(result.stdout)

    def plan(self, name, drain=None, **plan):
        manifest = rollout(drain, WEST, name)
        manifest["spec"]["plan"] |= plan
        self.net.send("create", manifest, user=ADMIN)
        return Manager(managers_client(self.lab), NAMESPACE, name, patience_seconds=120)

    def start_an_app(self, zone=None):
        selector = ON_DEVICES | ({ZONE: zone} if zone else {})
        app = workload(labels={LABEL: "true"}, nodeSelector=selector)
        self.edge.apply(budget(maxUnavailable=1), app)
        self.edge.rolled_out()


@pytest.fixture(scope="module")
def running_site(programs):
    with clean_lab(programs) as lab, running_switches(lab, "edge") as switches:
        yield Site(lab, switches)


@pytest.fixture
def site(running_site):
    yield running_site
    running_site.net.kubectl("delete", "xerollout", "--all", user=ADMIN)
    running_site.edge.kubectl("delete", "deployment,pdb,limitrange", "--all", user=ADMIN)
    wait_for("the Pods to go", lambda: not running_site.edge.pods())


def test_a_laptop_gets_a_whole_answer(site):
    site.start_an_app()
    wait_for("a go", lambda: site.forecast("--workloads=Drain")[0] == 0)
    status, said = site.forecast("--workloads=Drain", "--no-dry-run")
    assert (status, said["go"], said["notFullyChecked"]) == (1, False, 1)

    orphan = site.switches.simulator.add(SimulatedDevice([app_of(uid_of("old"))]))
    cvk.add_device(site.lab.admin, NAMESPACE, cvk.unmanaged_device("lone", orphan.port))
    wait_for("the orphan", lambda: "orphan-app" in str(site.forecast("lone")))
    assert "annotations" not in json.loads(site.net.kubectl("get", "cvk/lone", "-ojson", user=ADMIN).stdout)["metadata"]  # fmt: skip
    orphan.apps.clear()
    site.net.kubectl("delete", "cvk/lone", user=ADMIN)


def test_a_file_that_the_cluster_would_reject_is_no_go(site):
    def forecast(**plan):
        manifest = rollout(DRAIN, WEST, "unsent")
        manifest["spec"]["plan"] |= plan
        flags = "--kubeconfig", site.lab.control_plane.kubeconfig(ADMIN), "-n", NAMESPACE
        return cvk_guard("forecast", "--rollout=-", *flags, stdin=json.dumps(manifest).encode())

    assert "Campaign unsent" in forecast().stdout
    image = rollout()["spec"]["plan"]["image"] | {"sha256": "abc"}
    for field, value in (("image", image), ("workloads", {"policy": "drain"})):
        result = forecast(**{field: value})
        assert (result.returncode, f"spec.plan.{field}." in result.stderr) == (2, True)
    assert not site.net.kubectl("get", "xerollout", "-oname", user=ADMIN).stdout


def test_who_may_only_read_is_told_that_the_devices_went_unchecked(site):
    site.lab.run("kubectl", "create", "clusterrole", "reads", "--verb=get,list", "--resource=*.*")
    site.lab.run("kubectl", "create", "clusterrolebinding", "reads", "--clusterrole=reads", f"--user={OWNER}")  # fmt: skip
    wait_for("the right", lambda: site.net.kubectl("get", "cvk", "-A", check=False).returncode == 0)
    status, said = site.forecast("sw-1", user=OWNER)
    assert (status, "right to patch CiscoDevices" in str(said["devices"])) == (1, True)
    assert site.forecast("sw-1", "--allow-unchecked=devices", user=OWNER)[0] == 0


def test_the_operator_and_the_owner_hear_of_a_stuck_drain(site):
    site.start_an_app("west-a")
    site.edge.create(limit_range(defaultRequest={"cpu": "100m"}))
    manager = site.plan("stuck", DRAIN)
    manager.timeout_seconds = 120
    assert manager.freeze() is None

    def events(ns, reason):
        listed = site.lab.admin.get(f"/api/v1/namespaces/{ns.name}/events")["items"]
        return {e["involvedObject"]["kind"]: e["message"] for e in listed if e["reason"] == reason}

    with ThreadPoolExecutor(1) as pool:
        stall = pool.submit(manager.run)
        try:
            told = wait_for("the Event", lambda: events(site.net, "UpgradeStuck"))
            [pending] = [e["metadata"]["name"] for e in site.edge.pods() if "nodeName" not in e["spec"]]  # fmt: skip
            for words in (pending, "Deployment edge/web", "CVK gives up at", "LimitRange"):
                assert words in told["IOSXESoftwareRollout"]
            assert pending in wait_for("the owner's", lambda: events(site.edge, "UpgradeStuck"))["Deployment"]  # fmt: skip
            steps = site.forecast("--rollout=stuck")[1]["campaign"]["steps"]
            [stuck] = [each for each in steps if each["state"] == "stuck"]
            assert (stuck["causes"][0]["pod"], bool(stuck["deadline"])) == (f"edge/{pending}", True)
        finally:
            site.edge.kubectl("delete", "limitrange", "--all", user=ADMIN)
            site.edge.kubectl("delete", "pods", "--field-selector=status.phase=Pending")
        assert stall.result() is None
    wait_for("the good news", lambda: events(site.net, "UpgradeNotStuck"))
    assert site.forecast("--rollout=stuck")[0] == 0


def test_an_activation_is_held_up_by_a_pod_that_came_after_the_images(site):
    manager = site.plan("prepared", strategy="PrepareOnly")
    assert (manager.freeze(), manager.run()) == (None, None)
    site.start_an_app()
    assert site.forecast("--rollout=prepared")[1]["campaign"]["outcome"] == "blocked"
    approval = "xerollout/prepared", "--type=merge", "-p", json.dumps(APPROVED)
    assert "[campaign-blocked]" in site.net.kubectl("patch", *approval, user=ADMIN).stderr
    assert "has a Pod" in manager.run()
    steps = site.forecast("--rollout=prepared")[1]["campaign"]["steps"]
    assert [each["state"] for each in steps].count("stuck") == 1


def test_sources_that_tie_fail_the_planning(site):
    image = rollout()["spec"]["plan"]["image"]
    scoped = {**image["sources"][0], "deviceSelector": {"matchLabels": {ZONE: "west-b"}}}
    image["sources"] += [{**scoped, "name": name} for name in "ab"]
    manager = site.plan("tied", image=image)
    assert "at the same priority" in str(site.forecast("--rollout=tied")[1]["campaign"]["planning"])
    assert "sw-3 at one priority" in manager.freeze()
    assert site.forecast("--rollout=tied")[1]["campaign"]["phase"] == "Failed"


def test_a_device_under_a_workload_is_not_deleted_and_a_namespace_is_never_trapped(site):
    site.start_an_app("west-b")
    deletion = "delete", "cvk/sw-3", "--dry-run=server"
    assert "[device-disruption]" in site.net.kubectl(*deletion, user=ADMIN, check=False).stderr
    assert "[device-disruption]" in site.net.dry_run_error(action("KillProcess", "sw-3"))
    assert site.net.kubectl("delete", "cvk/sw-1", "--dry-run=server", user=ADMIN).stderr == ""

    going, twin = Namespace(site.lab), cvk.unmanaged_device("twin", 1)
    twin["spec"]["nodeName"] = "sw-3"
    cvk.add_device(site.lab.admin, going.name, twin)
    wait_for("its refusal", lambda: going.kubectl("delete", "cvk/twin", "--dry-run=server", user=ADMIN, check=False).returncode)  # fmt: skip
    site.lab.admin.call("DELETE", path := f"/api/v1/namespaces/{going.name}")
    wait_for("the namespace to go", lambda: not site.lab.admin.find(path))


def test_an_edit_of_a_frozen_target_stops_the_campaign(site):
    manager = site.plan("frozen")
    manager.freeze()
    assert site.forecast("--rollout=frozen")[0] == 0
    edit = '{"spec": {"taints": []}}'
    site.net.kubectl("patch", "cvk/sw-2", "--type=merge", "-p", edit, user=ADMIN)
    assert "has been edited" in str(site.forecast("--rollout=frozen")[1]["campaign"]["planning"])
    assert manager.run() == "sw-2 is no longer as it was frozen"
