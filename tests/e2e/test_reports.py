from tests.build import workload
from tests.e2e.kube import Namespace
from tests.server.client import metric
from webhook.lab.cvk import install_crd
from webhook.lab.processes import wait_for

CUSTOM = {"id": "custom-a", "expression": "!has(podSpec.hostname)", "message": "No hostname."}


def test_one_replica_reports_only_on_change_and_another_takes_over(release):
    lab, ns = release.lab, Namespace(release.lab)
    policy = {"mode": "warn", "customRules": [CUSTOM], "rules": {"custom-a": {"action": "deny"}}}
    release.helm("upgrade", values={"scan": {"intervalSeconds": 1}, "policy": policy})
    replicas = release.start(2)
    wait_for(
        "the webhook",
        lambda: "[custom-a]" in ns.apply(workload(hostname="a"), flags=["--dry-run=server"]).stderr,
    )
    ns.create(workload(schedulerName="other"))

    def scanning():
        return [each for each in replicas if metric(each, "scan_findings", rule="scheduler-name")]

    def next_scan(replica):
        last = metric(replica, "scan_finished_seconds")
        wait_for("a scan", lambda: metric(replica, "scan_finished_seconds") > last)

    def writes():
        with lab.admin.open("GET", "/metrics") as response:
            lines = response.read().decode().splitlines()
        return [
            line
            for line in lines
            if line.startswith("apiserver_request_total")
            and '"reports"' in line
            and "APPLY" in line
        ]

    [leader] = wait_for("a scan with no CRD", scanning)
    install_crd(lab.admin, "openreports.io", "Report")
    path = f"/apis/openreports.io/v1alpha1/namespaces/{ns.name}/reports/cvk-guard"
    report = wait_for("the Report", lambda: lab.admin.find(path))
    [result] = [each for each in report["results"] if each["result"] == "fail"]
    assert (result["rule"], result["resources"]) == (
        "scheduler-name",
        [{"kind": "Deployment", "name": "web", "namespace": ns.name}],
    )
    assert (report["summary"]["fail"], report["summary"]["skip"] > 0) == (1, True)
    next_scan(leader)
    before = writes()
    next_scan(leader)
    assert sum(metric(each, "scan_errors_total") for each in replicas) == 0

    leader.child.kill()
    replicas.remove(leader)
    [successor] = wait_for("a successor", scanning)
    next_scan(successor)
    assert writes() == before != []
    ns.kubectl("delete", "deployment/web")
    wait_for("the Report to go", lambda: not lab.admin.find(path))
