"""Whatever one namespace sends or stores, another's verdicts stay as they were."""

import itertools
import json

import pytest

from tests import oversized
from tests.build import LABEL, ON_DEVICES, ON_LINUX, budget, sized, workload
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.release import helm_release
from tests.fleet import action, switch
from tests.server.client import metric
from webhook.lab import cvk, install
from webhook.lab.control_plane import ADMIN
from webhook.lab.processes import wait_for

_numbers = itertools.count()


@pytest.fixture(scope="module")
def release(programs):
    with helm_release(programs, {"scan": {"intervalSeconds": 1}}) as made:
        cvk.install_crds(made.lab.admin)
        cvk.install_crd(made.lab.admin, "openreports.io", "Report")
        [made.server] = made.start()
        install.wait_until_enforcing(made.lab)
        yield made
        assert "Traceback" not in made.server.child.log.read_text()
        assert metric(made.server, "job_failures_total") == 0
        assert metric(made.server, "audit_dropped_total") == 0
        lines = made.server.child.output.read_bytes().splitlines()
        assert max(map(len, lines)) <= 256 * 1024


@pytest.fixture(scope="module")
def verdicts(release):
    """A refusal by a budget, a warning by placement, a clean answer and a reboot."""
    other = Namespace(release.lab)
    other.create(budget("shut", "shut", maxUnavailable=0))
    other.create(budget("fine", "fine", maxUnavailable=1))
    cvk.add_device(release.lab.admin, other.name, switch("sw-3"))
    asked = [
        workload(name="shut", labels={LABEL: "true"}),
        workload(name="nowhere", nodeSelector={"zone": "none"}, labels={LABEL: "false"}),
        sized(2, workload(name="fine", nodeSelector=ON_DEVICES)),
        action(device="sw-3"),
    ]

    def ask():
        keys = {"flags": ["--dry-run=server"], "check": False, "user": ADMIN}
        said = other.send("create", *asked, **keys)
        return said.stdout, [each for each in said.stderr.splitlines() if "Decision" not in each]

    wait_for("the cache", lambda: "was not asked" in str(ask()) and "never-evicts" in str(ask()))
    first = ask()
    assert first[0].count("created") == 3
    assert ("[unschedulable]" in str(first), "could not be checked" in str(first)) == (True, False)
    return lambda: (ask(), first)


@pytest.fixture
def ns(release, verdicts):
    namespace = Namespace(release.lab, f"past-limits-{next(_numbers)}")
    yield namespace
    now, before = verdicts()
    assert now == before
    last = metric(release.server, "scan_finished_seconds")
    wait_for("a scan", lambda: metric(release.server, "scan_finished_seconds") > last)
    assert metric(release.server, "scan_errors_total") == 0
    namespace.kubectl("delete", "deployments,pods,pdb", "--all", "--force", "--wait=false")
    wait_for("them to go", lambda: not metric(release.server, "cache_reduced_objects"))


def store(ns, manifest, text=None):
    path = ns.path(manifest["apiVersion"], manifest["kind"])
    ns.lab.run("kubectl", "create", "--raw", path, "-f", "-", stdin=text or json.dumps(manifest))


def scanned(ns):
    flags = "--kubeconfig", ns.lab.control_plane.kubeconfig(), "-n", ns.name, "-o", "json"
    result = cvk_guard("scan", *flags)
    assert result.returncode in (0, 1), result.stderr
    findings = (each for one in json.loads(result.stdout)["results"] for each in one["findings"])
    return [each["message"] for each in findings if each["rule"] == "unreadable"]


def assert_named(release, ns, name, problem):
    labels = {"object": f"{ns.name}/{name}"}
    wait_for("the metric", lambda: metric(release.server, "cache_reduced_object_info", **labels))
    assert f"{ns.name}/{name}: {problem}" in release.server.child.log.read_text()
    assert any(f'"{name}" cannot be read in full: {problem}' in each for each in scanned(ns))


@pytest.mark.parametrize(
    ("manifest", "says"),
    [
        (oversized.selector_by_terms(4500), "nodeSelector has 4,501 labels, past the limit of 256"),
        (oversized.wildcards(130_000), "spec.tolerations has 260,000 values"),
        (oversized.wildcards(6000), "spec.tolerations has 6,000 tolerations"),
        (oversized.with_env(235_000), "spec.containers has 470,"),
    ],
    ids=["terms", "wildcards", "fewer-wildcards", "env"],
)
def test_a_write_past_a_limit_is_refused_and_names_the_field(release, ns, manifest, says):
    flags = "--raw", ns.path(manifest["apiVersion"], manifest["kind"]) + "?dryRun=All", "-f", "-"
    text = json.dumps(manifest, separators=(",", ":"))
    refusal = ns.lab.run("kubectl", "create", *flags, stdin=text, check=False).stderr
    refusal = refusal.partition("denied the request")[2]
    assert ("[unreadable]" in refusal, says in refusal, len(refusal) < 1000) == (True,) * 3, refusal
    assert cvk_guard("audit", "list", "--from", release.server.child.output).returncode == 0


@pytest.mark.parametrize("depth", [1100, 9000])
def test_a_deep_pod_ends_neither_a_watch_nor_a_start(release, ns, depth):
    pod = workload("Pod", "deep", nodeSelector=ON_LINUX)
    store(ns, pod, oversized.with_raw_fields(pod, oversized.nested(depth)))
    assert_named(release, ns, "deep", "metadata.managedFields is nested deeper")
    [restarted] = release.start()
    assert metric(restarted, "cache_current", resource="pods") == 1
    assert metric(restarted, "cache_reduced_objects", resource="pods") == 1
    release.stop(restarted)


def test_raw_json_that_only_go_can_read(release, ns):
    odd = sized(0, workload(name="odd", nodeSelector=ON_LINUX))
    before = metric(release.server, "cache_objects", resource="deployments")
    half = '{"f:\\ud800":{}}'
    store(ns, odd, oversized.with_raw_fields(odd, half, odd["spec"]["template"]["metadata"]))
    wait_for("it", lambda: metric(release.server, "cache_objects", resource="deployments") > before)
    assert scanned(ns) == []


def test_a_pod_with_9000_init_containers(release, ns):
    store(ns, oversized.with_init_containers(9000))
    assert_named(release, ns, "heavy", "spec.initContainers has ")


def test_eleven_pods_that_fill_more_than_a_page(release, ns):
    idle = {"nodeSelector": ON_LINUX, "schedulingGates": [{"name": "a"}]}
    store(ns, workload("Pod", "labelled", labels=oversized.keys(50_000), **idle))
    # The API server takes far longer over as many labels.
    containers = [{"name": "a", "image": "a", "args": ["x" * 22] * 50_000}]
    for number in range(10):
        ns.create(workload("Pod", f"pod-{number}", containers=containers, **idle))
    assert_named(release, ns, "pod-9", "spec.containers has 50,")
    assert_named(release, ns, "labelled", "metadata.labels has 50,001 values")
    assert metric(release.server, "cache_reduced_objects") == 11


@pytest.mark.parametrize("reach", [{}, {"namespaceSelector": {}}], ids=["local", "everywhere"])
def test_a_pod_with_3100_anti_affinity_terms(release, ns, reach):
    affinity = oversized.repelling(3100, topologyKey="none", **reach)
    store(ns, workload("Pod", "apart", affinity=affinity, nodeSelector=ON_LINUX))
    ns.running("apart")
    assert_named(release, ns, "apart", "spec.affinity.podAntiAffinity has 3,100 terms")
    said = ns.apply(workload("Pod"), flags=["--dry-run=server"]).stderr
    assert '[unschedulable] could not be checked: Pod "apart" cannot be read in full' in said


def test_long_numbers_are_read_as_kubernetes_reads_them(release, ns):
    ns.create(budget(maxUnavailable="00000000000000%"))
    ns.create(budget("half", "half", maxUnavailable="00000000000050%"))
    container = {"name": "a", "image": "a", "resources": {"requests": {"memory": "1" * 81}}}
    before = metric(release.server, "cache_objects", resource="pods")
    ns.create(workload("Pod", "greedy", containers=[container], nodeSelector=ON_LINUX))
    wait_for("the Pod", lambda: metric(release.server, "cache_objects", resource="pods") > before)
    claimed = workload(labels={LABEL: "true"})
    wait_for("the budget", lambda: "sets maxUnavailable: 0%" in ns.dry_run_error(claimed))
    assert scanned(ns) == []


def test_a_terminating_namespace_fails_no_scan(release, ns):
    held = {"finalizers": ["example.com/hold"]}
    ns.create(sized(0, workload(meta=held)))
    report = f"/apis/openreports.io/v1alpha1/namespaces/{ns.name}/reports/cvk-guard"
    wait_for("the Report", lambda: ns.lab.admin.find(report))
    ns.lab.admin.call("DELETE", f"/api/v1/namespaces/{ns.name}")
    wait_for("the Report to go", lambda: not ns.lab.admin.find(report))
    ns.kubectl = lambda *_: None
