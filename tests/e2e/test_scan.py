import json

from tests.build import MANAGER, ON_DEVICES, WILDCARD, budget, workload
from tests.command import cvk_guard
from webhook.lab.control_plane import OWNER
from webhook.lab.processes import free_ports


def test_scan_judges_what_runs(ns):
    ns.apply_as(
        MANAGER,
        workload("DaemonSet", "agent", tolerations=[WILDCARD]),
        workload(nodeSelector=ON_DEVICES),
        budget(maxUnavailable=1),
    )
    ns.running("agent", 4), ns.running()
    flags = ("--kubeconfig", ns.lab.control_plane.kubeconfig(), "-n", ns.name)
    result = cvk_guard("scan", *flags, "-o", "json")
    seen = {
        each["name"]: (
            [finding["rule"] for finding in each["findings"]],
            len(each["podsOnDevices"]),
        )
        for each in json.loads(result.stdout)["results"]
    }
    assert (result.returncode, seen) == (
        1,
        {
            "agent": (["guard-toleration", "daemonset-on-devices", "blocks-upgrade"], 3),
            "web": (["single-replica", "blocks-upgrade"], 1),
        },
    )
    assert f"DaemonSet {ns.name}/agent would be refused" in cvk_guard("scan", *flags).stdout


def test_scan_says_what_it_may_not_read(ns):
    result = cvk_guard("scan", "--kubeconfig", ns.lab.control_plane.kubeconfig(OWNER))
    assert result.returncode == 2
    assert "Cannot list nodes: nodes is forbidden" in result.stderr
    assert "give it with -n" in result.stderr


def test_scan_says_when_the_cluster_does_not_answer(ns, tmp_path):
    plane = ns.lab.control_plane
    (tmp_path / "config").write_text(
        plane.kubeconfig().read_text().replace(f":{plane.port}", f":{free_ports(1)[0]}")
    )
    result = cvk_guard("scan", "--kubeconfig", tmp_path / "config")
    assert (result.returncode, "Cannot use the cluster at" in result.stderr) == (2, True)
