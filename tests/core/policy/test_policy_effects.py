from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.build import LABEL, cluster, found, mutate, policy, validate, workload

PINNED = workload(name="probe", nodeName="sw-1", labels={LABEL: "false"})
BY_TIER = {"namespaceSelector": {"matchLabels": {"tier": "lab"}}}


def exception(name="pinning", expires="2027-03-01", **keys):
    return {"name": name, "rules": ["node-name"], "reason": "Uplink.", "expires": expires, **keys}


def override(action, **match):
    return {"match": match, "rules": {"node-name": {"action": action}}}


def action_under(spec, manifest=PINNED, **keys):
    return dict(found(validate(manifest, policy=policy(**spec), **keys))).get("node-name")


@pytest.mark.parametrize("action", ["deny", "warn", "audit", "ignore"])
def test_the_four_actions(action):
    decision = validate(PINNED, policy=policy(rules={"node-name": {"action": action}}))
    assert decision.allowed is (action != "deny")
    assert found(decision) == ([] if action == "ignore" else [("node-name", action)])


@pytest.mark.parametrize(("mode", "action"), [("warn", "warn"), ("observe", "audit")])
def test_the_mode_caps_the_action_and_records_what_it_would_have_been(mode, action):
    [finding] = validate(PINNED, policy=policy(mode=mode)).findings
    assert (finding.action, finding.lowered_from, finding.lowered_by) == (action, "deny", ("mode",))
    assert bool(mutate(workload(), policy=policy(mode=mode)).patch) is (mode == "warn")


@pytest.mark.parametrize(
    ("match", "matches"),
    [
        ({}, True),
        ({"namespaces": ["other", "ed*"]}, True),
        ({"namespaces": ["edge"], "kinds": ["Pod"]}, False),
        ({"names": ["pro?e"], "kinds": ["Deployment"]}, True),
        ({"names": ["pro"]}, False),
        ({"names": ["pro.e*"]}, False),
        ({"users": ["dev"], "groups": ["edge-team"]}, True),
        ({"groups": ["admins"]}, False),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "edge"}}}, True),
    ],
)
def test_match_ands_keys_and_ors_values(match, matches):
    action = action_under({"overrides": [override("warn", **match)]}, groups=("a", "edge-team"))
    assert action == ("warn" if matches else "deny")


def test_names_also_match_generate_name():
    pod = workload("Pod", "probe-x7k2p", nodeName="sw-1", meta={"generateName": "probe-"})
    assert action_under({"overrides": [override("warn", names=["probe-"])]}, pod) == "warn"


def test_the_last_matching_override_wins_and_other_keys_stay():
    other_rule = {"rules": {"scheduler-name": {"action": "warn"}}}
    overrides = [override("ignore"), override("audit"), override("warn", names=["x"]), other_rule]
    assert action_under({"overrides": overrides}) == "audit"


def test_an_override_can_change_a_setting():
    spec = {"overrides": [{"rules": {"scheduler-name": {"allowed": ["x"]}}}]}
    assert validate(workload("Pod", schedulerName="x"), policy=policy(**spec)).allowed


@pytest.mark.parametrize(
    ("now", "action", "says"),
    [
        (datetime(2027, 2, 15, 23, 59, tzinfo=UTC), "audit", "allows this until"),
        (datetime(2027, 2, 16, tzinfo=UTC), "warn", "allows this until the end of 2027-03-01"),
        (datetime(2027, 3, 1, 23, 59, 59, tzinfo=UTC), "warn", "allows this until"),
        (datetime(2027, 3, 2, 8, tzinfo=timezone(timedelta(hours=9))), "warn", "allows"),
        (datetime(2027, 3, 2, tzinfo=UTC), "deny", 'Exception "pinning" expired on 2027-03-01.'),
    ],
)
def test_an_exception_warns_in_its_last_two_weeks_and_holds_to_the_end_of_its_day(
    now, action, says
):
    [finding] = validate(PINNED, policy=policy(exceptions=[exception()]), now=now).findings
    assert finding.action == action
    assert finding.exception == (None if action == "deny" else "pinning")
    assert says in finding.message


def test_a_renewal_takes_over_from_an_expired_exception():
    exceptions = [exception("old", "2020-01-01"), exception("new")]
    assert validate(PINNED, policy=policy(exceptions=exceptions)).findings[0].exception == "new"


def test_an_exception_covers_only_its_rules():
    manifest = workload("Pod", nodeName="sw-1", schedulerName="x")
    decision = validate(manifest, policy=policy(exceptions=[exception()]))
    assert found(decision) == [("scheduler-name", "deny"), ("node-name", "audit")]


@pytest.mark.parametrize(
    "spec",
    [{"overrides": [override("audit", **BY_TIER)]}, {"exceptions": [exception(match=BY_TIER)]}],
)
def test_a_namespace_selector_is_unchecked_while_the_labels_are_unknown(spec):
    unknown = validate(PINNED, policy=policy(**spec))
    assert (unknown.allowed, unknown.unchecked[0].rule) == (False, "node-name")
    for tier, action in (("lab", "audit"), ("prod", "deny")):
        snapshot = cluster(
            {"kind": "Namespace", "metadata": {"name": "edge", "labels": {"tier": tier}}}
        )
        assert action_under(spec, snapshot=snapshot) == action
