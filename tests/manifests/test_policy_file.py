import jsonschema
import pytest

from tests.build import DEFAULT, ROOT, SCRATCH, validate, workload
from webhook.core.model.errors import InputError
from webhook.core.policy.schema import policy_schema
from webhook.manifests.policy_file import load_policy, parse_policy

EXCEPTION = "spec:\n  exceptions:\n    - name: a\n      rules: [node-name]\n"
WHOLE_EXCEPTION = EXCEPTION + "      reason: why\n      expires: 2027-03-01\n"


def parse(text):
    return parse_policy(text, "p.yaml", "cvk-guard")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("spec:\n  scope:\n    excludeNamespace: [a]\n",
         '3: spec.scope.excludeNamespace is not a known key. Did you mean "excludeNamespaces"?'),
        ("spec:\n  rules:\n    nodename: {action: warn}\n",
         '3: spec.rules.nodename is not a known key. Did you mean "node-name"?'),
        ("spec:\n  rules:\n    node-name:\n      action: Deny\n",
         '4: spec.rules.node-name.action cannot be "Deny". Did you mean "deny"?'),
        ("spec:\n  mode: off\n", "2: spec.mode cannot be a boolean. Use enforce, observe or warn."),
        ("spec:\n  rules:\n    node-name: warn\n",
         "3: spec.rules.node-name must be a mapping, not a string."),
        ("spec:\n  scope:\n    deviceNodes:\n      labels: {managed: true}\n",
         "4: spec.scope.deviceNodes.labels.managed must be a string, not a boolean. Put it in quotes."),
        (EXCEPTION + "      reason: why\n", '3: spec.exceptions[0] needs the key "expires".'),
        (EXCEPTION + "      expires: 2027-03-01\n", '3: spec.exceptions[0] needs the key "reason".'),
        (WHOLE_EXCEPTION.replace("03-01", "02-30"),
         '6: spec.exceptions[0].expires must be a date written as YYYY-MM-DD, not "2027-02-30".'),
        (WHOLE_EXCEPTION.replace("node-name", "node-nam"),
         '4: spec.exceptions[0].rules[0] cannot be "node-nam". Did you mean "node-name"?'),
        (WHOLE_EXCEPTION + "      match:\n        namespaces:\n",
         "8: spec.exceptions[0].match.namespaces must be a list, not null."),
        (WHOLE_EXCEPTION + "      match: {kinds: [deployment]}\n",
         '7: spec.exceptions[0].match.kinds[0] cannot be "deployment". Did you mean "Deployment"?'),
        (WHOLE_EXCEPTION + "      match: {names: []}\n",
         "7: spec.exceptions[0].match.names must not be empty."),
        (WHOLE_EXCEPTION + "      match: {namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}",
         "7: spec.exceptions[0].match.namespaceSelector.matchExpressions[0] needs values with In."),
        (WHOLE_EXCEPTION + WHOLE_EXCEPTION.split("\n", 2)[2],
         '7: spec.exceptions[1].name repeats the name "a".'),
        ("spec:\n  scope:\n    deviceNodes: {absentLabels: [type]}\n",
         '3: spec.scope.deviceNodes.absentLabels[0] names "type", which is also under labels.'),
        ("spec:\n  mode: warn\n  mode: enforce\n", '3: the key "mode" is given twice.'),
        ("spec:\n  mdoe:\n", '2: spec.mdoe is not a known key. Did you mean "mode"?'),
        ("# nothing\n", "1: is empty. Write at least `spec: {}` for the default policy."),
        ("spec: {}\n---\nspec: {}\n", "3: this file may hold one document only."),
        ("- mode\n", "1: The policy must be a mapping, not a list."),
    ],
)  # fmt: skip
def test_an_error_gives_file_line_key_and_the_nearest_name(text, error):
    with pytest.raises(InputError) as raised:
        parse(text)
    assert str(raised.value) == f"p.yaml:{error}"


def test_every_error_is_reported_at_once_in_line_order():
    with pytest.raises(InputError) as raised:
        parse("kind: Polcy\nspec:\n  scop: {}\n  mode: enforced\n")
    assert [line.split(":")[1] for line in str(raised.value).splitlines()] == ["1", "3", "4"]


@pytest.mark.parametrize("text", ["spec: {}", "spec:", "kind: Policy", "spec:\n  rules:\n  mode:"])
def test_an_empty_spec_is_the_default_policy(text):
    assert parse(text)[0].digest == DEFAULT.digest


def test_the_digest_follows_meaning_and_not_spelling():
    assert load_policy(str(ROOT / "policies/default.yaml")).digest == DEFAULT.digest
    assert parse("spec: {mode: warn}")[0].digest != DEFAULT.digest


def test_a_taint_of_kubernetes_as_a_guard_is_warned_about():
    taints = "[{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]"
    [warning] = parse(f"spec:\n  rules:\n    guard-toleration:\n      taints: {taints}")[1]
    assert warning.startswith("p.yaml:4: spec.rules.guard-toleration.taints[0] is a poor guard")


@pytest.mark.parametrize(
    ("name", "findings"), [("default", ["warn"]), ("strict", ["deny"]), ("mixed-cluster", [])]
)
def test_the_shipped_policies_differ_as_documented(name, findings):
    shipped = load_policy(str(ROOT / f"policies/{name}.yaml"))
    decision = validate(workload(volumes=SCRATCH), policy=shipped)
    assert [finding.action for finding in decision.findings] == findings


def test_the_schema_is_a_valid_json_schema():
    jsonschema.Draft202012Validator.check_schema(policy_schema())
    assert not jsonschema.Draft202012Validator(policy_schema()).is_valid({"spec": {"x": 1}})
