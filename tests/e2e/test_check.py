import json

import yaml

from tests.build import EXAMPLES, HOSTNAME, KINDS, LABEL, budget, template_of, workload
from tests.command import cvk_guard
from tests.manifests.test_fix import COMMENTED, EVERYTHING
from webhook.core.kube.defaults import with_defaults
from webhook.core.kube.kinds import KINDS as BY_GROUP_AND_NAME
from webhook.lab.control_plane import OWNER


def test_what_fix_writes_passes_check_and_a_server_side_dry_run(ns, tmp_path):
    for rule in (
        "scheduler-name",
        "node-name",
        "guard-toleration",
        "required-pod-affinity",
        "pdb-missing",
    ):
        (tmp_path / f"{rule}.yaml").write_text((EXAMPLES / f"{rule}.yaml").read_text())
    (tmp_path / "kinds.yaml").write_text(
        yaml.safe_dump_all(workload(kind, **EVERYTHING | {"affinity": None}) for kind in KINDS)
    )
    (tmp_path / "a.json").write_text(json.dumps(workload(name="json", schedulerName="a"), indent=4))
    (tmp_path / "b.yaml").write_text(
        COMMENTED.replace("web", "front").replace(",   namespace: shop", "")
    )
    dry_run = ("apply", "--dry-run=server", "-f", str(tmp_path))
    assert ns.kubectl(*dry_run, check=False).returncode == 1
    assert cvk_guard("check", tmp_path, "--fix").returncode == 0
    assert "poddisruptionbudget.policy/front created" in ns.kubectl(*dry_run).stdout
    again = cvk_guard("check", tmp_path, "--diff")
    assert (again.returncode, again.stdout) == (0, "")


def test_with_cluster_the_manifests_are_laid_over_what_is_live(ns):
    ns.create(budget(maxUnavailable=0))
    large = [{"name": "a", "image": "a", "resources": {"requests": {"memory": "1100Mi"}}}]
    ns.create(workload("Pod", "full", nodeSelector={HOSTNAME: "sw-1"}, containers=large))
    ns.running("full")
    claim = json.dumps(
        workload(labels={LABEL: "true"}, nodeSelector={HOSTNAME: "sw-1"}, containers=large)
    ).encode()
    live = (
        "check",
        "-",
        "-n",
        ns.name,
        "--cluster",
        "--kubeconfig",
        ns.lab.control_plane.kubeconfig(),
    )
    assert "[pdb-missing]" in cvk_guard("check", "-", stdin=claim).stdout
    said = cvk_guard(*live, stdin=claim).stdout
    assert ("deny [pdb-never-evicts]" in said, "0/4 nodes" in said) == (True, True)
    assert (
        cvk_guard(*live, stdin=claim + json.dumps(budget(maxUnavailable=1)).encode()).returncode
        == 0
    )


def test_a_caller_who_may_neither_list_nor_send_a_dry_run_passes_nothing(ns):
    as_owner = ("--cluster", "--kubeconfig", ns.lab.control_plane.kubeconfig(OWNER))
    result = cvk_guard("check", "-", *as_owner, stdin=json.dumps(workload()).encode())
    assert (result.returncode, "Deployment default/web is not checked" in result.stdout) == (
        2,
        True,
    )
    assert "forbidden" in result.stderr


def test_our_defaults_are_the_api_servers(ns):
    images = ("flash:a.tar", "nginx", "a/b:latest", "host:5000/a", "https://example.com/a.tar")
    resources = {
        "limits": {"memory": "1024Mi", "cpu": 1, "ephemeral-storage": 2000},
        "requests": {"cpu": "0.5"},
    }
    containers = [
        {
            "name": f"c{n}",
            "image": image,
            "ports": [{"containerPort": 80 + n}],
            "resources": resources,
            "args": [],
            "livenessProbe": {"httpGet": {"port": 80}},
        }
        for n, image in enumerate(images)
    ]
    keys = {
        "containers": containers,
        "nodeName": "",
        "hostPID": False,
        "hostNetwork": True,
        "serviceAccount": "default",
        "volumes": [{"name": "v"}],
        "affinity": None,
    }
    for kind in BY_GROUP_AND_NAME.values():
        manifest = workload(
            kind.name,
            automountServiceAccountToken=False,
            tolerations=[{"key": "a", "operator": "", "value": "b"}],
            **keys,
        )
        stored = template_of(ns.create(manifest, "?dryRun=All"))["spec"]
        # These are looked up in the cluster.
        for key in ("priority", "preemptionPolicy"):
            stored.pop(key, None)
        assert template_of(with_defaults(kind, manifest, ns.name))["spec"] == stored
