import json
import stat
import subprocess
import sys

import pytest
from cryptography import x509

from tests.build import EXAMPLES, ROOT, workload
from tests.command import cvk_guard
from tests.fleet import switch
from tests.records import Log
from webhook.cli.main import COMMANDS
from webhook.core.rules.base import FenceCase
from webhook.core.rules.registry import RULES
from webhook.lab.cvk import fleet_policy
from webhook.lab.nodes import DEVICE_ZONES, device_node


def test_each_rule_has_an_example_that_draws_its_finding_and_no_other():
    nodes = "\n".join(json.dumps(device_node(*each)) for each in DEVICE_ZONES.items())
    sw_4 = switch("sw-4")
    sw_4["metadata"]["namespace"] = "switches"
    tenant = workload("Pod", nodeName="sw-4", meta={"namespace": "kube-system"})
    nodes += "".join(f"\n{json.dumps(each)}" for each in (sw_4, tenant, fleet_policy("default")))
    result = cvk_guard("check", EXAMPLES, "-", "-o", "json", stdin=nodes.encode())
    by_file = {}
    for each in json.loads(result.stdout)["results"]:
        rules = by_file.setdefault(each["file"].rpartition("/")[2], set())
        rules.update(finding["rule"] for finding in each["findings"])
    # The fence acts on live Bindings, which only the demo can show.
    static = {f"{rule.id}.yaml": {rule.id} for rule in RULES.values() if rule.case is not FenceCase}
    static["drain-blocker.yaml"].add("device-unsupported")
    assert by_file == {
        "-": set(),
        "good.yaml": set(),
        "fenced-device.yaml": {"guard-toleration"},
        **static,
    }
    assert all((EXAMPLES / f"{rule}.yaml").exists() for rule in RULES)
    assert result.returncode == 1


def test_no_rule_is_missing_from_the_registry():
    written = [
        each for each in ROOT.glob("webhook/core/rules/*.py") if "\nRULE = " in each.read_text()
    ]
    assert {each.stem.replace("_", "-") for each in written} == set(RULES)


def test_json_has_the_documented_fields():
    path = EXAMPLES / "node-name.yaml"
    [result] = json.loads(cvk_guard("check", path, "-n", "edge", "-o", "json").stdout)["results"]
    [finding] = result.pop("findings")
    assert result.pop("unchecked")[0] == {
        "rule": "unschedulable", "reason": "nodes are not known: none is among the manifests",
    }  # fmt: skip
    assert result == {
        "file": str(path), "line": 2, "kind": "Deployment", "namespace": "edge",
        "name": "uplink-probe", "allowed": False, "scope": "may-land", "patch": [],
    }  # fmt: skip
    assert list(finding) == ["rule", "action", "path", "message", "fix", "line"]
    assert "nodeName: sw-1" in path.read_text().splitlines()[finding["line"] - 1]


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["good.yaml"], 0, "is admitted, and gets the drain-safe label"),
        (["drain-blocker.yaml"], 0, "warn [drain-blocker]"),
        (["drain-blocker.yaml", "--fail-on", "warn"], 1, "1 with warnings"),
        (
            ["node-name.yaml", "-n", "kube-system"],
            0,
            "is not checked, because the policy leaves out its namespace",
        ),
        (["missing.yaml", "node-name.yaml"], 2, "deny [node-name]"),
        (["good.yaml", "--policy", "missing.yaml"], 2, "missing.yaml: cannot be read"),
        (["-"], 2, "No Kubernetes object was found"),
    ],
)
def test_check_exit_status(arguments, status, says):
    result = cvk_guard("check", *arguments, cwd=EXAMPLES)
    assert result.returncode == status
    assert says in result.stdout + result.stderr


def test_namespaces_among_the_manifests_stand_in_for_the_cluster(tmp_path):
    match = {"namespaceSelector": {"matchLabels": {"tier": "lab"}}}
    override = {"match": match, "rules": {"node-name": {"action": "warn"}}}
    (tmp_path / "p.json").write_text(json.dumps({"spec": {"overrides": [override]}}))
    metadata = {"name": "default", "labels": {"tier": "lab"}}
    pod = json.dumps(workload("Pod", nodeName="sw-1"))
    namespace = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    command = ("check", "-", "--policy", tmp_path / "p.json")
    assert "unchecked [node-name]" in cvk_guard(*command, stdin=pod.encode()).stdout
    assert cvk_guard(*command, stdin=f"{pod}\n---\n{namespace}".encode("utf-16")).returncode == 0


def test_rules_lists_describes_and_suggests():
    listed = json.loads(cvk_guard("rules", "-o", "json").stdout)["rules"]
    assert [rule["id"] for rule in listed] == list(RULES)
    assert "cisco.vk/device-maintenance" in cvk_guard("rules", "guard-toleration").stdout
    mistyped = cvk_guard("rules", "nodename")
    assert (mistyped.returncode, 'Did you mean "node-name"?' in mistyped.stderr) == (2, True)


def test_certs_generate_writes_a_private_key_and_never_overwrites_unasked(tmp_path):
    command = ("certs", "generate", "--dir", tmp_path / "c", "--host", "a.svc", "127.0.0.1")
    assert cvk_guard(*command).returncode == 0
    ca, leaf = (
        x509.load_pem_x509_certificate((tmp_path / "c" / name).read_bytes())
        for name in ("ca.crt", "tls.crt")
    )
    leaf.verify_directly_issued_by(ca)
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == ["a.svc", "127.0.0.1"]
    assert stat.S_IMODE((tmp_path / "c/tls.key").stat().st_mode) == 0o600
    assert "--force" in cvk_guard(*command).stderr
    assert "neither a DNS name" in cvk_guard(*command, "no way", "--force").stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command):
    assert cvk_guard(command, "--help").stdout.startswith(f"Usage: cvk-guard {command}")


def explain(tmp_path, manifest, *state):
    (tmp_path / "state.json").write_text("\n".join(map(json.dumps, state)))
    return cvk_guard(
        "explain", "-", "--state", tmp_path / "state.json", stdin=json.dumps(manifest).encode()
    )


def test_explain_groups_the_nodes_of_a_large_cluster(tmp_path):
    fleet = [device_node(f"sw-{number:02}", "ab"[number % 2]) for number in range(50)]
    result = explain(tmp_path, workload(nodeSelector={"topology.kubernetes.io/zone": "b"}), *fleet)
    assert [row[:35] for row in result.stdout.split("\n\n")[1].splitlines()[1:]] == [
        "sw-01, sw-03, sw-05 and 22 more  ye",
        "sw-00, sw-02, sw-04 and 22 more  no",
    ]


@pytest.mark.parametrize(
    ("manifest", "state", "error"),
    [
        (workload(), [workload("Pod")], "nodes are not known: none is among the manifests"),
        (workload(runtimeClassName="a"), [device_node("a", "b")], 'RuntimeClass "a" is not among'),
        (
            workload(tolerations="all"),
            [device_node("a", "b")],
            "-:1: spec.template.spec.tolerations must be",
        ),
        (
            workload(),
            [device_node("a", "b"), workload("Pod", nodeName=1)],
            "state.json:2: spec.nodeName must be",
        ),
        (device_node("a", "b"), [], "No Pod or workload was found"),
    ],
)
def test_explain_never_guesses(tmp_path, manifest, state, error):
    result = explain(tmp_path, manifest, *state)
    assert (result.returncode, error in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "check manifests/examples/good.yaml",
        "policy validate policies/strict.yaml",
        "audit list --from LOG",
        "audit export --from LOG -o html",
    ],
)
def test_a_laptops_commands_import_nothing_that_windows_lacks(tmp_path, command):
    log = Log()
    log.add(workload(nodeName="sw-1"))
    arguments = command.replace("LOG", str(log.save(tmp_path / "log"))).split()
    lacking = "fcntl", "termios", "resource", "pwd", "grp", "pty", "tty", "uvloop"
    script = f"import sys; sys.modules.update(dict.fromkeys({lacking})); import webhook.__main__"
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    assert (result.returncode, bool(result.stdout)) == (0, True), result.stderr
