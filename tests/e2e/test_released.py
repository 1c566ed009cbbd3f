import json

from tests.build import workload
from tests.command import cvk_guard
from tests.compatibility.interface import lost, metrics
from tests.compatibility.test_second_release import ANSWERS, CONFIG_MAPS, answers_from
from tests.e2e.kube import Namespace
from tests.e2e.release import CORE
from webhook.lab import install
from webhook.lab.install import wait_until_enforcing
from webhook.lab.processes import free_ports, wait_for
from webhook.lab.server import start_server


def test_the_second_releases_store_and_last_good_policy_are_used(release):
    lab = release.lab
    for each in json.loads(CONFIG_MAPS.read_text())["items"]:
        if each["metadata"]["name"] != "cvk-guard-policy":
            lab.admin.call("POST", f"{CORE}/configmaps", each)
    lab.admin.call("PATCH", install.DEPLOYMENT, {"spec": {"replicas": 0}})
    wait_for("the Pods to go", lambda: not lab.admin.get(f"{CORE}/pods")["items"])
    kubeconfig = "--kubeconfig", lab.control_plane.kubeconfig()
    assert answers_from(*kubeconfig) == ANSWERS["cluster"]

    release.set_policy({"mode": "broken"})
    [replica] = release.start(1, "--shutdown-delay=0")
    wait_until_enforcing(lab)
    assert Namespace(lab, "edge").dry_run_error(workload(name="probe", nodeName="sw-1")) == ""
    release.set_policy({})
    assert release.stop(replica) == 0
    verified = json.loads(cvk_guard("audit", "verify", *kubeconfig, "-o", "json").stdout)
    assert (verified["ok"], len(verified["streams"])) == (True, 3)


def test_no_released_metric_is_lost(release, tmp_path):
    flags = (
        f"--kubeconfig={release.lab.control_plane.kubeconfig()}",
        f"--audit-db=sqlite:///{tmp_path}/a",
    )
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}"}
    [replica] = release.start()
    wait_until_enforcing(release.lab)
    server = start_server(release.lab.workspace, *flags, environment=environment).wait_until_ready()
    assert lost("metrics", metrics(server) + metrics(replica)) == []
