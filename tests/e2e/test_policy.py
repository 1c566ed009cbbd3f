"""Editing the Policy with kubectl, as a platform team would."""

import json

import pytest
import yaml

from tests.build import ROOT, SCRATCH, VIOLATIONS, WILDCARD, workload
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.release import CHART, LAST_GOOD, POLICY
from tests.e2e.test_certificates import steady_applies
from tests.server.client import metric
from webhook.lab import install
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for

MUTATING, VALIDATING = install.CONFIGURATIONS
LENIENT = {"rules": {"scheduler-name": {"action": "audit"}}}
BROKEN = {"rules": {"nodename": {"action": "warn"}}}
PINNED, OTHER_SCHEDULER = workload(nodeName="sw-1"), workload("Pod", schedulerName="other")
FREEZE = {"key": "acme.io/freeze", "value": "true", "effect": "NoSchedule"}
NO_HOST_NETWORK = {"id": "custom-no-host-network", "expression": "!podSpec.?hostNetwork.orValue(false)", "message": "No host network."}  # fmt: skip
DOWN = "failed calling webhook"


@pytest.fixture
def guard(installed):
    """Two replicas with the default policy. They stay from test to test."""
    installed.set_policy({})
    installed.start(2 - len(installed.proxy.replicas), "--scan-interval=1s")
    installed.status()
    return installed


def apply(guard, spec, *flags, **metadata):
    head = {"apiVersion": "cvk-guard.io/v1", "kind": "Policy"}
    text = json.dumps({**head, "metadata": {"name": "cvk-guard", **metadata}, "spec": spec})
    return guard.lab.run("kubectl", "apply", "-f", "-", *flags, stdin=text, check=False)


def put_in_force(guard, spec):
    guard.set_policy(spec)
    status = guard.status()
    for replica in guard.proxy.replicas:
        labels = {"digest": status["digest"], "mode": status["mode"]}
        wait_for(
            "each replica", lambda e=replica, labels=labels: metric(e, "policy_info", **labels)
        )
    return status


def generations(guard):
    return [guard.lab.admin.get(each)["metadata"]["generation"] for each in (MUTATING, VALIDATING, POLICY)]  # fmt: skip


def test_nothing_closed_is_registered_until_the_api_server_reaches_a_replica(installed):
    assert installed.webhooks() == {}
    unreached = install.start_replica(installed.lab)
    installed.status("NotReached")
    assert list(installed.webhooks()) == ["policy"]
    assert Namespace(installed.lab).dry_run_error(PINNED) == ""
    installed.proxy.replicas.append(unreached)
    installed.status()
    assert "[node-name]" in Namespace(installed.lab).dry_run_error(PINNED)
    installed.kill_all()


def test_a_shipped_file_is_applied_waited_for_and_replaced_whole(guard):
    run, ns = guard.lab.run, Namespace(guard.lab)
    for name, refuses in (("strict", True), ("mixed-cluster", False)):
        run("kubectl", "apply", "-f", str(ROOT / f"policies/{name}.yaml"))
        run("kubectl", "wait", "guardpolicy/cvk-guard", "--for=condition=Ready")
        assert ("[drain-blocker]" in ns.dry_run_error(workload(volumes=SCRATCH))) is refuses
        assert guard.status()["digest"] in cvk_guard("policy", "validate", ROOT / f"policies/{name}.yaml").stdout  # fmt: skip
    assert "enforce True InForce" in " ".join(run("kubectl", "get", "guardpolicy").stdout.split())
    assert "The namespaces to check" in run("kubectl", "explain", "guardpolicy.spec.scope").stdout
    wait_for("the scan's counts", lambda: guard.status().get("scan", {}).get("deny") == 0)


def test_a_broken_policy_is_refused_with_its_field(guard):
    refusals = {
        'spec.rules.nodename is not a known key. Did you mean "node-name"?': apply(guard, BROKEN),
        "spec.mode cannot be": apply(guard, {"mode": "enforced"}),
        "its name must be cvk-guard": apply(guard, {}, name="strict"),
    }
    assert [text for text, each in refusals.items() if text not in each.stderr or not each.returncode] == []  # fmt: skip
    with pytest.raises(RefusedError, match=r"match\.namespaces must be a list"):
        guard.set_policy({"overrides": [{"match": {"namespaces": None}, "rules": {}}]})


def test_each_key_of_the_webhooks_changes_with_kubectl_alone_and_fails_no_call(guard):
    lab = guard.lab
    ns, system = Namespace(lab, "legacy"), Namespace(lab, "cvk-system")
    tolerant = workload(tolerations=[{"key": FREEZE["key"], "operator": "Exists"}])
    edits = [
        ({"scope": {"extraExcludeNamespaces": ["legacy"]}}, ns, PINNED, False),
        ({}, ns, PINNED, True),
        ({"scope": {"extraExcludeNamespaces": ["leg*"]}}, ns, PINNED, False),
        ({"scope": {"excludeNamespaces": ["kube-system"]}}, system, PINNED, True),
        ({"scope": {"includeNamespaces": ["default", "test-*"]}}, ns, PINNED, False),
        ({"scope": {"extraTrustedUsers": ["*"]}}, ns, PINNED, False),
        ({"mode": "observe"}, ns, PINNED, False),
        ({"rules": {"guard-toleration": {"taints": [FREEZE]}}}, ns, tolerant, True),
        ({"scope": {"deviceNodes": {"absentLabels": ["a"]}}}, ns, workload(nodeSelector={"a": "b"}, tolerations=[WILDCARD]), False),
        ({"scope": {"deviceNodes": {"labels": {"a": "b"}}}}, ns, workload(nodeSelector={"type": "x"}, tolerations=[WILDCARD]), True),
        ({"scope": {"deviceNodes": {"taints": [FREEZE]}}}, ns, workload(**VIOLATIONS["required-pod-affinity"]), False),
        ({}, ns, workload(**VIOLATIONS["required-pod-affinity"]), True),
        ({"customRules": [NO_HOST_NETWORK]}, ns, workload(hostNetwork=True), True),
        ({"rules": {"drain-blocker": {"action": "deny"}}}, ns, workload(volumes=SCRATCH), True),
    ]  # fmt: skip
    with steady_applies(lab, while_off=[("unlabelled", "unlabelled"), ("labelled", "unlabelled"), ("labelled", "labelled"), ("unlabelled", "refused")]):  # fmt: skip
        for spec, where, manifest, is_refused in edits:
            put_in_force(guard, spec)
            error = where.dry_run_error(manifest)
            assert ("denied the request" in error, DOWN in error) == (is_refused, False), spec
        put_in_force(guard, {"rules": {"live-workload": {"overrideGroups": ["on-call"]}}})
        assert "on-call" in str(guard.webhooks()["devices"]["matchConditions"])
        put_in_force(guard, {"inject": {"refuseOnInjected": True}})
        assert "workloads-open" not in guard.webhooks()


def test_a_custom_kind_is_registered_while_its_crd_exists(guard):
    kind = {"group": "example.com", "kind": "Worker", "resource": "workers", "templatePath": "spec.pods"}  # fmt: skip
    status = put_in_force(guard, {"workloadKinds": [kind]})
    assert (status["missingCrds"], "custom-workloads" in guard.webhooks()) == (["workers.example.com"], False)  # fmt: skip
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Worker", "plural": "workers"}, "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}  # fmt: skip
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    guard.lab.admin.call("POST", crds, {"metadata": {"name": "workers.example.com"}, "spec": spec})
    worker = {"apiVersion": "example.com/v1", "kind": "Worker", "metadata": {"name": "a"}, "spec": {"pods": PINNED["spec"]["template"]}}  # fmt: skip

    def is_refused():
        try:
            guard.lab.admin.call("POST", "/apis/example.com/v1/namespaces/default/workers?dryRun=All", worker)  # fmt: skip
        except RefusedError as error:
            return "[node-name]" in str(error)

    wait_for("the kind to be judged", is_refused)
    guard.lab.admin.call("DELETE", f"{crds}/workers.example.com")
    wait_for("the webhook to go", lambda: "custom-workloads" not in guard.webhooks())


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "replace", "path": "/webhooks/1/failurePolicy", "value": "Ignore"},
        {"op": "add", "path": "/webhooks/1/namespaceSelector/matchExpressions/-", "value": {"key": "a", "operator": "DoesNotExist"}},
        {"op": "remove", "path": "/webhooks"},
    ],
    ids=["opened", "narrowed", "emptied"],
)  # fmt: skip
def test_an_edit_of_the_webhooks_is_undone(guard, edit):
    before = guard.webhooks()
    guard.lab.run("kubectl", "patch", "validatingwebhookconfiguration/cvk-guard", "--type=json", "-p", json.dumps([edit]))  # fmt: skip
    wait_for("the webhooks", lambda: guard.webhooks() == before)


def test_a_platforms_term_stays_is_named_and_holds_up_no_edit(guard):
    term = {"key": "control-plane", "operator": "DoesNotExist"}

    def as_the_platform(change):
        for path in install.CONFIGURATIONS:
            webhooks = guard.lab.admin.get(path)["webhooks"]
            for each in webhooks:
                selector = each["namespaceSelector"]
                selector["matchExpressions"] = change(selector.get("matchExpressions", []))
            guard.lab.admin.call("PATCH", f"{path}?fieldManager=admissionsenforcer", {"webhooks": webhooks})  # fmt: skip

    put_in_force(guard, {"mode": "observe"})
    as_the_platform(lambda terms: [*terms, term])
    wait_for("the status", lambda: guard.status().get("keptSelectorTerms") == ["control-plane DoesNotExist"])  # fmt: skip
    put_in_force(guard, {"scope": {"extraExcludeNamespaces": ["a"]}})
    closed = guard.webhooks()["workloads"]
    assert (closed["failurePolicy"], closed["namespaceSelector"]["matchExpressions"][1:]) == ("Fail", [term])  # fmt: skip
    assert "[node-name]" in Namespace(guard.lab).dry_run_error(PINNED)
    for replica in guard.proxy.replicas:
        records = map(json.loads, replica.child.output.read_text().splitlines())
        last = [each for each in records if each["type"] == "status"][-1]
        assert (last["state"], "control-plane" in last["details"][0]) == ("on", True)
    as_the_platform(lambda terms: [each for each in terms if each != term])
    wait_for("the status", lambda: "keptSelectorTerms" not in guard.status())


@pytest.mark.parametrize(
    ("path", "field", "value", "refusal"),
    [
        (VALIDATING, "clientConfig", {"url": "https://127.0.0.1:1/"}, "only at its own Service"),
        (VALIDATING, "clientConfig/service/namespace", "default", "only at its own Service"),
        (MUTATING, "rules/0/resources", ["daemonsets"], "may mutate only"),
        (VALIDATING, "rules/0/apiGroups", ["*"], "wildcards"),
        (VALIDATING, "rules/0", {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}, "credentials"),
    ],
)  # fmt: skip
def test_our_own_token_cannot_turn_the_webhooks_elsewhere(guard, path, field, value, refusal):
    patch = json.dumps([{"op": "replace", "path": f"/webhooks/0/{field}", "value": value}])
    name = "/".join(path.split("/")[-2:])
    flags = ("--type=json", "-p", patch, "--dry-run=server", f"--as={install.ACCOUNT}")
    assert refusal in guard.lab.run("kubectl", "patch", name, *flags, check=False).stderr


def test_a_replica_that_would_register_otherwise_gives_way(guard):
    before, scope = generations(guard), {"extraExcludeNamespaces": ["a"]}
    [other] = guard.start(1, "--cvk-namespace=elsewhere", "--shutdown-delay=0")
    assert (metric(other, "scope_mismatch"), generations(guard)) == (0, before)
    guard.set_policy({"scope": scope})
    guard.status()
    wait_for("the chart's replicas", lambda: "elsewhere" not in str(guard.webhooks()))
    assert "[node-name]" in Namespace(guard.lab).dry_run_error(PINNED)
    assert guard.stop(other) == 0
    # It may be first with each of the two, once.
    assert other.child.log.read_text().count("Registered") <= 2


def test_a_helm_upgrade_keeps_an_edit_and_a_broken_one_loosens_nothing(guard):
    assert apply(guard, LENIENT).returncode == 0
    guard.helm("upgrade")
    assert guard.lab.admin.get(POLICY)["spec"] == LENIENT
    guard.status()
    before = guard.webhooks()
    broken = {"scope": {"extraExcludeNamespaces": ["shop"]}, "customRules": [{**NO_HOST_NETWORK, "expression": "a =="}]}  # fmt: skip
    for values in (broken, {"file": "spec:\n  mode: enforce\n  mode: observe\n"}):
        with pytest.raises(Exception, match="policy-invalid"):
            guard.helm("upgrade", "--force-conflicts", values={"policy": values})
    assert guard.webhooks() == before
    assert "[node-name]" in Namespace(guard.lab, "shop").dry_run_error(PINNED)


def test_a_sync_of_the_rendered_chart_changes_nothing(guard):
    port = f"--set=service.port={guard.port}"
    rendered = guard.lab.run("helm", "template", "cvk-guard", CHART, "-n", "cvk-guard", port).stdout
    before = generations(guard)
    for flags in ((), (), ("--server-side", "--force-conflicts", "--field-manager=sync")):
        guard.lab.run("kubectl", "apply", "-f", "-", *flags, stdin=rendered)
        guard.status()
    assert generations(guard) == before


def test_commands_use_the_installed_policy_and_the_contexts_namespace(guard, tmp_path):
    ns = Namespace(guard.lab)
    put_in_force(guard, {"rules": {"scheduler-name": {"allowed": ["other"]}}})
    ns.create(workload(schedulerName="other"))
    config = yaml.safe_load(guard.lab.control_plane.kubeconfig("admin", ns.name).read_text())
    context = config.pop("current-context")
    (tmp_path / "config").write_text(json.dumps(config))
    (tmp_path / "web.json").write_text(json.dumps(workload(name="new", schedulerName="other")))
    flags = ("--kubeconfig", tmp_path / "config", "--context", context)
    assert "--context" in cvk_guard("scan", *flags[:2]).stderr
    commands = [("check", "--cluster", tmp_path / "web.json"), ("scan",), ("preflight",), ("explain", "deploy/web"), ("forecast",)]  # fmt: skip
    for command in commands:
        result = cvk_guard(*command, *flags)
        assert "Using the installed policy (enforce, sha256:" in result.stderr, command
        assert (result.returncode < 2, "[scheduler-name]" in result.stdout) == (True, False), result
    assert f"{ns.name}/new" in cvk_guard(*commands[0], *flags).stdout
    default = ROOT / "policies/default.yaml"
    overridden = cvk_guard("scan", *flags, "--policy", default)
    assert (overridden.returncode, f"the policy in {default}" in overridden.stderr) == (1, True)

    diff = cvk_guard("policy", "diff", default, *flags)
    assert (diff.returncode, "scheduler-name: none -> deny" in diff.stdout) == (1, True)
    assert f"{ns.name}\n  Deployment web: warned -> refused (" in diff.stdout  # fmt: skip
    warning = apply(
        guard, {"rules": {"scheduler-name": {"allowed": []}}}, "--dry-run=server"
    ).stderr
    assert f"1 running workload would get another answer: 1 in {ns.name}. Newly refused: 1." in warning  # fmt: skip
    (tmp_path / "less.yaml").write_text(f"spec: {{scope: {{extraExcludeNamespaces: [{ns.name}]}}}}")
    less = json.loads(cvk_guard("policy", "diff", tmp_path / "less.yaml", *flags, "-ojson").stdout)
    assert less["noLongerJudged"] == [f"the namespaces {ns.name}"]
    assert [each["after"]["verdict"] for each in less["changes"]] == ["not judged"]
    strict = cvk_guard("policy", "diff", default.with_name("strict.yaml"), *flags).stdout
    assert "rules.pdb-overlap.action: warn -> deny" in strict
    assert "every write that it checks would now fail" in strict
    ns.delete()


def test_a_custom_rule_holds_back_only_what_breaks_it_in_an_outage(guard):
    ns = Namespace(guard.lab)
    foreign = {**NO_HOST_NETWORK, "expression": 'request.namespace.reverse() != "a" && [1, "a"].size() > 0'}  # fmt: skip
    status = put_in_force(guard, {"customRules": [foreign]})
    assert status["whenDown"] == "refuse-all"
    assert "does not accept the CEL of custom-no-host-network" in status["whenDownReason"]
    assert put_in_force(guard, {"customRules": [NO_HOST_NETWORK]})["whenDown"] == "refuse-suspects"
    guard.kill_all()
    for kind in ("Pod", "Deployment", "CronJob"):
        assert ns.dry_run_error(workload(kind)) == ""
        assert DOWN in ns.dry_run_error(workload(kind, hostNetwork=True))


def test_the_last_good_policy_stays_when_a_broken_one_is_stored_or_none_is(guard):
    ns, admin = Namespace(guard.lab), guard.lab.admin
    digest = put_in_force(guard, LENIENT)["digest"]
    wait_for("the copy", lambda: "audit" in admin.get(LAST_GOOD)["data"]["policy.yaml"])
    guard.kill_all()
    guard.set_policy(BROKEN)
    [replica] = guard.start()
    status = guard.status("Invalid")
    assert (status["digest"], "spec.rules.nodename" in status["conditions"][0]["message"]) == (digest, True)  # fmt: skip
    assert (ns.dry_run_error(OTHER_SCHEDULER), metric(replica, "policy_broken")) == ("", 1)
    admin.call("PATCH", POLICY, {"metadata": {"labels": {"still": "editable"}}})
    admin.call("DELETE", POLICY)
    scan = cvk_guard("scan", "--kubeconfig", guard.lab.control_plane.kubeconfig())
    assert ("the last good policy" in scan.stderr, digest[:19] in scan.stderr) == (True, True)
    assert (ns.dry_run_error(OTHER_SCHEDULER), "[node-name]" in ns.dry_run_error(PINNED)) == ("", True)  # fmt: skip

    newer = {"labels": {"app.kubernetes.io/version": "9.0.0"}}
    assert apply(guard, {"scope": {"trustedUsers": [" "]}}, **newer).returncode == 1
    assert "Warning: [policy-warning]" in apply(guard, {"rules": {"later": {}}}, **newer).stderr
    assert guard.status("Invalid")["digest"] == digest
    guard.kill_all()
    admin.call("DELETE", LAST_GOOD)
    child = install.start_replica(guard.lab, "--startup-timeout=3s").child
    assert child.process.wait(60) == 2
    assert "no last good one: spec.rules.later" in child.log.read_text().splitlines()[-1]


def test_the_off_switch_holds_under_running_replicas(guard):
    guard.lab.run("kubectl", "delete", "validatingwebhookconfiguration,mutatingwebhookconfiguration", "cvk-guard")  # fmt: skip
    guard.status("SwitchedOff")
    wait_for("the webhooks to go", lambda: not Namespace(guard.lab).dry_run_error(PINNED))
    guard.kill_all()
