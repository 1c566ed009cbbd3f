"""The default install with two replicas, as an auditor finds it. The tests are one story."""

import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tests.build import LABEL, MANAGER, ON_DEVICES, budget, sized, workload
from tests.command import audit_ui
from tests.e2e.auditor import CONFIG_MAPS, HEADS, ROLE, VALIDATING, Auditor, now, slipped_in, states
from tests.e2e.release import CORE
from tests.outside import chromium
from webhook.lab import install
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for


@pytest.fixture(scope="module")
def auditor(installed):
    made = Auditor(installed)
    made.start(2)
    made.since = now()
    yield made
    installed.kill_all()


def test_a_rolling_restart_is_a_clean_period(auditor):
    for old in list(auditor.release.proxy.replicas):
        auditor.refuse()
        auditor.start(1)
        assert auditor.release.stop(old) == 0
    auditor.refuse()
    found = auditor.attest(auditor.since)
    assert (found["ok"], states(found), found["notShown"]) == (True, set(), []), found
    uid = auditor.admin.get("/api/v1/namespaces/kube-system")["metadata"]["uid"]
    [key] = auditor.admin.get(f"{CONFIG_MAPS}/cvk-guard-audit-public-keys")["data"]
    assert (found["clusters"], found["records"]["keyIds"]) == ([uid], [key.removesuffix(".pem")])
    assert "the namespace cvk-system" in found["exempt"]
    assert (
        wait_for("the status", lambda: auditor.release.status().get("auditRecordsSince"))
        <= auditor.since.isoformat()
    )
    before = auditor.attest(datetime(2020, 1, 1, tzinfo=UTC))
    assert (before["ok"], "not-covered" in states(before)) == (False, True)
    assert "The records start only at" in auditor.run("list", "--since=2020-01-01").stderr


def test_the_page_shows_a_new_refusal_after_a_reload(auditor):
    with audit_ui(*auditor.flags) as url, chromium() as page:
        page.goto(url)
        assert "whole and signed" in page.inner_text("#trust")
        link = page.get_by_role("link", name=auditor.refuse()[:8])
        wait_for("the refusal", lambda: page.reload() and link.count())
        link.click()
        assert "deny [node-name]" in page.inner_text("main")


def test_what_a_decision_let_in_did_not_slip_in(auditor):
    since, ns = now(), auditor.ns
    match = {"namespaces": [ns.name], "users": ["sam"]}
    exception = {
        "name": "sams",
        "rules": ["node-name"],
        "match": match,
        "reason": "A test.",
        "expires": "2099-01-01",
    }
    auditor.set_policy({"exceptions": [exception]})
    auditor.release.status()
    for number in range(4):
        ns.apply_as("sam", workload("CronJob", f"excepted-{number}", nodeName="sw-1"))
    ns.kubectl("delete", "cronjob/excepted-0")
    ns.apply_as(
        MANAGER,
        workload(name="trusted", nodeName="sw-1"),
        workload("Pod", "trusted", nodeName="sw-1"),
    )
    # These gain a violation from something other than a write of theirs.
    ns.apply(
        sized(2, workload(labels={LABEL: "true"}, nodeSelector=ON_DEVICES)), budget(minAvailable=1)
    )
    ns.kubectl("scale", "deploy/web", "--replicas=1")
    auditor.set_policy({})
    auditor.release.status()
    ns.kubectl("set", "image", "cronjob/excepted-1", "main=flash:b.tar")
    found = auditor.attest(since)
    assert (found["ok"], len(found["exceptions"])) == (True, 4), found
    ns.kubectl("delete", "deploy,pdb", "web")


def test_refusals_outlive_a_kill_and_the_time_with_no_replica_shows(auditor):
    since, last = now(), auditor.refuse()
    wait_for("the last refusal to be stored", lambda: last.encode() in auditor.stored())
    auditor.release.kill_all()
    auditor.admin.call("PATCH", install.DEPLOYMENT, {"spec": {"replicas": 0}})
    wait_for("the Pods to go", lambda: not auditor.admin.get(f"{CORE}/pods")["items"])
    listed = auditor.decisions("--outcome=refused")
    assert {each["id"] for each in listed} == auditor.refused
    verified = auditor.run("verify")
    assert (verified.returncode, "in 4 streams: intact" in verified.stdout) == (0, True)

    auditor.ns.create(workload("CronJob", "harmless"))
    auditor.start(2)
    found = auditor.attest(since)
    assert (found["ok"], states(found)) == (False, {"down"}), found
    assert slipped_in(found) == set()


def test_the_off_switch_and_a_narrowed_selector_show_with_what_slipped_in(auditor):
    since, admin = now(), auditor.admin
    for path in install.CONFIGURATIONS:
        admin.call("DELETE", path)
    auditor.slip_in("while-off")
    auditor.release.helm("upgrade", "--force-conflicts")
    install.wait_until_enforcing(auditor.release.lab)
    auditor.wait_until_on()
    found = auditor.attest(since)
    assert (found["ok"], "off" in states(found), slipped_in(found)) == (False, True, {"while-off"})  # fmt: skip
    assert {"deleted", "restored"} <= {each["change"] for each in found["webhookChanges"]}

    since, whole = now(), admin.get(VALIDATING)["webhooks"]
    narrow = [each | {"objectSelector": {"matchLabels": {"never": "set"}}} for each in whole]
    # The edit would be undone at once, so cvk-guard is kept from that for a while.
    verbs = "/rules/0/verbs"
    admin.call("PATCH", ROLE, [{"op": "replace", "path": verbs, "value": ["list", "watch"]}])
    asked = ("auth", "can-i", "patch", "validatingwebhookconfigurations/cvk-guard", f"--as={install.ACCOUNT}")  # fmt: skip
    wait_for("the role", lambda: auditor.release.lab.run("kubectl", *asked, check=False).returncode)
    admin.call("PATCH", VALIDATING, {"webhooks": narrow})
    auditor.slip_in("while-narrow")
    wait_for("the status", lambda: "forbidden" in str(auditor.release.status("NotRegistered")))
    admin.call("PATCH", ROLE, [{"op": "add", "path": f"{verbs}/-", "value": "patch"}])
    auditor.wait_until_on()
    found = auditor.attest(since)
    assert (found["ok"], states(found) - {"down"}) == (False, {"narrowed"}), found
    assert slipped_in(found) == {"while-narrow"}
    assert [each["change"] for each in found["webhookChanges"]] == ["narrowed", "restored"]


def test_warn_mode_and_a_rule_turned_off_and_on_show_with_their_author(auditor):
    since = auditor.wait_until_on()
    for name, spec in {
        "while-warning": {"mode": "warn"},
        "while-ignored": {"rules": {"node-name": {"action": "ignore"}}},
    }.items():
        auditor.set_policy(spec)
        auditor.slip_in(name)
        auditor.set_policy({})
        wait_for("refusals again", auditor.is_refusing)
    auditor.wait_until_on()
    found = auditor.attest(since)
    # A starved API server can take seconds over new webhooks, and misses probes meanwhile.
    assert (found["ok"], states(found) - {"down"}) == (False, {"weaker"}), found
    assert slipped_in(found) == {"while-warning", "while-ignored"}
    assert [(each["changedBy"], *each["diff"]) for each in found["policyChanges"]] == [
        ("pat", "mode: enforce -> warn"),
        ("pat", "mode: warn -> enforce"),
        ("pat", "rules.node-name.action: deny -> ignore"),
        ("pat", "rules.node-name.action: ignore -> deny"),
    ]
    text = auditor.run("attest").stdout
    assert (
        "FAILED" in text,
        "while-off was created by someone" in text,
        text.count("while-warning"),
    ) == (
        True,
        True,
        1,
    )


def test_a_rule_that_is_ignored_for_only_a_moment_hides_nothing(auditor):
    since, names = auditor.wait_until_on(), {f"in-a-moment-{number}" for number in range(10)}
    for name in names:
        auditor.release.set_policy({"rules": {"node-name": {"action": "ignore"}}})
        forbidden = workload("CronJob", name, nodeName="sw-1")
        wait_for("it to go in", lambda forbidden=forbidden: goes_in(auditor.ns, forbidden))
        auditor.release.set_policy({})
        # The next one then ends while the look for this one is still to come.
        wait_for("refusals again", auditor.is_refusing)
    auditor.wait_until_on()
    assert slipped_in(auditor.attest(since)) == names


def goes_in(ns, manifest):
    with suppress(RefusedError):
        return ns.create(manifest)


def test_a_cut_off_stream_and_a_removed_one_show(auditor):
    last = auditor.refuse().encode()
    wait_for("the refusal to be stored", lambda: last in auditor.stored())
    [line] = (each for each in auditor.stored().splitlines(keepends=True) if last in each)
    stream, seq = (json.loads(line)[key] for key in ("stream", "seq"))
    wait_for("its head", lambda: json.loads(auditor.admin.get(HEADS)["data"][stream].splitlines()[-1])["lastSeq"] >= seq)  # fmt: skip
    auditor.release.kill_all()
    lines = auditor.stored().splitlines(keepends=True)

    def problems(kept):
        auditor.store(kept)
        found = auditor.attest(auditor.since, auditor.since.replace(microsecond=999_999))
        assert found["ok"] == (not found["records"]["problems"])
        return " ".join(found["records"]["problems"])

    assert problems(lines) == ""
    assert f"Stream {stream}: cut-off" in problems(
        [
            e
            for e in lines
            if (json.loads(e)["stream"], json.loads(e).get("seq", 0) >= seq) != (stream, True)
        ]
    )
    # With its head gone too, only the other replica's word is left.
    auditor.admin.call("PATCH", HEADS, {"data": {stream: None}})
    others = [each for each in lines if json.loads(each)["stream"] != stream]
    assert f"Stream {stream}: removed" in problems(others)
