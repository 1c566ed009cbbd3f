"""The default install with two replicas, as an auditor finds it. The tests are one story."""

import base64
import gzip
import json
import re
from datetime import UTC, datetime

import pytest

from tests.build import workload
from tests.command import audit_ui, cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.release import CORE
from tests.outside import chromium
from tests.server.client import metric
from webhook.lab import install
from webhook.lab.processes import wait_for

SEGMENT, HEADS = f"{CORE}/configmaps/cvk-guard-audit-00", f"{CORE}/configmaps/cvk-guard-audit-heads"
VALIDATING = next(each for each in install.CONFIGURATIONS if "validating" in each)

ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/cvk-guard"


class Auditor:
    def __init__(self, release):
        self.release, self.admin, self.ns = release, release.lab.admin, Namespace(release.lab)
        self.flags = "--kubeconfig", release.lab.control_plane.kubeconfig("admin")
        self.refused = set()

    def start(self, count):
        self.release.start(count, "--shutdown-delay=0.5", "--audit-flush=0.5s")
        install.wait_until_enforcing(self.release.lab)
        self.release.status()
        wait_for("the audit key", lambda: self.everywhere("audit_signing"))

    def everywhere(self, name, **labels):
        return all(metric(each, name, **labels) for each in self.release.proxy.replicas)

    def refuse(self):
        with pytest.raises(Exception, match="node-name") as refusal:
            self.ns.create(workload(nodeName="sw-1"))
        self.refused.add(decision := re.search(r"Decision ([\w-]+)", str(refusal.value))[1])
        return decision

    def is_refusing(self):
        return bool(self.ns.dry_run_error(workload(name="probe", nodeName="sw-1")))

    def slip_in(self, name):
        wait_for("the guard to let it in", lambda: not self.is_refusing())
        self.ns.create(workload("CronJob", name, nodeName="sw-1"))

    def set_policy(self, spec):
        text = json.dumps([{"op": "add", "path": "/spec", "value": spec}])
        self.release.lab.run(
            "kubectl", "patch", "guardpolicy", "cvk-guard", "--type=json", "-p", text,
            "--as=pat", "--as-group=system:masters",
        )  # fmt: skip

    def stored(self):
        return gzip.decompress(base64.b64decode(self.admin.get(SEGMENT)["binaryData"]["records.jsonl.gz"]))  # fmt: skip

    def store(self, lines):
        packed = base64.b64encode(gzip.compress(b"".join(lines))).decode()
        self.admin.call("PATCH", SEGMENT, {"binaryData": {"records.jsonl.gz": packed}})

    def wait_for_a_gap_record_of(self, name):
        pattern = rb'"type":"gap".*"name":"%b"' % name.encode()
        wait_for("the gap's review", lambda: re.search(pattern, self.stored()))

    def run(self, *arguments):
        return cvk_guard("audit", *arguments, *self.flags)

    def attest(self, since, until=None):
        period = "--since", since.isoformat(), "--until", (until or now()).isoformat()
        result = self.run("attest", *period, "-o", "json")
        found = json.loads(result.stdout)
        assert result.returncode == (0 if found["ok"] else 1), result.stderr
        return found


def now():
    return datetime.now(UTC)


def states(found):
    return {each["state"] for each in found["spells"]} - {"on"}


def slipped_in(found):
    return {each["subject"].rpartition("/")[2]: each["wouldRefuse"] for each in found["slippedIn"]}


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


def test_refusals_outlive_a_kill_and_the_time_with_no_replica_shows(auditor):
    since, last = now(), auditor.refuse()
    wait_for("the last refusal to be stored", lambda: last.encode() in auditor.stored())
    auditor.release.kill_all()
    auditor.admin.call("PATCH", install.DEPLOYMENT, {"spec": {"replicas": 0}})
    wait_for("the Pods to go", lambda: not auditor.admin.get(f"{CORE}/pods")["items"])
    listed = json.loads(auditor.run("list", "-o", "json").stdout)["decisions"]
    assert {each["id"] for each in listed} == auditor.refused
    verified = auditor.run("verify")
    assert (verified.returncode, "in 4 streams: intact" in verified.stdout) == (0, True)

    auditor.ns.create(workload("CronJob", "while-down"))
    auditor.start(2)
    auditor.wait_for_a_gap_record_of("while-down")
    found = auditor.attest(since)
    assert (found["ok"], states(found)) == (False, {"down"}), found
    assert slipped_in(found) == {"while-down": False}


def test_the_off_switch_and_a_narrowed_selector_show_with_what_slipped_in(auditor):
    since, admin = now(), auditor.admin
    for path in install.CONFIGURATIONS:
        admin.call("DELETE", path)
    auditor.slip_in("while-off")
    auditor.release.helm("upgrade", "--force-conflicts")
    install.wait_until_enforcing(auditor.release.lab)
    auditor.wait_for_a_gap_record_of("while-off")
    found = auditor.attest(since)
    assert (found["ok"], "off" in states(found), slipped_in(found)) == (False, True, {"while-off": True})  # fmt: skip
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
    auditor.wait_for_a_gap_record_of("while-narrow")
    found = auditor.attest(since)
    assert (found["ok"], states(found)) == (False, {"narrowed"}), found
    assert slipped_in(found)["while-narrow"] is True
    assert [each["change"] for each in found["webhookChanges"]] == ["narrowed", "restored"]


def test_warn_mode_and_a_rule_turned_off_and_on_show_with_their_author(auditor):
    since = now()
    for name, spec in {
        "while-warning": {"mode": "warn"},
        "while-ignored": {"rules": {"node-name": {"action": "ignore"}}},
    }.items():
        auditor.set_policy(spec)
        auditor.slip_in(name)
        auditor.set_policy({})
        wait_for("refusals again", auditor.is_refusing)
    auditor.wait_for_a_gap_record_of("while-ignored")
    found = auditor.attest(since)
    assert (found["ok"], states(found)) == (False, {"weaker"}), found
    assert {"while-warning": True, "while-ignored": True}.items() <= slipped_in(found).items()
    assert [(each["changedBy"], *each["diff"]) for each in found["policyChanges"]] == [
        ("pat", "mode: enforce -> warn"),
        ("pat", "mode: warn -> enforce"),
        ("pat", "rules.node-name.action: deny -> ignore"),
        ("pat", "rules.node-name.action: ignore -> deny"),
    ]
    text = auditor.run("attest").stdout
    assert ("FAILED" in text, "while-off by" in text, text.count("while-warning")) == (
        True,
        True,
        1,
    )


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
    assert f"Stream {stream}: cut-off" in problems(lines[: lines.index(line)])
    # With its head gone too, only the other replica's word is left.
    auditor.admin.call("PATCH", HEADS, {"data": {stream: None}})
    others = [each for each in lines if json.loads(each)["stream"] != stream]
    assert f"Stream {stream}: removed" in problems(others)
