import json
import random
import shlex
from contextlib import suppress
from xml.etree import ElementTree

import pytest
import yaml

from tests.build import DEFAULT, EXAMPLES, NODES, NOW, ROOT, review_body
from tests.command import cvk_guard
from tests.saving import FORMS
from webhook.audit.chain import Chain
from webhook.audit.writing.capture import decision_record
from webhook.core import engine
from webhook.core.model.errors import InputError
from webhook.core.model.request import Phase
from webhook.manifests.checker import ManifestChecker
from webhook.manifests.objects import read_manifests, read_texts
from webhook.manifests.policy_file import load_policy, parse_policy
from webhook.server.http import wire

GOOD = (EXAMPLES / "good.yaml").read_text()
MANIFESTS = sorted(EXAMPLES.glob("*.yaml"))
POLICIES = sorted([*ROOT.glob("policies/*.yaml"), *ROOT.glob("policies/examples/*.yaml")])
COURT = ManifestChecker(DEFAULT, NOW, "edge")


def verdicts(path):
    reading = read_manifests([str(path)])
    assert reading.errors + reading.warnings == []
    return [
        (each.decision.findings, each.decision.patch)
        for each in COURT.judge_all(reading.manifests)[0]
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_is_saved_again_gives_the_same_result(tmp_path, form):
    saved = tmp_path / "saved.yaml"
    for file in MANIFESTS:
        saved.write_bytes(FORMS[form](file.read_text()))
        assert verdicts(saved) == verdicts(file), file
    for file in POLICIES:
        saved.write_bytes(FORMS[form](file.read_text()))
        assert load_policy(str(saved)).digest == load_policy(str(file)).digest, file


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("nodeSelector:", "nodeselector:", 'write "nodeSelector"'),
        ("      nodeSelector:", "      NodeName: sw-1\n      nodeSelector:", 'write "nodeName"'),
        (
            "      nodeSelector:",
            "      scheduler_name: a\n      nodeSelector:",
            'write "schedulerName"',
        ),
        ("      nodeSelector:", "      toleration: []\n      nodeSelector:", 'write "tolerations"'),
        (
            "      nodeSelector:",
            "      tolerations: [{operator: exists}]\n      nodeSelector:",
            "use Equal, Exists",
        ),
        (
            "      nodeSelector:",
            "      affinity: {podAffinity: {requiredDuringScheduling: []}}\n      nodeSelector:",
            'write "requiredDuringSchedulingIgnoredDuringExecution"',
        ),
        (
            "      nodeSelector:",
            "      podAntiAffinity: {}\n      nodeSelector:",
            "move it into affinity",
        ),
        (
            "      nodeSelector:",
            "      affinity: {requiredDuringSchedulingIgnoredDuringExecution: []}\n      nodeSelector:",
            "move it under",
        ),
        ("provider:", '"${KEY}":', "not rendered"),
        ("  replicas: 2", "  nodeName: sw-1", "move it into the Pod's spec"),
        (
            "          image:",
            "          tolerations: []\n          image:",
            "move it into the Pod's spec",
        ),
        ("  template:", "  Template:", 'write "template"'),
        ("maxUnavailable", "maxunavailable", 'write "maxUnavailable"'),
        (
            "        app: sensor\n",
            "        app: sensor\n        operations.cisco.vk/drain-safe: true\n",
            "put it in quotes",
        ),
        ("cisco-apphosting", '"{{ .Values.provider }}"', "not rendered"),
        ("replicas: 2", "replicas: ${REPLICAS}", "not rendered"),
    ],
)
def test_a_typo_is_refused_with_its_cause_and_its_line(old, new, says):
    text = GOOD.replace(old, new)
    judged, _ = COURT.judge_all(read_texts({"a": text}).manifests)
    [(manifest, finding)] = [
        (each.manifest, one)
        for each in judged
        for one in each.decision.findings
        if one.action == "deny"
    ]
    assert says in f"{finding.message} {finding.fix}"
    assert text.splitlines()[manifest.line_of(finding.path) - 1] not in GOOD.splitlines()


REAL_FIELDS = (
    "activeDeadlineSeconds automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC hostNetwork hostPID "
    "hostUsers hostname hostnameOverride imagePullSecrets os overhead preemptionPolicy priority readinessGates resourceClaims resources "
    "restartPolicy securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain initContainers"
)


def test_no_real_field_looks_like_a_typo():
    text = GOOD.replace(
        "      nodeSelector:",
        "".join(f"      {key}:\n" for key in REAL_FIELDS.split()) + "      nodeSelector:",
    )
    text = text.replace(
        "  replicas: 2", "  replicas: 2\n  minReadySeconds: 1\n  strategy: {}\n  paused: false"
    )
    text = text.replace(
        "image: flash:sensor.tar",
        'image: flash:sensor.tar\n          env: [{name: A, value: "$(B) {{c}}"}]',
    )
    assert [
        each.decision.findings for each in COURT.judge_all(read_texts({"a": text}).manifests)[0]
    ] == [(), ()]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a,b 1%.yaml").write_text(
        (EXAMPLES / "node-name.yaml").read_text().replace("sw-1\n", '"sw\\n::error::<\\0"\n')
    )
    (tmp_path / "broken.yaml").write_text("a: b\n c: d\n")
    return tmp_path


def test_sarif(folder):
    result = cvk_guard("check", ".", "-o", "sarif", cwd=folder)
    [run] = json.loads(result.stdout)["runs"]
    places = [
        (each["ruleId"], each["level"], each["locations"][0]["physicalLocation"])
        for each in run["results"]
    ]
    assert (result.returncode, places) == (2, [
        ("unreadable", "error", {"artifactLocation": {"uri": "broken.yaml"}, "region": {"startLine": 2}}),
        ("node-name", "error", {"artifactLocation": {"uri": "a%2Cb%201%25.yaml"}, "region": {"startLine": 15}}),
    ])  # fmt: skip
    assert "unchecked" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_junit_and_github_keep_text_as_text(folder):
    suite = ElementTree.fromstring(cvk_guard("check", ".", "-o", "junit", cwd=folder).stdout)
    assert suite.attrib == {"tests": "2", "errors": "1", "failures": "1"}
    lines = cvk_guard("check", ".", "-o", "github", cwd=folder).stdout.splitlines()
    assert [line.split("::")[1] for line in lines[:-1]] == [
        "error file=broken.yaml,line=2,title=unreadable", "error file=a%2Cb 1%25.yaml,line=15,title=node-name", "notice title=unchecked",
    ]  # fmt: skip


def test_the_pre_commit_hook_passes_other_yaml_and_fails_a_bad_manifest():
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = shlex.split(hook["entry"])[1:]
    files = (ROOT / ".pre-commit-hooks.yaml", EXAMPLES / "node-name.yaml")
    assert [cvk_guard(*command, each).returncode for each in files] == [0, 1]


def test_an_object_of_the_same_name_elsewhere_hides_nothing(tmp_path):
    (tmp_path / "all/prod").mkdir(parents=True)
    (tmp_path / "stage").mkdir()
    (tmp_path / "all/stage").symlink_to(tmp_path / "stage")
    (tmp_path / "stage/loop").symlink_to(tmp_path / "all")
    for folder, text in (
        ("prod", GOOD.replace("maxUnavailable: 1", "maxUnavailable: 0")),
        ("stage", GOOD),
    ):
        for name, part in zip(("budget", "web"), text.split("---"), strict=True):
            (tmp_path / f"all/{folder}/{name}.yaml").write_text(part)
    result = cvk_guard("check", "all", "./all/prod/web.yaml", "-o", "json", cwd=tmp_path)
    results = json.loads(result.stdout)["results"]
    assert [bool(each["findings"]) for each in results] == [True, True, False, False]
    assert "is also at all/prod/budget.yaml" in result.stderr


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (GOOD.replace("apps/v1", "apps.k8s.io/v1"), "Did you mean kind Deployment in apps/v1"),
        (
            GOOD.replace("apiVersion: apps/v1\nkind", "ApiVersion: apps/v1\nKind"),
            'written "apiVersion"',
        ),
        (GOOD + "---\n{apiVersion: v1, kind: List, Items: [{}]}", 'written "items"'),
    ],
    ids=["group", "case", "items"],
)
def test_a_mistyped_header_is_an_error(text, says):
    result = cvk_guard("check", "-", stdin=text.encode())
    assert (result.returncode, says in result.stderr) == (2, True)


def test_helm_output_on_standard_input():
    result = cvk_guard("check", "-", stdin=(ROOT / "manifests/install.yaml").read_bytes())
    assert (result.returncode, "Checked 2 objects" in result.stdout) == (0, True)


PIECES = [
    *"{}[]:,-#&*!|>'\"%@`?\n\t\\ \0\x85\ufeff",
    "\n---\n",
    "&a ",
    "*a",
    "<<: ",
    "null",
    "true",
    "1e999",
    "9" * 30,
    ".nan",
    "!!binary ",
    "\\ud800",
    "[]",
    "{}",
    "-1",
    "\n  - ",
]


def mutations(texts, count):
    chance = random.Random(11)
    for _ in range(count):
        text = chance.choice(texts)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text))
            if chance.random() < 0.6:
                # A whole value, so that most mutants get past the parser.
                start = text.find(":", start) + 1
                ends = [text.find(mark, start) for mark in ",\n}"]
                text = f"{text[:start]} {chance.choice(PIECES)}{text[min((e for e in ends if e > 0), default=start) :]}"
            else:
                text = text[:start] + chance.choice(PIECES) + text[start + chance.randrange(12) :]
        yield text


def test_fuzzed_manifests_give_a_verdict_or_a_clear_error():
    court, judged = (
        ManifestChecker(
            load_policy(str(ROOT / "policies/examples/dedicated-nodes.yaml")), NOW, "edge"
        ),
        [],
    )
    for text in mutations([each.read_text() for each in MANIFESTS], 3000):
        with suppress(InputError):
            judged += court.judge_all(read_texts({"a": text}).manifests)[0]
    assert len(judged) > 500
    assert [
        (each.manifest.body, fault)
        for each in judged
        for fault in each.decision.faults
        if fault.crash
    ] == []


def test_fuzzed_policies_load_or_give_a_clear_error():
    loaded = 0
    for text in mutations([each.read_text() for each in POLICIES], 1000):
        with suppress(InputError):
            loaded += bool(parse_policy(text, "a", "own")[0].digest)
    assert 50 < loaded < 950


def test_fuzzed_reviews_are_answered_and_recorded():
    objects = [each for file in MANIFESTS for each in yaml.safe_load_all(file.read_text())]
    bodies = [json.dumps(review_body(each, old)) for each in objects for old in (None, objects[1])]
    answered = 0
    for text in mutations(bodies, 10_000):
        with suppress(wire.NotAReviewError):
            request = wire.read_request(
                text.encode(), Phase.VALIDATE if len(text) % 3 else Phase.MUTATE
            )
            decision = engine.review(request, DEFAULT, NODES, NOW)
            assert [each for each in decision.faults if each.crash] == [], text
            Chain().line_for(decision_record(request, decision, DEFAULT, NODES, NOW))
            answered += bool(
                wire.write_response(
                    request, decision, decision_id="a", is_logged=True, warn_of_unchecked=True
                )
            )
    assert answered > 300


def test_a_typo_in_the_device_label_is_found_with_no_cluster():
    for value, is_found in (("cisco-aphosting", True), ("aws", False)):
        result = cvk_guard("check", "-", stdin=GOOD.replace("cisco-apphosting", value).encode())
        assert (result.returncode, 'use "cisco-apphosting"' in result.stdout) == (0, is_found)
