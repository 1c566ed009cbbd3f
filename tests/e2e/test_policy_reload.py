import pytest

from tests.build import workload
from tests.e2e.kube import Namespace
from tests.e2e.release import LAST_GOOD, POLICY
from tests.server.client import metric
from webhook import __version__
from webhook.lab import install
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for

LENIENT = "spec:\n  rules:\n    scheduler-name: {action: audit}\n"
BROKEN = "spec:\n  rules:\n    nodename: {action: warn}\n"
CUSTOM = workload("Pod", schedulerName="other")


@pytest.fixture(autouse=True)
def default_policy(release):
    patch = {"metadata": {"labels": {"app.kubernetes.io/version": __version__}}}
    release.lab.admin.call("PATCH", POLICY, {**patch, "data": {"policy.yaml": "spec: {}"}})


def started(release):
    [replica] = release.start()
    install.wait_until_enforcing(release.lab)
    return replica


def apply_policy(release, text, version=__version__):
    metadata = {"name": "cvk-guard-policy", "labels": {"app.kubernetes.io/version": version}}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    return Namespace(release.lab, "cvk-guard").apply(
        {**config_map, "data": {"policy.yaml": text}}, user="admin", check=False
    )


def last_good(release):
    return (release.lab.admin.find(LAST_GOOD) or {}).get("data", {}).get("policy.yaml")


def test_a_broken_policy_is_refused_at_apply_with_its_line(release):
    started(release)
    result = apply_policy(release, BROKEN)
    assert result.returncode == 1
    assert (
        '[policy-invalid] policy.yaml:3: spec.rules.nodename is not a known key. Did you mean "node-name"?'
    ) in result.stderr
    with pytest.raises(RefusedError, match=r"has no key policy\.yaml"):
        release.lab.admin.call("PATCH", POLICY, {"data": None})


def test_keys_from_a_newer_chart_only_warn_and_the_last_good_policy_stays(release):
    replica = started(release)
    assert apply_policy(release, "spec: {mode: 7}", version="9.0.0").returncode == 1
    result = apply_policy(release, "spec: {rules: {from-the-future: {}}}", version="9.0.0")
    assert (result.returncode, "Warning: [policy-warning] policy.yaml:1" in result.stderr) == (
        0,
        True,
    )
    wait_for("the metric", lambda: metric(replica, "policy_broken"))
    assert "[scheduler-name]" in Namespace(release.lab).dry_run_error(CUSTOM)


def test_a_replica_that_restarts_on_a_broken_config_map_uses_the_last_good_policy(release):
    started(release)
    ns = Namespace(release.lab)
    assert apply_policy(release, LENIENT).returncode == 0
    wait_for("the reload", lambda: not ns.dry_run_error(CUSTOM) and last_good(release) == LENIENT)
    release.kill_all()
    release.set_policy(BROKEN)

    replica = started(release)
    assert (ns.dry_run_error(CUSTOM), metric(replica, "policy_broken")) == ("", 1)
    assert "cvk-guard-policy/policy.yaml:3: spec.rules.nodename" in replica.child.log.read_text()
    release.lab.admin.call("PATCH", POLICY, {"metadata": {"labels": {"still": "editable"}}})
    release.set_policy("spec: {}")
    wait_for("the fixed policy", lambda: ns.dry_run_error(CUSTOM))
    assert metric(replica, "policy_broken") == 0


def test_with_no_last_good_policy_start_up_is_a_clear_exit(release):
    if last_good(release):
        release.lab.admin.call("DELETE", LAST_GOOD)
    release.set_policy(BROKEN)
    child = install.start_replica(release.lab).child
    assert child.process.wait(60) == 2
    assert "policy.yaml:3: spec.rules.nodename" in child.log.read_text()
    assert "There is no last good policy" in child.log.read_text()


def test_without_the_permission_start_up_names_it(release):
    flags = ("--policy-configmap=not-granted", "--startup-timeout=2s")
    child = install.start_replica(release.lab, *flags).child
    assert child.process.wait(60) == 2
    assert '"not-granted" is forbidden' in child.log.read_text().splitlines()[-1]


def test_a_scope_that_the_selectors_do_not_fit_gives_a_warning_and_a_metric(release):
    replica = started(release)
    assert metric(replica, "scope_mismatch") == 0
    result = apply_policy(release, "spec: {scope: {excludeNamespaces: [kube-system]}}")
    warning = "The webhook registration was rendered for another scope.excludeNamespaces"
    assert warning in result.stderr
    wait_for("the metric", lambda: metric(replica, "scope_mismatch"))
    assert warning in replica.child.log.read_text()
    release.set_policy("spec: {}")
    wait_for("the metric", lambda: not metric(replica, "scope_mismatch"))
