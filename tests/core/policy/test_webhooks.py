"""The webhooks that a policy is compiled into."""

import pytest

from tests.build import ROOT, policy
from webhook.core.policy.cel.outage import can_fail, outage_of
from webhook.core.policy.cel.webhooks import Webhooks
from webhook.core.policy.registration import REGISTERED, Author, Configuration
from webhook.core.policy.resource import Settings
from webhook.manifests.policy_file import load_policy, parse_policy

CUSTOM = {"id": "custom-a", "expression": "podSpec.hostNetwork", "message": "m"}
SOMEWHERE = {"match": {"namespaces": ["a"]}}


def webhooks_of(compiled, asked="", crds=()):
    built = Webhooks(compiled, Settings(), outage_of(compiled, asked), crds)
    every = (*built.mutating(), *built.validating(), built.of_the_policy("a"))
    return {each["name"].partition(".")[0]: each for each in every}


def test_the_default_conditions_are_under_45_000_characters():
    conditions = (
        one for each in webhooks_of(policy()).values() for one in each.get("matchConditions", ())
    )
    assert sum(len(each["expression"]) for each in conditions) < 45_000


@pytest.mark.parametrize(("mode", "names"), [("enforce", ["pods-open", "pods"]), ("warn", ["pods-open"])])  # fmt: skip
def test_the_api_server_converts_a_pod_for_two_webhooks_at_most(mode, names):
    webhooks = webhooks_of(policy(mode=mode)).items()
    assert [name for name, e in webhooks if any("pods" in r["resources"] for r in e["rules"])] == names  # fmt: skip


def test_a_custom_kind_is_registered_only_with_its_crd():
    assert "custom-workloads" not in webhooks_of(policy())
    [rule] = webhooks_of(policy(), crds={"rollouts.argoproj.io"})["custom-workloads"]["rules"]
    assert (rule["apiGroups"], rule["resources"]) == (["argoproj.io"], ["rollouts"])


@pytest.mark.parametrize(
    ("spec", "asked", "because"),
    [
        ({}, "", None),
        ({}, "refuse-all", "webhook.whenDown"),
        ({"rules": {"node-name": {"action": "warn"}, "pdb-missing": {"action": "ignore"}}}, "", None),
        ({"rules": {"drain-blocker": {"action": "deny"}}}, "refuse-suspects", "drain-blocker"),
        ({"customRules": [CUSTOM]}, "", "custom-a could fail"),
        ({"customRules": [{**CUSTOM, "expression": "!has(podSpec.hostNetwork)"}]}, "", None),
        ({"customRules": [CUSTOM], "rules": {"custom-a": {"action": "warn"}}}, "", None),
        ({"overrides": [{**SOMEWHERE, "rules": {"unschedulable": {"action": "deny"}}}]}, "", "unschedulable"),
        ({"inject": {"refuseOnInjected": True}}, "", "inject.refuseOnInjected"),
    ],
)  # fmt: skip
def test_everything_waits_where_the_api_server_cannot_tell_what_is_suspect(spec, asked, because):
    webhooks = webhooks_of(policy(**spec), asked)
    closed = {name for name, each in webhooks.items() if each["failurePolicy"] == "Fail"}
    assert closed == {"inject", "workloads", "pods", "devices"}
    assert {f"{name}-open" in webhooks for name in closed - {"pods"}} == {because is None}
    why = outage_of(policy(**spec), asked).all_wait_because
    assert because in why if because else why is None


@pytest.mark.parametrize(
    ("expression", "fails"),
    [
        ("!podSpec.?hostNetwork.orValue(false)", False),
        ("!has(podSpec.hostNetwork) || !podSpec.hostNetwork", False),
        ('podSpec.containers.all(c, c.image.startsWith("flash:/a.b[0]"))', False),
        ('object.metadata.?labels[?"a/b"].orValue("") in ["x", "y"]', False),
        ('podSpec.priorityClassName == "a"', True),
        ("has(podSpec.securityContext.runAsUser)", True),
        ('podSpec.containers[0].name == "a"', True),
        ("podSpec.containers.all(c, has(c.resources.limits.cpu))", True),
        ("podSpec.?affinity.orValue({}).nodeAffinity != null", True),
        ("oldObject == null", True),
    ],
)
def test_which_expressions_can_fail(expression, fails):
    assert can_fail(expression) is fails


def test_a_guard_that_is_added_comes_on_top_of_cvks_two():
    rules = "{guard-toleration: {taints: [{key: acme.io/freeze, effect: NoSchedule}]}}"
    override = f"{{name: frozen, reason: Change freeze., rules: {rules}}}"
    added, _ = parse_policy(f"spec: {{rules: {rules}, overrides: [{override}]}}", "p", "cvk-guard")
    keys = ["cisco.vk/device-maintenance", "topology.cisco.vk/uninitialized", "acme.io/freeze"]
    assert [each.key for each in added.rules["guard-toleration"].settings.taints] == keys
    assert [e["key"] for e in added.spec.overrides[0].rules["guard-toleration"]["taints"]] == keys
    assert load_policy(str(ROOT / "policies/default.yaml")).digest == policy().digest


@pytest.mark.parametrize(("chart", "winner"), [("0.2.0", "0.2.0"), ("0.10.0", "0.10.0"), ("7.0.0", "0.10.0")])  # fmt: skip
def test_of_two_versions_exactly_one_gives_way(chart, winner):
    def written_by(version):
        stamp = f'{{"author": {{"version": "{version}"}}, "webhooks": "a"}}'
        labels = {"app.kubernetes.io/version": chart}
        return Configuration({"metadata": {"labels": labels, "annotations": {REGISTERED: stamp}}})

    pairs = [("0.2.0", "0.10.0"), ("0.10.0", "0.2.0")]
    assert [one for one, other in pairs if written_by(one).outranks(Author(other))] == [winner]
