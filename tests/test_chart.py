"""What the chart renders, with no cluster."""

import json
import re
import subprocess

import pytest
import yaml

from tests.build import ROOT
from webhook import __version__
from webhook.adapters.manifests.policy_file import load_policy, parse_policy
from webhook.core.policy.registered import mismatches, registered_scope

CHART = ROOT / "manifests" / "chart"


@pytest.fixture
def helm(programs):
    def template(*flags, values=None):
        command = [programs.path("helm"), "template", "x", CHART, "-n", "guard", "-f", "-", *flags]
        return subprocess.run(
            command, input=json.dumps(values or {}), capture_output=True, text=True
        )

    return template


def by_kind(result):
    assert result.returncode == 0, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["default", "strict", "mixed-cluster"])
def test_a_policy_file_reaches_the_server_whole_and_fits_the_selectors(
    helm, tmp_path, name, encoding
):
    source = ROOT / f"policies/{name}.yaml"
    (tmp_path / "p.yaml").write_text(source.read_text(), encoding, newline="\r\n")
    rendered = by_kind(helm(f"--set-file=policy.file={tmp_path}/p.yaml"))
    policy, _ = parse_policy(rendered["ConfigMap"]["data"]["policy.yaml"], "p", "guard")
    assert policy.digest == load_policy(str(source)).digest
    assert mismatches(policy, registered_scope(rendered["ValidatingWebhookConfiguration"])) == []


def test_a_value_replaces_one_key_of_the_files_scope(helm):
    file = f"--set-file=policy.file={ROOT}/policies/mixed-cluster.yaml"
    rendered = by_kind(helm(file, "--set=policy.scope.trustedUsers={ci}"))
    scope = yaml.safe_load(rendered["ConfigMap"]["data"]["policy.yaml"])["spec"]["scope"]
    assert scope == {"workloads": "targets-device", "trustedUsers": ["ci"]}


def test_an_empty_list_or_a_map_replaces_its_default_as_in_the_server(helm):
    scope = {"trustedUsers": [], "excludeNamespaces": [], "deviceNodes": {"labels": {"a": "b"}}}
    rendered = by_kind(helm(values={"policy": {"mode": "warn", "scope": scope}}))
    policy, _ = parse_policy(rendered["ConfigMap"]["data"]["policy.yaml"], "p", "guard")
    assert policy.spec.scope.trusted_users == ()
    assert mismatches(policy, registered_scope(rendered["MutatingWebhookConfiguration"])) == []


@pytest.mark.parametrize(
    ("flag", "error"),
    [
        ("--set=replica=3", "replica"),
        ("--set=policy.mode=enforced", "mode"),
        ("--set=policy.rules.nodename.action=warn", "nodename"),
        ("--set=policy.file=[", "policy.file is not a valid YAML"),
        ("--set=policy.file=", "it is empty"),
        ("--set-literal=policy.file=Spec: {}", "the document has the unknown key Spec"),
        (
            "--set-literal=policy.file=spec: {rules: {nodename: {}}}",
            "spec.rules has the unknown key",
        ),
        ("--set-literal=policy.file=spec: {mode: off}", "spec.mode must be one of"),
        ("--set-literal=policy.file=spec: {scope: {trustedUsers: a}}", "must be of type array"),
        (
            "--set-literal=policy.file=spec: {exceptions: [{name: a}]}",
            "exceptions[0] needs the key",
        ),
        ("--set=tls.mode=existingSecret", "needs tls.caBundle"),
        ("--set=tls.mode=certManager", "needs tls.issuerRef.name"),
    ],
)
def test_a_wrong_value_stops_the_render(helm, flag, error):
    result = helm(flag)
    assert (result.returncode, error in result.stderr) == (1, True)


def test_cert_manager_is_wired_to_the_mount_and_the_webhooks(helm):
    rendered = by_kind(helm("-f", ROOT / "certs/cert-manager/values.yaml"))
    certificate, pod = rendered["Certificate"], rendered["Deployment"]["spec"]["template"]["spec"]
    assert certificate["spec"]["dnsNames"] == ["cvk-guard.guard.svc"]
    assert pod["volumes"][0]["secret"]["secretName"] == certificate["spec"]["secretName"]
    assert (
        f"--cert-dir={pod['containers'][0]['volumeMounts'][0]['mountPath']}"
        in pod["containers"][0]["args"]
    )
    for kind in ("Mutating", "Validating"):
        annotations = rendered[f"{kind}WebhookConfiguration"]["metadata"]["annotations"]
        assert annotations["cert-manager.io/inject-ca-from"] == "guard/cvk-guard"
    issuers = yaml.safe_load_all((ROOT / "certs/cert-manager/issuer.yaml").read_text())
    assert certificate["spec"]["issuerRef"]["name"] in [
        each["metadata"]["name"] for each in issuers
    ]
    assert "cvk-guard-certs" not in str(rendered["Role"])
    assert rendered["ClusterRole"]["rules"][0]["verbs"] == ["list", "watch"]


def test_the_monitor_and_the_alerts_name_what_exists(helm):
    rendered = by_kind(helm("--set=serviceMonitor.enabled=true,alerts.enabled=true"))
    [endpoint] = rendered["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["port"] in [port["name"] for port in rendered["Service"]["spec"]["ports"]]
    used = set(re.findall(r"cvk_guard_\w+", str(rendered["PrometheusRule"]["spec"])))
    documented = (ROOT / "docs/operations.md").read_text()
    assert used
    assert [name for name in used if f"`{name.removesuffix('_bucket')}`" not in documented] == []


def test_the_install_ships_no_bundle_and_no_key():
    assert not re.search(
        "caBundle|PRIVATE KEY|kind: Secret", (ROOT / "manifests/install.yaml").read_text()
    )


def test_the_chart_and_the_package_have_one_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
