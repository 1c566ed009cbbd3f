import codecs
import json

import pytest
import yaml

from tests.build import EXAMPLES, workload
from webhook.core.model.errors import InputError
from webhook.manifests.documents import parse_documents
from webhook.manifests.objects import read_manifests

GOOD = (EXAMPLES / "good.yaml").read_text()
POD = json.dumps(workload("Pod"))


@pytest.fixture
def read(tmp_path):
    def reading(content):
        path = tmp_path / "in.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_manifests([str(path)])

    return reading


def value_of(text):
    return parse_documents(text, "f")[0].value


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.replace("---\n", "---\n\ufeff").encode(),
        codecs.BOM_UTF16_LE + GOOD.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + GOOD.encode("utf-16-be"),
        GOOD.replace("---", "--- # note").encode(),
        (GOOD + "---\n# only a comment\n---\n").encode(),
    ],
)
def test_files_as_people_save_them_read_the_same_with_the_same_lines(read, saved):
    def seen(reading):
        return [(each.body, each.line_of("spec.selector")) for each in reading.manifests]

    assert seen(read(saved)) == seen(read(GOOD))
    assert [line for _, line in seen(read(saved))] == [8, 17]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("yes", True), ("on", True), ("N", False), ("'yes'", "yes"), ("!!str 1", "1"),
        ("0644", 420), ("0x1F", 31), ("1_000", 1000), ("1e3", 1000), ("2.0", 2), ("0.5", 0.5), ("12e4567", "12e4567"),
        ("2027-03-01", "2027-03-01"), ("=", "="), ("1:30", "1:30"), ("~", None), ("1.2.3", "1.2.3"),
        ("|\n  a\n  ---\n  b", "a\n---\nb"),
    ],
)  # fmt: skip
def test_scalars_are_typed_as_kubectl_types_them(text, value):
    got = value_of(f"key: {text}")["key"]
    assert (got, type(got)) == (value, type(value))


def test_a_merge_override_is_no_duplicate_and_an_alias_is_a_copy():
    [document] = parse_documents("a: &x {p: 1, q: 1}\nb: {<<: *x, q: 2}\nc: *x", "f")
    assert (document.value["b"], document.duplicates) == ({"p": 1, "q": 2}, [])
    assert document.value["c"] is not document.value["a"]


def test_the_last_duplicate_wins_with_a_warning(read):
    reading = read("apiVersion: v1\nkind: Pod\nspec: {a: 1}\nspec: {a: 2}\n")
    assert reading.manifests[0].body["spec"] == {"a": 2}
    assert reading.warnings[0].endswith(':4: the key "spec" is given twice; the last one counts.')


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [workload("Pod")] * 2}),
        json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [{"spec": {}}] * 2}),
        f"{POD}\n{POD}\n",
    ],
)
def test_every_item_of_a_list_or_a_json_stream_is_read(read, text):
    assert [each.kind for each in read(text).manifests] == ["Pod", "Pod"]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a: 1\nb: [\n", "f:3: is not valid YAML"),
        ("a:\n\tb: 1", "Indent with spaces"),
        ("a: {{ .Values.a }}", "render it first"),
        ('{"a": "\\ud800"}', "f:1: is not valid YAML"),
        ("```yaml\na: 1", "Markdown fence"),
        ("a:\u00a01\nb: 2", "non-breaking spaces"),
        ("a: *nowhere", 'f:1: the alias "nowhere" has no anchor'),
        ("a: 1\nb: \x07", "f:2: is not valid YAML: control characters"),
        pytest.param("[" * 201 + "]" * 201, "nested deeper than 200 levels", id="deep"),
        pytest.param("[" * 100_000, "nest", id="deeper"),
        pytest.param(BOMB, "aliases expand to more than", id="bomb"),
    ],
)
def test_bad_yaml_names_its_cause(text, error):
    with pytest.raises(InputError, match=error):
        parse_documents(text, "f")


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("# caf\xe9\n".encode("latin-1"), ":1: is not valid UTF-8"),
        (GOOD.encode("utf-16-le"), "UTF-16 with no byte order mark"),
        ("apiVersion: v1\nkind: Deployment", "Did you mean kind Deployment in apps/v1?"),
        ("apiVersion: v1\nkind: pod", "Did you mean kind Pod in v1?"),
        *(
            (f"apiVersion: apps/v1\nkind: '{kind}'", "Did you mean kind Deployment")
            for kind in ("Deploymnet", "Deployment.", " Deployment ", "\uff24eployment")
        ),
        ("kind: Pod\nmetadata: {}", "this Pod has no apiVersion"),
        ("apiVersion: v1\nKind: Pod\nmetadata: {}", 'must be written "kind"'),
        (f"[{POD}]", "Wrap it in kind: List"),
    ],
)
def test_what_looks_like_a_workload_is_never_skipped_in_silence(read, content, error):
    [reported] = read(content).errors
    assert error in str(reported)


@pytest.mark.parametrize("kind", ["PodTemplate", "ControllerRevision", "Node", "PodSecurityPolicy"])
def test_other_built_in_kinds_are_no_near_miss(read, kind):
    assert read(f"apiVersion: v1\nkind: {kind}").errors == []
