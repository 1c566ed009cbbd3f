"""Who gets what from the admission port. Each caller has an address of its own on loopback."""

import json
import random
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.build import (
    LABEL,
    ON_DEVICES,
    ON_LINUX,
    REQUIRED,
    TERM,
    budget,
    review_body,
    sized,
    workload,
)
from tests.e2e.auditor import Auditor
from tests.e2e.kube import Namespace
from tests.e2e.trouble import blocked_pair, goes_in
from tests.server.client import metric, post, records
from webhook.lab.processes import wait_for

ANY_SERVER = ssl._create_unverified_context()


@pytest.fixture(scope="module")
def auditor(installed):
    made = Auditor(installed)
    made.start(2)
    made.victim = Namespace(installed.lab)
    made.victim.create(budget("secret-budget", "web", maxUnavailable=0))
    yield made
    installed.kill_all()


def pod_at(auditor, ns, address):
    name = f"at-{address.replace('.', '-')}"
    ns.create(workload("Pod", name, nodeSelector=ON_LINUX))
    ns.running(name)
    status = {"podIP": address, "podIPs": [{"ip": address}]}
    auditor.admin.call("PATCH", f"{ns.path('v1', 'Pod')}/{name}/status", {"status": status})


def forge(auditor, address, manifest=None, replica=0, namespace=None):
    manifest = manifest or sized(2, workload(labels={LABEL: "true"}, nodeSelector=ON_DEVICES))
    body = review_body(
        manifest,
        uid=address,
        namespace=namespace or auditor.victim.name,
        userInfo={"username": "eve"},
    )
    server = auditor.release.proxy.replicas[replica]
    return post(server, None, body, context=ANY_SERVER, source_address=(address, 0))


def has_a_record(auditor, address):
    return any(
        each["id"] == address for one in auditor.release.proxy.replicas for each in records(one)
    )


def test_a_tenant_is_turned_away_and_what_it_sent_before_it_was_known_leaves_nothing(auditor):
    replica = auditor.release.proxy.replicas[0]
    status, text = forge(auditor, "127.0.0.71")
    answer = json.loads(text)["response"]
    assert (status, answer["allowed"], "[pdb-never-evicts]" in text) == (200, False, True)
    assert ("secret-budget" in text, "warnings" in answer) == (False, False)
    assert metric(replica, "held_bytes") > 0
    pod_at(auditor, auditor.ns, "127.0.0.71")
    wait_for("what was held to go", lambda: not metric(replica, "held_bytes"))
    assert forge(auditor, "127.0.0.71")[0] == 403
    assert not has_a_record(auditor, "127.0.0.71")
    assert "Refused" not in auditor.victim.kubectl("get", "events").stdout


def test_a_deleted_pod_is_still_a_tenant(auditor):
    pod_at(auditor, auditor.ns, "127.0.0.72")
    auditor.ns.kubectl("delete", "pod/at-127-0-0-72", "--force")
    assert forge(auditor, "127.0.0.72")[0] == 403


def test_heavy_reviews_from_tenants_do_not_stop_the_refusals(auditor):
    pod_at(auditor, auditor.ns, "127.0.0.73")
    terms = [{"key": f"key-{number}", "operator": "Exists"} for number in range(20_000)]
    heavy, is_over = workload(tolerations=terms), threading.Event()

    def flood(address, replica):
        while not is_over.wait(0.01):
            with suppress(OSError, HTTPException):
                forge(auditor, address, heavy, replica, "past-limits")

    replicas, ns = auditor.release.proxy.replicas, Namespace(auditor.release.lab)
    forbidden = [blocked_pair(ns, f"forbidden-{number}") for number in range(6)]
    with ThreadPoolExecutor(12) as pool:
        # The second address is one that no Pod shows yet.
        for number in range(12):
            pool.submit(flood, f"127.0.0.{73 + number % 2}", number // 6)
        try:
            wait_for(
                "the flood",
                lambda: all(
                    metric(e, "connections_dropped_total", reason="not-trusted") for e in replicas
                ),
            )
            # These fail open after 2 s, which a starved machine can take once by itself.
            assert sum(goes_in(ns, each) for each in forbidden) <= 1
        finally:
            is_over.set()
    pod_at(auditor, auditor.ns, "127.0.0.74")
    assert not has_a_record(auditor, "127.0.0.73")


@pytest.mark.parametrize(
    ("way", "address"),
    [("nat", "127.0.0.81"), ("kube-system", "127.0.0.82"), ("tunnel", "127.0.0.83")],
)
def test_the_api_server_is_never_turned_away(auditor, way, address):
    """From its first call, by way of an address that nothing has, or of a Pod in any namespace."""
    if way != "nat":
        pod_at(auditor, Namespace(auditor.release.lab, way), address)
    replicas = auditor.release.proxy.replicas
    turned_away = [metric(each, "untrusted_calls_total", caller="tenant") for each in replicas]
    auditor.release.proxy.source = address
    # The connections from the last address are cut now, which costs the calls that use them.
    wait_for(
        "a new connection",
        lambda: (
            "failed calling" not in (said := auditor.ns.dry_run_error(workload(nodeName="sw-1")))
            and said
        ),
    )
    refused = {auditor.refuse() for _ in range(6)}
    wait_for("the records", lambda: refused <= {each["id"] for each in auditor.decisions()})
    assert [
        metric(each, "untrusted_calls_total", caller="tenant") for each in replicas
    ] == turned_away


def test_one_teams_flood_costs_only_its_own_detail_and_fails_the_attestation(auditor):
    pick, since = random.Random(1), auditor.wait_until_on()
    noisy, before = Namespace(auditor.release.lab), auditor.refuse()
    for number in range(80):
        labels = {f"key-{n}": pick.randbytes(31).hex() for n in range(2000)}
        large = workload(name=f"large-{number}", nodeName="sw-1", meta={"labels": labels})
        assert not goes_in(noisy, large)
    after = auditor.refuse()
    found = auditor.attest(since)
    lost = 80 - len(auditor.decisions("-n", noisy.name))
    assert (found["ok"], f"({lost} of {noisy.name})" in found["summary"]) == (False, True), found
    assert {before, after} <= {each["id"] for each in auditor.decisions()}
    auditor.wait_until_on()


def test_a_retried_write_is_counted_and_not_stored_again(auditor):
    ns = Namespace(auditor.release.lab)
    forbidden = blocked_pair(ns, "retried")
    # The first phase adds the label, so each try has two decisions.
    forbidden["spec"]["template"]["metadata"]["labels"].pop(LABEL)
    forbidden["spec"]["template"]["spec"]["affinity"] = {"podAffinity": {REQUIRED: [TERM]}}
    assert [goes_in(ns, forbidden) for _ in range(30)] == [False] * 30
    for old in list(auditor.release.proxy.replicas):
        auditor.release.stop(old)
    decisions = auditor.decisions("-n", ns.name)
    assert (sum(e["count"] for e in decisions if not e["allowed"]), len(decisions) <= 8) == (
        30,
        True,
    ), decisions
