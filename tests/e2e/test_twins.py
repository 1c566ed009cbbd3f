"""Which webhook of each pair the real API server calls, for seeded writes under several policies.

Each webhook's URL gets its own name as a prefix, and a stand-in notes the calls and asks the engine.
"""

import base64
import copy
import json
import random
import ssl
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.build import (
    ANNOTATION,
    HOSTNAME,
    KINDS,
    LABEL,
    NOW,
    SCRATCH,
    WILDCARD,
    budget,
    cluster,
    device,
    policy,
    runtime_class,
    template_of,
    workload,
)
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.test_parity import NAMESPACES, SHARED, TARGETING, TUNED, placement
from webhook.core import engine
from webhook.core.model.request import Phase
from webhook.core.policy.cel.outage import outage_of
from webhook.core.policy.cel.webhooks import Webhooks
from webhook.core.policy.resource import Settings
from webhook.lab.client import RefusedError
from webhook.lab.processes import LOOPBACK, wait_for
from webhook.server.http import wire

CLASSES = [runtime_class("plain"), runtime_class("anywhere", tolerations=[WILDCARD])]
CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "a"}}]
CONFIG = [{"name": "settings", "configMap": {"name": "a"}}]
HELD = {*SHARED, "drain-claim"}


def is_held(finding):
    """A copy of the label only warns, so it need not wait."""
    return finding.rule != "drain-claim" or "deny" in (finding.action, finding.lowered_from)


class StandIn(ThreadingHTTPServer):
    """By the name of the object: each webhook that was called, with the engine's decision."""

    def __init__(self, folder):
        super().__init__((LOOPBACK, 0), Handler)
        cvk_guard("certs", "generate", "--dir", folder, "--host", LOOPBACK)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.bundle = base64.b64encode((folder / "ca.crt").read_bytes()).decode()
        self.calls = defaultdict(list)
        self.policy = None
        self.snapshot = cluster(device(), *CLASSES)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        _, name, phase = self.path.partition("?")[0].split("/")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = wire.read_request(body, Phase(phase))
        decision = engine.review(request, self.server.policy, self.server.snapshot, NOW)
        self.server.calls[request.object_name].append((name, decision))
        answer = {"uid": request.uid, "allowed": True}
        if decision.patch:
            patch = base64.b64encode(json.dumps(decision.patch).encode()).decode()
            answer |= {"patchType": "JSONPatch", "patch": patch}
        head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        reply = json.dumps({**head, "response": answer}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stage(programs, tmp_path_factory):
    with clean_lab(programs) as lab, StandIn(tmp_path_factory.mktemp("tls")) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        for name, labels in NAMESPACES.items():
            Namespace(lab, name, labels)
        for each in CLASSES:
            lab.admin.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", each)
        yield lab, stand_in
        stand_in.shutdown()


def registration(stand_in):
    """The pairs, and beside them a webhook with no condition, which sees what they miss."""
    built = Webhooks(stand_in.policy, Settings(), outage_of(stand_in.policy), crds=())
    for kind, pairs in (("Mutating", built.mutating()), ("Validating", built.validating()[:4])):
        route = pairs[1]["clientConfig"]["service"]["path"]
        rules = [rule for each in pairs[::2] for rule in each["rules"]]
        unconditional = {"namespaceSelector": {}, "matchConditions": [], "rules": rules}
        webhooks = [*pairs, {**pairs[1], "name": "all.cvk-guard.io", **unconditional}]
        for webhook in webhooks:
            name = webhook["name"].partition(".")[0].replace("pods", "workloads")
            url = f"https://{LOOPBACK}:{stand_in.server_port}/{name}{route}"
            webhook["clientConfig"] = {"url": url, "caBundle": stand_in.bundle}
            webhook["timeoutSeconds"] = 30
        head = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{kind}WebhookConfiguration",
        }
        yield json.dumps({**head, "metadata": {"name": "cvk-guard"}, "webhooks": webhooks})


def pod_of(chance):
    pod = {key: value for key, value in placement(chance).items() if chance.random() < 0.5}
    extras = [
        {"volumes": chance.choice([SCRATCH, CLAIM, CONFIG])},
        {"runtimeClassName": chance.choice(["plain", "anywhere"])},
        {"nodeSelector": {HOSTNAME: "sw-1"}},
    ]
    for extra in extras:
        pod |= extra if chance.random() < 0.12 else {}
    return pod


def with_label(chance, made, claims):
    if claim := chance.choice(claims):
        template_of(made)["metadata"]["labels"][LABEL] = claim
    return made


def create_of(chance, name):
    if chance.random() < 0.08:
        key = chance.choice(["maxUnavailable", "minAvailable", None])
        return budget(name, **({key: chance.choice([0, 1, "0%", "50%", "100%", "0100%"])} if key else {}))  # fmt: skip
    made = workload(chance.choice(KINDS), name, **pod_of(chance))
    if chance.random() < 0.2:
        version, kind = chance.choice([("apps/v1", "Deployment"), ("apps/v1", "ReplicaSet"), ("example.com/v1", "Rollout")])  # fmt: skip
        owner = {"apiVersion": version, "kind": kind, "name": "a", "uid": "1", "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
    return with_label(chance, made, [None, None, "true", "true", "false", "True"])


def update_of(chance, name):
    kind = chance.choice(["Deployment", "Deployment", "ReplicaSet", "StatefulSet", "Pod"])
    if kind == "Pod":
        old = workload(kind, name, schedulingGates=[{"name": "a"}], **pod_of(chance))
        old["spec"].pop("nodeName", None)
        field = chance.choice(["nodeSelector", "tolerations"])
        added = {"nodeSelector": {"platform": "cisco-nxos"}, "tolerations": [WILDCARD]}[field]
        return old, lambda stored: {**stored, "spec": grown(stored["spec"], field, added)}
    is_ours = kind != "StatefulSet" and chance.random() < 0.6
    old = workload(kind, name, **({} if is_ours else pod_of(chance)))
    old["spec"]["replicas"] = 0
    new = copy.deepcopy(old)
    template_of(new)["spec"] |= pod_of(chance) | {"hostname": "changed"}
    if is_ours:
        old["metadata"]["annotations"] = {ANNOTATION: "true"}
        new["metadata"]["annotations"] = {ANNOTATION: "true"} if chance.random() < 0.7 else {}
        with_label(chance, old, ["true"])
    with_label(chance, new, ["true", "true", "true", None, "false"])
    return old, lambda _: new


def grown(spec, field, added):
    had = spec.get(field)
    return {**spec, field: added if had is None else had + added if field == "tolerations" else had | added}  # fmt: skip


@pytest.mark.parametrize("spec", [{}, TUNED, TARGETING], ids=["default", "tuned", "targets-device"])
def test_a_judged_write_meets_one_of_each_pair_and_a_violation_the_closed_one(stage, spec):
    lab, stand_in = stage
    seed = len(str(spec))
    chance, stand_in.policy = random.Random(seed), policy(**spec)

    def path_of(manifest):
        return namespaces[manifest["metadata"]["name"]].path(manifest["apiVersion"], manifest["kind"])  # fmt: skip

    spaces = [Namespace(lab, name) for name in NAMESPACES]
    namespaces = defaultdict(lambda: chance.choice(spaces))
    creates = [create_of(chance, f"new-{seed}-{number}") for number in range(560)]
    writes = [("POST", path_of(each), each) for each in creates]
    for old, change in (update_of(chance, f"old-{seed}-{number}") for number in range(200)):
        stored = lab.admin.call("POST", path_of(old), old)
        new = change(stored)
        new["metadata"].pop("resourceVersion", None)
        writes.append(("PUT", f"{path_of(old)}/{old['metadata']['name']}", new))

    def send(write):
        method, path, manifest = write
        try:
            lab.admin.call(method, f"{path}?dryRun=All", manifest)
        except RefusedError as error:
            if " is invalid" not in str(error):
                raise
            return []
        return stand_in.calls.pop(manifest["metadata"]["name"], [])

    registered = "\n".join(registration(stand_in))
    probe = ("POST", spaces[0].path("apps/v1", "Deployment"), workload(name="probe"))
    lab.run("kubectl", "create", "-f", "-", stdin=registered)
    try:
        wait_for("the webhooks", lambda: [name for name, _ in send(probe)].count("all") == 2)
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(send, writes))
    finally:
        lab.run("kubectl", "delete", "-f", "-", stdin=registered)
        wait_for("the webhooks to go", lambda: not send(probe))

    seen = Counter()
    for (method, _, manifest), calls in zip(writes, answers, strict=True):
        if not calls:
            continue
        names = [name for name, _ in calls if name != "all"]
        *mutations, verdict = (decision for name, decision in calls if name == "all")
        injectors, validators = ([e for e in names if e.startswith(pair)] for pair in ("inject", "workloads"))  # fmt: skip
        assert max(len(injectors), len(validators)) <= 1, (names, manifest)
        # Nothing was left for the unconditional webhook to patch.
        assert not any(each.patch for each in mutations), manifest
        if verdict.is_in_scope or verdict.scope == "pdb":
            assert validators, manifest
            assert injectors or manifest["kind"] not in ("Deployment", "ReplicaSet"), manifest
        if broken := {each.rule for each in verdict.findings if is_held(each)} & HELD:
            assert validators == ["workloads"], (broken, manifest)
        if manifest["kind"] == "PodDisruptionBudget" and validators:
            terms = manifest["spec"]
            never = terms.get("maxUnavailable") in (0, "0%") or terms.get("minAvailable") in ("100%", "0100%") or len(terms) == 1  # fmt: skip
            assert (validators == ["workloads"]) is never, terms
        seen.update(["valid", *broken, *((method, name) for name in names)])
    assert seen["valid"] >= 700
    assert all(seen[rule] >= 5 for rule in HELD), seen
    for name in ("workloads", "workloads-open", "inject-open"):
        assert min(seen["POST", name], seen["PUT", name]) > 0, seen
    assert seen["PUT", "inject"] >= 10, seen
