import json
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from tests.build import EXAMPLES, KINDS, ON_LINUX, ROOT, found, policy, validate, workload
from tests.command import cvk_guard
from tests.records import Log, replays
from webhook.audit.reading.lines import LogReader
from webhook.core.model.errors import InputError
from webhook.manifests.policy_file import parse_policy

NO_CLASS = "!has(podSpec.priorityClassName)"
DENY, WARN = [("custom-a", "deny")], [("custom-a", "warn")]


def custom(expression=NO_CLASS, path="podSpec", **spec):
    return policy(
        customRules=[{"id": "custom-a", "expression": expression, "message": "No.", "path": path}],
        **spec,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_one_expression_covers_every_kind_in_scope(kind):
    under = custom(path="podSpec.priorityClassName")
    findings = validate(workload(kind, priorityClassName="high"), policy=under).findings
    [finding] = [each for each in findings if each.rule != "daemonset-on-devices"]
    assert (finding.action, finding.message, finding.path.endswith("spec.priorityClassName")) == (
        "deny",
        "No.",
        True,
    )
    assert found(validate(workload(kind), policy=under)) == found(validate(workload(kind)))
    assert (
        found(
            validate(workload(kind, priorityClassName="high", nodeSelector=ON_LINUX), policy=under)
        )
        == []
    )


def test_actions_exceptions_and_the_update_rule_are_shared():
    bad, other = workload(priorityClassName="high"), workload(priorityClassName="higher")
    exception = {"name": "x", "rules": ["custom-a"], "reason": "r", "expires": "2030-01-01"}
    assert found(validate(bad, policy=custom(rules={"custom-a": {"action": "warn"}}))) == WARN
    assert found(validate(bad, policy=custom(exceptions=[exception]))) == [("custom-a", "audit")]
    by_value = custom(path="podSpec.priorityClassName")
    assert (
        found(
            validate(workload(priorityClassName="high", image="flash:b.tar"), bad, policy=by_value)
        )
        == WARN
    )
    assert (
        found(validate(other, bad, policy=by_value))
        == found(validate(bad, workload(), policy=by_value))
        == DENY
    )


def test_the_old_object_and_the_request():
    frozen = custom(
        "oldObject == null || object.spec.template.spec.containers == oldObject.spec.template.spec.containers"
    )
    assert found(validate(workload(image="flash:b.tar"), workload(), policy=frozen)) == DENY
    caller = custom(
        '"ops" in request.userInfo.groups && request.namespace == "edge" && request.kind.kind == "Job"'
    )
    assert [
        found(validate(workload("Job"), policy=caller, groups=groups)) for groups in (("ops",), ())
    ] == [[], DENY]


@pytest.mark.parametrize(
    ("expression", "labels", "says"),
    [
        ('podSpec.priorityClassName == "a"', 0, "the field priorityClassName is absent"),
        ("podSpec[podSpec.containers[0].env[0].value]", 0, "a key is absent"),
        ("int(podSpec.containers[0].env[0].value) > 1", 0, "wrong type"),
        ("podSpec.containers", 0, "neither true nor false"),
        (
            "object.metadata.labels.all(a, object.metadata.labels.all(b, a != '')) || true",
            200,
            "10,000 times",
        ),
        ("has(object.spec)", 250, "larger than 256 KiB"),
    ],
)
def test_an_error_is_a_finding_that_quotes_no_value(expression, labels, says):
    containers = [{"env": [{"name": "A", "value": "hunter2"}], "args": ["a" * 1050] * labels}]
    manifest = workload(
        "Pod", containers=containers, labels={f"key-{n}": "v" for n in range(labels)}
    )
    [finding] = validate(manifest, policy=custom(expression)).findings
    assert (finding.action, says in finding.message, "hunter2" in finding.message) == (
        "deny",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (
            "expression: |\n        true &&\n        pod.x",
            "p:7: spec.customRules[0].expression does not compile: undeclared reference to 'pod.x'",
        ),
        ("expression: 1 +", "p:5: spec.customRules[0].expression does not compile: Syntax error"),
        ("expression: 1 + 1", "it gives int, and not true or false"),
        (
            "expression: 'true'\n      action: block",
            'p:6: spec.customRules[0].action cannot be "block"',
        ),
        ("expression: 'true'\n  rules: {custom-b: {action: warn}}", 'Did you mean "custom-a"?'),
        (
            "expression: 'true'\n    - {id: custom-a, message: m, expression: 'true'}",
            "p:6: spec.customRules[1].id repeats",
        ),
        (
            "expression: 'true'\n    - {id: node-name, message: m, expression: 'true'}",
            "must be custom-",
        ),
    ],
)
def test_errors_at_load_have_their_line(lines, error):
    with pytest.raises(InputError) as raised:
        parse_policy(
            f"spec:\n  customRules:\n    - id: custom-a\n      message: m\n      {lines}\n",
            "p",
            "own",
        )
    assert error in str(raised.value)


def test_a_replay_never_guesses_at_a_value_that_was_left_out():
    containers = [{"env": [{"name": "A", "value": "b"}]}]
    for expression, result in (
        (NO_CLASS, "same"),
        ('podSpec.containers[0].env[0].value != "b"', "unknown"),
    ):
        log = Log(custom(expression))
        assert not log.add(workload(containers=containers, priorityClassName="a")).allowed
        assert replays(LogReader().read_lines(log.lines))[0][1].result == result


def test_cel_is_imported_only_when_a_policy_uses_it():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "webhook",
        "check",
        EXAMPLES / "good.yaml",
        "--policy",
    ]
    for name, is_imported in (("strict.yaml", False), ("examples/dedicated-nodes.yaml", True)):
        imports = subprocess.run(
            [*command, ROOT / "policies" / name], capture_output=True, text=True
        ).stderr
        assert ("cel_expr_python" in imports) == is_imported


def test_every_shipped_policy_is_valid_fits_the_schema_and_passes_its_cases():
    files = [*ROOT.glob("policies/*.yaml"), *ROOT.glob("policies/examples/*.yaml")]
    assert cvk_guard("policy", "validate", *files).returncode == 0
    schema = json.loads(cvk_guard("policy", "schema").stdout)
    for file in files:
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)
    assert {each.name for each in ROOT.glob("policies/tests/*")} == {each.name for each in files}
    result = cvk_guard("policy", "test", ROOT / "policies/tests")
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_failing_case_says_what_differs_in_text_and_junit():
    flags = (
        "policy",
        "test",
        ROOT / "policies/tests/strict.yaml",
        "--policy",
        ROOT / "policies/default.yaml",
    )
    result = cvk_guard(*flags)
    assert (result.returncode, "[pdb-overlap] expected deny, but got warn" in result.stdout) == (
        1,
        True,
    )
    suite = ElementTree.fromstring(cvk_guard(*flags, "-o", "junit").stdout)
    assert (suite.get("tests"), len(suite.findall(".//failure"))) == ("3", 2)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("cases: []", "must not be empty"),
        (
            "cases:\n- name: a\n  manifest: a.yaml\n  expected: {}",
            'cases.yaml:4: cases[0].expected is not a known key. Did you mean "expect"?',
        ),
        (
            "cases:\n- name: a\n  manifest: a.yaml\n  expect: {findings: {}, allowed: true}",
            "expect.allowed is not a known key. Use findings or labelled.",
        ),
        (
            "cases:\n- name: a\n  manifest: a.yaml\n  expect: {findings: {nodename: deny}}",
            'cases.yaml:4: there is no rule "nodename"',
        ),
        (
            "cases:\n- name: a\n  manifest: {a: b}\n  expect: {findings: {}}",
            "cases.yaml:3: holds no Kubernetes object",
        ),
        (
            "cases:\n- name: a\n  manifest: a.yaml\n  expect: {findings: {}}",
            "a.yaml: cannot be read",
        ),
    ],
)
def test_a_case_that_could_not_run_is_an_error(tmp_path, text, error):
    (tmp_path / "cases.yaml").write_text(text)
    result = cvk_guard("policy", "test", tmp_path)
    assert (result.returncode, error in result.stderr) == (2, True), result.stderr
