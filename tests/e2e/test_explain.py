import json

from tests.build import ON_DEVICES, budget, workload
from tests.command import cvk_guard

WHOLE_DEVICE = [
    {"name": "main", "image": "flash:a.tar", "resources": {"limits": {"memory": "2Gi"}}}
]
IN_WEST_B = {"topology.kubernetes.io/zone": "west-b"}


def explain(ns, *arguments):
    config = ns.lab.control_plane.kubeconfig()
    result = cvk_guard("explain", *arguments, "-n", ns.name, "--kubeconfig", config, "-o", "json")
    [explained] = json.loads(result.stdout)["results"]
    return result.returncode, [node["name"] for node in explained["nodes"] if node["feasible"]]


def test_apply_warns_and_explain_says_why_for_what_is_live(ns, tmp_path):
    ns.apply(budget(selects={}, maxUnavailable=1))
    first = workload(nodeSelector=IN_WEST_B, containers=WHOLE_DEVICE)
    assert "[no-replacement]" in ns.apply(first).stderr
    [pod] = ns.running()
    assert (
        explain(ns, "deploy/web") == explain(ns, f"pod/{pod['metadata']['name']}") == (0, ["sw-3"])
    )
    assert (
        "[unschedulable]"
        not in ns.kubectl("set", "env", "deploy/web", "A=b", "--dry-run=server").stderr
    )

    second = workload(name="second", nodeSelector=IN_WEST_B, containers=WHOLE_DEVICE)
    assert "[unschedulable]" in ns.apply(second).stderr
    assert explain(ns, "deployment.apps/second") == (1, [])
    state = ns.lab.run(
        "kubectl", "get", "nodes,pods,priorityclasses,runtimeclasses", "-A", "-o=yaml"
    )
    (tmp_path / "state.yaml").write_text(state.stdout)
    (tmp_path / "third.json").write_text(
        json.dumps(workload(nodeSelector=ON_DEVICES, name="third", containers=WHOLE_DEVICE))
    )
    offline = explain(ns, tmp_path / "third.json", "--state", tmp_path / "state.yaml")
    assert offline == explain(ns, tmp_path / "third.json") == (0, ["sw-1", "sw-2"])
