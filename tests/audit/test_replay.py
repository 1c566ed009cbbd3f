import json
from datetime import timedelta

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.build import (
    DEFAULT,
    GUARD,
    KINDS,
    LABEL,
    NOW,
    ON_DEVICES,
    ON_LINUX,
    ROOT,
    VIOLATIONS,
    WILDCARD,
    autoscaler,
    binding,
    budget,
    cluster,
    device,
    policy,
    runtime_class,
    sized,
    template_of,
    workload,
)
from tests.core.engine.test_injection_properties import manifests
from tests.fleet import action, reading, rollout, running, switch, uid_of, upgrade
from tests.records import Log, assert_replays, replays
from webhook.audit.reading.lines import LogReader
from webhook.core.model.readings import Fetched
from webhook.core.model.request import Phase
from webhook.lab.device_replies import app_of

SAFE = {"labels": {LABEL: "true"}}
STATE = cluster(
    device("sw-1", GUARD), device("sw-2"), switch(), runtime_class(tolerations=[WILDCARD]),
    budget(minAvailable=2), budget("all", {}, maxUnavailable=1), autoscaler(minReplicas=2),
    sized(3, workload(**SAFE)), workload("DaemonSet", "agent"), running("api")["Pod"],
)  # fmt: skip
SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "docs/audit-record.schema.json").read_text())
)


def entries(log):
    return list(LogReader().read_lines(log.lines))


def with_secrets(manifest):
    template, secret = template_of(manifest), "hunter2"
    probe = {"exec": {"command": [secret]}, "httpGet": {"httpHeaders": [{"value": secret}]}}
    container = {
        "env": [{"name": "A", "value": secret}],
        "command": [secret],
        "args": [secret],
        "livenessProbe": probe,
        "lifecycle": {"preStop": probe},
    }
    images = (
        f"https://me:{secret}@example.com/a.tar",
        f"https://example.com/a.tar?token={secret}",
        f"me:{secret}@example.com/a:1",
        f"https://example.com/a.tar?user=a@example.com&token={secret}",
        f"https://me:{secret}?@example.com/a.tar",
        f"me:a/{secret}@example.com/a@sha256:00",
    )
    template["spec"]["containers"] = [{"image": image, **container} for image in images]
    template["spec"]["initContainers"] = [{"env": {"A": secret}, "command": secret}, container]
    template["spec"]["volumes"] = [{"name": "v", "flexVolume": {"options": {"key": secret}}}]
    for holder in (manifest, template):
        holder["metadata"]["annotations"] = {
            "kubectl.kubernetes.io/last-applied-configuration": secret,
            "meta.helm.sh/release-name": "shop",
        }
    return {**manifest, "status": {"message": secret}}


@pytest.mark.parametrize("kind", KINDS)
def test_a_record_has_no_secret_and_still_replays(kind):
    log, manifest = Log(), with_secrets(workload(kind, nodeName="sw-1"))
    untouched = json.dumps(manifest)
    assert not log.add(manifest).allowed
    log.add(manifest, with_secrets(workload(kind)))
    log.add(upgrade(image={"url": "https://me:hunter2@example.com"}))
    text = b"".join(log.lines)
    assert (b"hunter2" in text, b'"meta.helm.sh/release-name":"shop"' in text) == (False, True)
    assert json.dumps(manifest) == untouched
    assert_replays(entries(log))
    assert [each.rule for each in replays(entries(log))[0][1].not_replayable] == [
        "device-unsupported"
    ]


def test_live_rules_replay_from_their_facts_and_fit_the_schema():
    log = Log()
    seen = Fetched({("edge", "sw-1"): reading(app_of(uid_of("old")))})
    scale = {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {},
        "spec": {"replicas": 2},
    }
    cases = [
        log.add(sized(3, workload(**SAFE)), state=STATE),
        log.add(budget("new", maxUnavailable=0), state=STATE),
        log.add(autoscaler(minReplicas=1), state=STATE),
        log.add(scale, scale, state=STATE, subresource="scale", resource="deployments", name="web"),
        log.add(binding("sw-1"), state=STATE),
        log.add(workload(runtimeClassName="sandbox"), state=STATE),
        log.add(workload(nodeSelector={"zone": "none"}), state=STATE),
        log.add(action(), state=STATE, fetched=seen),
        log.add(
            upgrade(targetVersion="2", image="b"),
            upgrade(targetVersion="2", image="a"),
            state=STATE,
            fetched=seen,
        ),
        log.add(rollout(), state=STATE, fetched=seen),
        log.add(workload(tolerations="all"), state=STATE),
    ]
    assert all(decision.findings for decision in cases)
    assert_replays(entries(log))
    for line in log.lines:
        SCHEMA.validate(json.loads(line))


@settings(max_examples=100)
@given(manifests(), st.none() | manifests(), st.sampled_from(["mutate", "validate"]))
def test_any_workload_replays(new, old, phase):
    log = Log()
    log.add(new, old, state=STATE, phase=Phase(phase))
    assert_replays(entries(log))


def test_a_crash_while_gathering_facts_still_leaves_a_record(monkeypatch, caplog):
    monkeypatch.setattr("webhook.audit.writing.capture.facts_of", lambda *_: {}["hunter2"])
    log = Log()
    log.add(workload(nodeName="sw-1"))
    [(record, again)] = replays(entries(log))
    assert (record.allowed, again.result, "KeyError" in caplog.text, "hunter2" in caplog.text) == (
        False,
        "unknown",
        True,
        False,
    )


def results(log, under, now=NOW):
    return [again.result for _, again in replays(entries(log), under, now)]


def test_another_policy_shows_what_would_flip():
    log = Log()
    for placement in (
        VIOLATIONS["node-name"],
        VIOLATIONS["scheduler-name"],
        {"nodeSelector": {"a": "b"}},
    ):
        log.add(workload(**placement))
    changed = policy(rules={"node-name": {"action": "warn"}, "unschedulable": {"action": "deny"}})
    assert results(log, changed) == ["flipped", "same", "flipped"]


def test_an_exception_that_has_since_expired_flips_only_under_todays_policy():
    excepted = policy(
        exceptions=[{"name": "a", "rules": ["node-name"], "reason": "r", "expires": "2027-03-01"}]
    )
    log, later = Log(excepted), NOW + timedelta(days=365)
    assert log.add(workload(nodeName="sw-1")).allowed
    assert (results(log, None, later), results(log, excepted, later)) == (["same"], ["flipped"])


def test_what_was_not_recorded_is_never_guessed():
    log = Log(
        policy(rules={"unschedulable": {"action": "ignore"}, "live-workload": {"action": "ignore"}})
    )
    containers = [{"image": "flash:a.tar", "env": [{"name": "A", "value": "b"}]}]
    log.add(workload(nodeSelector=ON_DEVICES, containers=containers))
    log.add(action(), state=cluster(switch()))
    log.add(workload(nodeSelector=ON_LINUX, labels={f"k{n}": "v" * 60 for n in range(5000)}))
    for rule in ("unschedulable", "device-unsupported"):
        assert results(log, policy(rules={rule: {"action": "deny"}})) == ["unknown"] * 3
    del log.lines[0]
    assert results(log, None) == ["unknown"] * 3


def test_a_rule_that_defers_to_a_refusal_is_not_recorded_as_passed():
    log = Log()
    log.add(workload(nodeName="sw-1"))
    rules = json.loads(log.lines[-1])["rules"]
    assert [rules[each] for each in ("node-name", "drain-blocker", "scheduler-name")] == [
        "deny",
        "deferred",
        "passed",
    ]


PINNING = cluster(device(), runtime_class(nodeSelector={"kubernetes.io/hostname": "sw-1"}))
TARGETED = policy(scope={"workloads": "targets-device"})


@pytest.mark.parametrize("recorded_under", [DEFAULT, TARGETED])
def test_a_node_that_a_runtime_class_selects_is_in_the_record(recorded_under):
    log = Log(recorded_under)
    job = workload("Job", runtimeClassName="sandbox", **VIOLATIONS["scheduler-name"])
    assert not log.add(job, state=PINNING).allowed
    assert results(log, TARGETED) == ["same"]


def test_what_a_review_did_not_read_is_not_replayable():
    quiet = {rule: {"action": "ignore"} for rule in DEFAULT.rules if rule != "scheduler-name"}
    log = Log(policy(rules=quiet))
    log.add(
        workload("Job", runtimeClassName="sandbox", **VIOLATIONS["scheduler-name"]), state=PINNING
    )
    log.add(sized(3, workload(**SAFE)), state=STATE)
    assert [json.loads(line)["facts"]["reads"] for line in log.lines[-2:]] == [[], []]
    assert results(log, TARGETED)[0] == "unknown"
    [_, (_, again)] = replays(entries(log), DEFAULT)
    assert (again.result, again.findings) == ("unknown", ())
    assert "pdb-never-evicts" in [each.rule for each in again.not_replayable]


def test_a_custom_rules_finding_on_size_is_not_taken_to_have_gone():
    rule = {"id": "custom-a", "expression": "has(object.spec)", "message": "No."}
    log = Log(policy(customRules=[rule]))
    assert not log.add(workload(containers=[{"image": "a", "args": ["a" * 300_000]}])).allowed
    assert results(log, None) == ["unknown"]


def test_an_empty_log_does_not_pass_for_one_that_replays():
    with pytest.raises(AssertionError, match="no decision"):
        assert_replays(entries(Log()))
