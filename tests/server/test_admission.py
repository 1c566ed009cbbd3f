import base64
import json
import sys

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.build import DEFAULT, SCRATCH, label_of, labelled_by_us, review_body, workload
from tests.server.client import ask, connect, metric, post, records
from webhook.core.kube.bounded_json import is_too_deep
from webhook.lab.processes import LOOPBACK, free_ports
from webhook.lab.server import Server

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
MIB = 1024 * 1024


def test_a_clean_review_has_no_patch_and_no_record(server, ca):
    clean = {"uid": "clean", "allowed": True}
    assert ask(server, ca, workload("Pod"), "/mutate", uid="clean") == clean
    unchecked = {"auditAnnotations": {"unchecked": "unschedulable,placement-mistake"}}
    assert ask(server, ca, workload("Pod"), uid="clean") == clean | unchecked
    assert "clean" not in [record["id"] for record in records(server)]


def test_with_no_cluster_a_rule_that_could_have_refused_is_recorded_as_unchecked(server, ca):
    assert "warnings" not in ask(server, ca, labelled_by_us(), uid="unchecked")
    assert (records(server)[-1]["id"], records(server)[-1]["unchecked"][0]) == (
        "unchecked",
        {
            "rule": "pdb-never-evicts",
            "reason": "poddisruptionbudgets are not known: cvk-guard runs without a cluster",
        },
    )


def test_a_patch_is_sent_and_recorded(server, ca):
    response = ask(server, ca, workload(), "/mutate", uid="patched")
    patch = json.loads(base64.b64decode(response["patch"]))
    assert response["patchType"] == "JSONPatch"
    assert label_of(jsonpatch.apply_patch(workload(), patch)) == "true"
    assert (records(server)[-1]["id"], records(server)[-1]["patch"]) == ("patched", patch)


def test_a_refusal_is_recorded_and_counted_with_no_secret(server, ca):
    manifest = workload(name="w\u2028\n", nodeName="sw-1")
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "A", "value": "hunter2"}
    ]
    before = metric(server, "findings_total", rule="node-name", action="deny")
    headers = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}
    response = ask(server, ca, manifest, headers=headers, uid="refused", dryRun=True)
    assert (response["allowed"], response["status"]["code"]) == (False, 403)
    assert response["status"]["message"].endswith("\nDecision refused")
    record = records(server)[-1]
    expected = {
        "version": 1, "type": "decision", "id": "refused", "traceId": TRACE_ID,
        "user": {"username": "dev", "groups": ["edge-team"]}, "operation": "CREATE",
        "kind": "Deployment", "namespace": "edge", "name": "w\u2028\n", "dryRun": True,
        "allowed": False, "policyDigest": DEFAULT.digest,
    }  # fmt: skip
    assert {key: record[key] for key in expected} == expected
    assert [entry["rule"] for entry in record["unchecked"]] == [
        "unschedulable",
        "placement-mistake",
    ]
    assert metric(server, "findings_total", rule="node-name", action="deny") == before + 1
    assert "hunter2" not in server.child.output.read_text() + server.child.log.read_text()


def test_a_warning_starts_with_its_rule(server, ca):
    [warning] = ask(server, ca, workload(volumes=SCRATCH))["warnings"]
    assert warning.startswith("[drain-blocker] spec.template.spec.volumes[0] ")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "it is empty"),
        (b"hello", "malformed"),
        (b'{"request":{"uid":"\xff"}}', "UTF-8"),
        (b"[]", "Expected `object`"),
        ({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}, "`request`"),
        ({**review_body(workload()), "kind": "Pod"}, "$.kind"),
        (review_body(workload(), uid=""), "$.request.uid"),
        pytest.param(b"[" * MIB, "deeper than the limit of 200", id="deep"),
    ],
)
def test_a_body_that_is_no_review_gets_a_400_with_the_reason(server, ca, body, reason):
    status, text = post(server, ca, body)
    assert (status, reason in text) == (400, True), text


def nested(depth):
    """A review whose deepest value is `depth` levels down."""
    manifest = workload("Pod")
    manifest["extra"] = json.loads("[" * (depth - 3) + "]" * (depth - 3))
    return manifest


def test_the_depth_limit_is_exactly_200(server, ca):
    assert ask(server, ca, nested(200))["allowed"]
    response = ask(server, ca, nested(201), uid="deep")
    assert (response["uid"], response["allowed"]) == ("deep", False)
    assert "deeper than the limit of 200 levels" in response["status"]["message"]


@given(st.integers(195, 205), st.text('[]{}"\\a', max_size=300))
def test_brackets_and_quotes_in_strings_do_not_count_as_depth(depth, text):
    string = json.dumps(text)
    body = f"[{string}," * (depth - 1) + "{}" + f",{string}]" * (depth - 1)
    assert is_too_deep(body.encode()) is (depth > 200)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "allowed"), [(8 * MIB, True), (8 * MIB + 1, False)])
def test_the_size_limit_is_exactly_8_mib(server, ca, size, allowed, chunked):
    body = json.dumps(review_body(workload("Pod"), uid="big")).encode().ljust(size)
    response = json.loads(post(server, ca, iter([body]) if chunked else body)[1])["response"]
    assert (response["uid"], response["allowed"]) == ("big", allowed)


def test_an_oversized_body_is_refused_before_it_has_arrived(server, ca):
    with connect(server, ca) as link:
        link.request("POST", "/validate", b" " * 1024, {"Content-Length": str(1024 * MIB)})
        response = link.getresponse()
        assert (response.status, b"limit of 8 MiB" in response.read()) == (413, True)


def test_a_client_that_hangs_up_or_speaks_nonsense_does_no_harm(server, ca):
    with connect(server, ca) as link:
        link.request("POST", "/validate", b"{", {"Content-Length": "100"})
    with connect(server, ca) as link:
        link.connect()
        link.sock.sendall(b"\x00nonsense\r\n\r\n")
        assert b" 400 " in link.sock.recv(100)
    assert post(server, ca, b"nonsense", headers={"Content-Encoding": "gzip"})[0] == 400
    assert ask(server, ca, workload("Pod"))["allowed"]


@pytest.mark.parametrize("path", ["/mutate", "/validate"])
def test_a_wrong_type_refuses_with_the_right_uid_and_is_counted(server, ca, path):
    before = metric(server, "errors_total", rule="unreadable")
    response = ask(server, ca, workload(tolerations="all"), path, uid="typed")
    assert (response["uid"], response["allowed"]) == ("typed", False)
    assert "tolerations must be a list, not a string" in response["status"]["message"]
    assert metric(server, "errors_total", rule="unreadable") == before + 1


SERVE_WITH_A_BROKEN_RULE = """
from webhook.cli.main import main
from webhook.core.rules import node_name
object.__setattr__(node_name.RULE, "check", lambda case, settings: {}[case.workload.meta.name])
main()
"""


def test_a_crash_in_a_deny_rule_refuses_with_the_right_uid_and_is_counted(workspace, certs, ca):
    port, health_port = free_ports(2)
    flags = [
        f"--port={port}",
        f"--health-port={health_port}",
        f"--cert-dir={certs}",
        "--no-cluster",
    ]
    child = workspace.start(
        "broken", [sys.executable, "-c", SERVE_WITH_A_BROKEN_RULE, "serve", *flags]
    )
    broken = Server(child, LOOPBACK, port, health_port).wait_until_ready()
    response = ask(broken, ca, workload(), uid="crash")
    assert (response["uid"], response["allowed"]) == ("crash", False)
    assert (
        "[node-name] cvk-guard could not run this check (KeyError)" in response["status"]["message"]
    )
    assert metric(broken, "errors_total", rule="node-name") == 1
    assert "Rule node-name crashed with KeyError in decision crash" in child.log.read_text()
    assert ask(broken, ca, workload(), namespace="kube-system")["allowed"]
