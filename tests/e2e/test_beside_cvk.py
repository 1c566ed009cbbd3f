"""The install must not cost CVK its workers or its campaigns."""

import json

import pytest

from tests.build import label_of, workload
from tests.cvk_audit import unsafe_namespaces
from tests.e2e.kube import Namespace
from tests.e2e.release import CHART, helm_release
from tests.fleet import upgrade
from tests.server.client import metric
from webhook.lab import cvk, install
from webhook.lab.processes import wait_for

ACCOUNT = "cisco-virtual-kubelet-controller"
ALARM = "managed_devices_under_role_binding"


@pytest.fixture(scope="module")
def installed(programs):
    with helm_release(programs) as release:
        admin = release.lab.admin
        for name in ("managed", "standalone"):
            admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        # Before CVK is installed, nothing can be managed.
        release.helm("upgrade", "--set=devices.namespaces={managed}", "--dry-run=server")
        cvk.install_crds(admin)
        cvk.add_device(admin, "managed", cvk.cisco_device("sw-1", 443))
        cvk.add_device(admin, "standalone", cvk.unmanaged_device("sw-4", 443))
        yield release


def audited(lab):
    """The namespaces of ours that CVK would empty, from what is really stored."""
    kinds = ("get", "roles,rolebindings", "-A", "-l", "app.kubernetes.io/name=cvk-guard")
    return unsafe_namespaces(json.loads(lab.run("kubectl", *kinds, "-o", "json").stdout)["items"])


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--set=devices.namespaces={managed}"], "devices.secretNames"),
        (["--set=devices.namespaces={managed},devices.unmanagedOnly=true"], "devices.secretNames"),
        (["--namespace=managed"], "a namespace of its own"),
    ],
)
def test_the_chart_puts_no_role_binding_beside_a_managed_device(installed, flags, says):
    command = ("upgrade", "--install", "cvk-guard", CHART, "-n", "cvk-guard", *flags)
    error = installed.lab.run("helm", *command, check=False).stderr
    assert "CiscoDevice sw-1 is managed" in error
    assert says in error


def test_a_device_that_becomes_managed_under_our_role_binding_raises_the_alarm(release):
    lab = release.lab
    release.helm("upgrade", values={"devices": {"namespaces": ["standalone"]}})
    assert audited(lab) == {"cvk-guard", "standalone"}
    [replica] = release.start()
    assert metric(replica, ALARM) == 0
    lab.run("kubectl", "label", "-n", "standalone", "ciscodevice/sw-4", "topology.cisco.vk/managed=true")  # fmt: skip
    wait_for("the alarm", lambda: metric(replica, ALARM, device_namespace="standalone") == 1)
    wait_for("the log", lambda: "set devices.secretNames" in replica.child.log.read_text())

    devices = {"namespaces": ["standalone", "managed"], "secretNames": ["device"]}
    release.helm("upgrade", values={"devices": devices})
    assert audited(lab) == {"cvk-guard"}
    asked = ("auth", "can-i", "get", "-n", "managed", f"--as={install.ACCOUNT}")
    answers = [lab.run("kubectl", *asked, f"secret/{e}", check=False).stdout for e in ("device", "other")]  # fmt: skip
    assert answers == ["yes\n", "no\n"]


def test_a_manager_is_trusted_where_cvk_is_said_to_be_and_named_elsewhere(release):
    lab = release.lab
    home, other = Namespace(lab, "cvk-lab"), Namespace(lab, "other")
    release.helm("upgrade", values={"devices": {"cvkNamespace": "cvk-lab"}})
    [replica] = release.start()
    install.wait_until_enforcing(lab)
    manager = workload(name="manager", serviceAccountName=ACCOUNT)
    assert [label_of(each.create(manager)) for each in (home, other)] == [None, "true"]

    def upgrades(namespace):
        user = f"system:serviceaccount:{namespace.name}:{ACCOUNT}"
        return Namespace(lab, "managed").apply_as(user, upgrade("absent"), check=False)

    refused = upgrades(other)
    assert refused.returncode == 1
    assert 'namespace "other" is not trusted' in refused.stderr
    assert "devices.cvkNamespace" in refused.stderr
    assert (upgrades(home).returncode, metric(replica, "scope_mismatch")) == (0, 0)
    wait_for("the log", lambda: 'namespace "other" is not trusted' in replica.child.log.read_text())
    results = json.loads(install.run_in_pod(lab, "scan", "-o", "json").stdout)["results"]
    named = [e["namespace"] for e in results for f in e["findings"] if f["rule"] == "untrusted-manager"]  # fmt: skip
    assert named == ["other"]
