"""What reaches a user who has `edit` in one namespace, and the platform team's Prometheus."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.build import LABEL, ON_DEVICES, ROOT, SCRATCH, budget, sized, workload
from tests.command import cvk_guard
from tests.drains import asking
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.release import POLICY
from tests.fleet import rollout, switch
from tests.server.client import metric, records
from webhook.lab import cvk
from webhook.lab.control_plane import ADMIN, OWNER
from webhook.lab.install import install
from webhook.lab.processes import LOOPBACK, free_ports, wait_for

ZONE = "topology.kubernetes.io/zone"
NEIGHBOUR, THEIR_APP = "payroll", "salaries"
CHART = ROOT / "manifests" / "chart"


def big(name="web"):
    """Each of the two switches in its zone has room for one."""
    return workload(
        name=name, labels={LABEL: "true"}, nodeSelector={ZONE: "west-a"}, containers=asking(1500)
    )


@pytest.fixture(scope="module")
def lab(programs):
    with clean_lab(programs) as running:
        cvk.install_crd(running.admin, "openreports.io", "Report")
        for name in ("cvk-system", NEIGHBOUR):
            running.admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        policy = cvk.fleet_policy("shop", "busy", NEIGHBOUR)
        running.admin.call("POST", "/api/v1/namespaces/cvk-system/configmaps", policy)
        yield running


@pytest.fixture(scope="module")
def server(lab):
    exception = {"name": "old", "rules": ["node-name"], "match": {"namespaces": ["none"]}, "reason": "r", "expires": "2099-01-01"}  # fmt: skip
    values = {"scan": {"intervalSeconds": 1}}
    return install(lab, {**values, "policy": {"exceptions": [exception]}})


@pytest.fixture(scope="module")
def shop(lab, server):
    ns = Namespace(lab, "shop")
    ns.apply(budget(maxUnavailable=1), big())
    ns.running()
    wait_for("a ready fleet", lambda: metric(server, "devices", outcome="completes") == 3)
    return ns


def scans(server, count):
    for _ in range(count):
        last = metric(server, "scan_finished_seconds")
        wait_for("a scan", lambda last=last: metric(server, "scan_finished_seconds") > last)


def events(ns, reason):
    listed = ns.kubectl("get", "events", f"--field-selector=reason={reason}", "-o=json").stdout
    return {
        "{kind}/{name}".format(**each["involvedObject"]): each
        for each in json.loads(listed)["items"]
    }


def as_owner(ns, *arguments, **keys):
    config = ns.lab.control_plane.kubeconfig(OWNER)
    return cvk_guard(*arguments, "-n", ns.name, "--kubeconfig", config, **keys)


def delete_the_pdb(shop):
    assert "[pdb-missing]" in shop.kubectl("delete", "pdb/web").stderr
    return lambda: shop.apply(budget(maxUnavailable=1))


def fill_the_spare_room(shop):
    theirs = Namespace(shop.lab, NEIGHBOUR)
    manifests = budget(THEIR_APP, THEIR_APP, maxUnavailable=1), big(THEIR_APP)
    theirs.apply(*manifests, user=ADMIN)
    theirs.running(THEIR_APP)
    # The PDB goes with its workload, which is no cause for a warning.
    return lambda: assert_quiet(theirs.send("delete", *reversed(manifests), user=ADMIN))


def assert_quiet(result):
    assert result.stderr == ""


def relabel_the_spare_node(shop):
    [spare] = {"sw-1", "sw-2"} - {shop.running()[0]["spec"]["nodeName"]}

    def move_to(zone):
        shop.lab.run("kubectl", "label", "--overwrite", f"node/{spare}", f"{ZONE}={zone}")

    move_to("west-b")
    return lambda: move_to("west-a")


def add_a_daemonset(shop):
    shop.apply(workload("DaemonSet", "agent"))
    shop.running("agent", 4)

    def keep_it_off():
        shop.apply(workload("DaemonSet", "agent", nodeSelector={"kubernetes.io/os": "linux"}))
        wait_for("its Pods to go", lambda: len(shop.pods("agent")) == 1)

    return keep_it_off


@pytest.mark.parametrize(
    ("harm", "about", "reason", "blocked"),
    [
        (delete_the_pdb, "Deployment/web", "pdb-missing", 1),
        (fill_the_spare_room, "Deployment/web", "no-replacement", 2),
        (relabel_the_spare_node, "Deployment/web", "no-replacement", 1),
        (add_a_daemonset, "DaemonSet/agent", "owner-kind", 3),
    ],
)
def test_decay_shows_on_the_workload_and_clears(shop, server, harm, about, reason, blocked):
    device = shop.running()[0]["spec"]["nodeName"]
    undo = harm(shop)
    scans(server, 2)
    assert metric(server, "blocking_workloads", workload_namespace="shop", reason=reason) == 1
    assert metric(server, "devices", outcome="completes") == 3 - blocked
    wait_for("the Event", lambda: list(events(shop, "BlocksUpgrade")) == [about])
    seen = [
        shop.kubectl("describe", about).stdout,
        shop.kubectl("annotate", about, "ask=now", "--dry-run=server").stderr,
        shop.kubectl("get", "reports.openreports.io/cvk-guard", "-o=json").stdout,
        as_owner(shop, "explain", about).stdout,
        as_owner(shop, "scan").stdout,
    ]
    for text in seen:
        assert all(each in text for each in (device, reason)), text
        assert NEIGHBOUR not in text
        assert THEIR_APP not in text

    undo()
    wait_for("the fleet", lambda: metric(server, "devices", outcome="completes") == 3)
    wait_for("the Event's end", lambda: about in events(shop, "NoLongerBlocksUpgrade"))
    assert (events(shop, "BlocksUpgrade"), metric(server, "blocking_workloads")) == ({}, 0)


def test_scaling_into_the_last_room_warns(shop):
    assert "[no-replacement]" in shop.kubectl("scale", "deploy/web", "--replicas=2").stderr
    assert_quiet(shop.kubectl("scale", "deploy/web", "--replicas=1"))


def test_a_namespace_that_may_not_be_drained_is_told(lab, server):
    answer = Namespace(lab, "lobby").apply(
        workload(nodeSelector=ON_DEVICES), flags=["--dry-run=server"]
    )
    assert "[namespace-not-drained]" in answer.stderr


def test_a_campaign_that_does_not_drain_is_blocked_by_any_pod(lab, shop, server):
    node = shop.running()[0]["spec"]["nodeName"]
    cvk.install_crds(lab.admin)
    fleet = Namespace(lab, "switches")
    fleet.apply(switch(node), rollout(), user=ADMIN)
    wait_for("the Event", lambda: "BlockIfRunning" in str(events(shop, "BlocksUpgrade")))
    assert metric(server, "devices", outcome="blocked") == 1
    fleet.send("delete", rollout(), switch(node), user=ADMIN)
    wait_for("its end", lambda: not events(shop, "BlocksUpgrade"))


def test_readiness_is_unknown_without_cvks_settings(lab, shop, server):
    def why():
        return lab.admin.get(POLICY)["status"].get("readinessUnknown", "")

    settings, path = (
        cvk.fleet_policy("shop", "busy", NEIGHBOUR),
        "/api/v1/namespaces/cvk-system/configmaps",
    )
    lab.admin.call("DELETE", f"{path}/{settings['metadata']['name']}")
    wait_for("the status", lambda: "was not found in cvk-system" in why())
    wait_for("the metric", lambda: metric(server, "devices", outcome="unknown") == 1)
    lab.admin.call("POST", path, settings)
    wait_for("both to clear", lambda: not (why() or metric(server, "devices", outcome="unknown")))


def test_an_answer_survives_the_warnings_of_others(lab, server):
    ns = Namespace(lab, labels={"pod-security.kubernetes.io/warn": "restricted"})
    containers = [
        {"name": f"container-{n}", "image": "nginx", "command": ["a"], "args": ["b"]}
        for n in range(40)
    ]
    manifest = workload(nodeSelector=ON_DEVICES, volumes=SCRATCH, containers=containers)
    checked = as_owner(ns, "check", "--cluster", "-", stdin=json.dumps(manifest).encode())
    assert (checked.returncode, "[drain-blocker]" in checked.stdout) == (0, True), checked.stderr


def test_an_owner_finds_why_a_pod_is_pending(shop):
    lost = workload(name="lost", nodeSelector={**ON_DEVICES, ZONE: "wets-b"})
    checked = as_owner(shop, "check", "--cluster", "-", stdin=json.dumps(lost).encode())
    shop.apply(lost)
    explained = as_owner(shop, "explain", "deploy/lost")
    shop.send("delete", lost)
    assert (checked.returncode, explained.returncode) == (0, 1)
    for each in (checked, explained):
        assert '"west-b"' in each.stdout
        assert "That does not show " in each.stderr
    astray = json.dumps(workload(name="astray", nodeSelector={"provider": "cisco-aphosting"}))
    explained = as_owner(shop, "explain", "-", stdin=astray.encode())
    assert (explained.returncode, '"cisco-apphosting"' in explained.stdout) == (1, True)
    checked = as_owner(shop, "check", "--cluster", "-", stdin=astray.encode())
    shop.apply(json.loads(astray))
    scanned = as_owner(shop, "scan", "-n", shop.name)
    shop.send("delete", json.loads(astray))
    assert ['"cisco-apphosting"' in each.stdout for each in (checked, scanned)] == [True, True]
    refused = json.dumps(workload(name="pinned", nodeName="sw-1")).encode()
    assert as_owner(shop, "check", "--cluster", "-", stdin=refused).returncode == 1
    assert as_owner(shop, "explain", "deploy/absent").returncode == 2
    assert events(shop, "Refused") == {}


def writes_by_us(lab, *resources):
    with lab.admin.open("GET", "/metrics") as response:
        lines = response.read().decode().splitlines()
    return sum(
        float(line.rpartition(" ")[2])
        for line in lines
        if line.startswith("apiserver_request_total")
        and 'verb="APPLY"' in line
        and any(f'resource="{each}"' in line for each in resources)
    )


def test_a_quiet_cluster_gets_no_write(lab, shop, server):
    undo = delete_the_pdb(shop)
    wait_for("the Event", lambda: "Deployment/web" in events(shop, "BlocksUpgrade"))
    scans(server, 2)
    before = writes_by_us(lab, "events", "reports")
    scans(server, 3)
    assert writes_by_us(lab, "events", "reports") == before > 0
    undo()


def test_a_refusal_is_an_event_and_a_thousand_are_few(lab, shop, server):
    shop.refusal(workload(name="pinned", nodeName="sw-1"))
    event = wait_for("the Event", lambda: events(shop, "Refused").get("Deployment/pinned"))
    assert f"[node-name]. Decision {records(server)[-1]['id']}." in event["message"]

    busy, before = Namespace(lab, "busy"), metric(server, "event_writes_total", topic="refusal")
    pods = [workload("Pod", f"pod-{number}", nodeName="sw-1") for number in range(1000)]

    def refuse(pod):
        with pytest.raises(Exception, match="node-name"):
            busy.create(pod)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(refuse, pods))
    shop.refusal(workload(name="later", nodeName="sw-1"))
    wait_for("another namespace's", lambda: "Deployment/later" in events(shop, "Refused"))
    # Twenty at once, and then one in five seconds.
    assert 0 < metric(server, "event_writes_total", topic="refusal") - before < 60
    assert 0 < len(events(busy, "Refused")) < 60


def test_every_query_of_the_dashboard_has_an_answer(lab, shop, server, prometheus, tmp_path):
    [port] = free_ports(1)
    target = {"targets": [f"{server.host}:{server.health_port}"]}
    config = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(CHART / "files" / "alerts.yaml")],
        "scrape_configs": [{"job_name": "cvk-guard", "static_configs": [target]}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    flags = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]
    child = lab.workspace.start(
        "prometheus", [str(prometheus / "prometheus"), *flags, f"--web.listen-address={LOOPBACK}:{port}"]
    )  # fmt: skip
    # It listens before it is ready, and answers 503 until then.
    wait_for("Prometheus", lambda: "Server is ready" in child.log.read_text(), child)
    undo = delete_the_pdb(shop)

    def has_a_number(query):
        shop.dry_run_error(sized(1, workload(nodeName="sw-1")))
        url = f"http://{LOOPBACK}:{port}/api/v1/query?{urlencode({'query': query})}"
        with build_opener(ProxyHandler({})).open(url) as reply:
            return any(each["value"][1] != "NaN" for each in json.load(reply)["data"]["result"])

    panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for query in (*queries, "cvk_guard_exception_expiry_seconds"):
        wait_for(query, lambda query=query: has_a_number(query), child)
    child.kill()
    undo()
