"""A campaign that CVK has planned or begun. Its status has the last word."""

import json

import pytest

from tests.build import GUARD, cluster, found, validate
from tests.command import cvk_guard
from tests.core.forecast.test_campaigns import COHORT, LONG_AGO, administrator
from tests.drains import ZONE, app, campaign_manifest, in_namespace, play, switches
from tests.fleet import changed, upgrade


def begun(phase, *targets, drain=True, **plan):
    """With the phases of `sw-1` and on."""
    made = campaign_manifest(**plan) if drain else campaign_manifest(drain=None, **plan)
    names = [f"sw-{number + 1}" for number in range(len(targets))]
    made["status"] = {
        "phase": phase,
        "frozenPlan": {"targets": [{"deviceName": name} for name in names]},
        "targets": [{"deviceName": n, "phase": e} for n, e in zip(names, targets, strict=True)],
    }
    return made


@pytest.mark.parametrize(
    ("manifest", "control", "outcome", "says"),
    [
        *((begun(each, "Planned"), {}, "blocked", f"is {each}") for each in ("Failed", "Cancelling", "Cancelled", "Paused")),
        (begun("Executing", "Failed", "Planned"), {}, "blocked", 'upgrade of "sw-1" failed'),
        (begun("Executing", "Planned"), {"pause": True}, "blocked", "is Paused"),
        (begun("Executing", "Planned"), {"cancel": True}, "blocked", "is Cancelling"),
        (begun("Sleeping", "Planned"), {}, "unknown", 'status.phase is "Sleeping"'),
        (begun("Executing", "Dozing"), {}, "unknown", 'phase is "Dozing"'),
        (begun("Executing", "Planned", strategy="ISSU"), {}, "unknown", 'strategy is "ISSU"'),
        (begun("Executing", "Planned", strategy="NoReboot"), {}, "completes", None),
        (begun("Succeeded", "Succeeded"), {}, "completes", None),
    ],
)  # fmt: skip
def test_its_phase_and_its_control(manifest, control, outcome, says):
    manifest["spec"]["control"] = control
    whole, _ = play(switches("a", "b"), manifest)
    assert (whole.outcome, [says in e.message for e in whole.planning]) == (outcome, [True] * bool(says))  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({}, None),
        ({"Device.metadata.uid": "new"}, "CiscoDevice has been deleted"),
        ({"Frozen.deviceGeneration": 7}, "spec has been edited"),
        ({"Node.metadata.uid": "new"}, "Node has been replaced"),
        ({"Frozen.imageFamily": "ie3k"}, "image-family has changed"),
        ({"Frozen.qualificationCohort": "other"}, f"{COHORT} has changed"),
        ({"Frozen.topology.0.value": "b"}, f"{ZONE} has changed"),
        ({"Frozen.riskGroups": ["core"]}, "risk groups have changed"),
    ],
)
def test_a_frozen_target_must_be_as_it_was(changes, says):
    node, cisco = switches("a")
    node["metadata"]["uid"], cisco["metadata"]["uid"] = "node", "device"
    frozen = {"deviceName": "sw-1", "deviceUID": "device", "nodeUID": "node", "deviceGeneration": 1, "topology": [{"key": ZONE, "value": "a"}]}  # fmt: skip
    *objects, frozen = changed({"Node": node, "Device": cisco, "Frozen": frozen}, changes)
    manifest = begun("AwaitingApproval", "Planned")
    manifest["status"]["frozenPlan"]["targets"] = [frozen]
    whole, _ = play(objects, manifest)
    assert [says in each.message for each in whole.planning] == [True] * bool(says)


@pytest.mark.parametrize(("phase", "outcome"), [("Prepared", "blocked"), ("PreparedInvalidated", "completes")])  # fmt: skip
def test_a_prepared_image_holds_its_device(phase, outcome):
    held = upgrade(strategy="PrepareOnly")
    held["status"] = {"phase": phase, "preparedReceipt": {"deviceUID": "device"}}
    assert play([*switches("a"), held])[0].outcome == outcome


def test_an_activation_gates_every_target_again():
    objects = [*switches("a", "b"), *app("a", 1)]
    prepared = begun("Succeeded", "Succeeded", "Succeeded", drain=False, strategy="PrepareOnly")
    assert (play(objects, prepared)[0].outcome, play(objects[:4], prepared)[0].outcome) == ("blocked", "completes")  # fmt: skip
    approved = {**prepared, "spec": {**prepared["spec"], "activationApproval": {"notBefore": LONG_AGO}}}  # fmt: skip
    assert found(validate(approved, prepared, snapshot=cluster(*objects))) == [("campaign-blocked", "warn")]  # fmt: skip
    approved["spec"]["activationApproval"] = {"notAfter": LONG_AGO}
    [finding] = validate(approved, prepared, snapshot=cluster(*objects[:4])).findings
    assert "window closed" in finding.message


def draining(*objects, zones="abb"):
    """`sw-1` is guarded, and CVK has an upgrade for it."""
    node, *others = switches(*zones)
    node["spec"] |= {"taints": [GUARD], "unschedulable": True}
    own = upgrade()
    own["metadata"]["annotations"] = {"topology.cisco.vk/campaign-name": "wave"}
    evicted = [{"namespace": "edge", "name": "a-abcde", "phase": "EvictionRequested"}]
    own["status"] = {"managerDrain": {"drainDeadline": "2099-01-01T00:00:00Z", "pods": evicted}}
    return [node, *others, own, *objects]


DRAINING = begun("Executing", "WaitingForAdmission", "Planned", "Planned")


def states(whole):
    return [each.state for each in whole.steps]


def test_its_own_drain_and_its_own_soak_are_not_in_its_way():
    *owners, evicted, replacement = app("a", 1, 2)
    evicted["metadata"] |= {"deletionTimestamp": LONG_AGO, "finalizers": ["ops.cisco.vk/iosxe-rollout-drain"]}  # fmt: skip
    owners[2]["status"]["disruptionsAllowed"] = 0
    whole, _ = play(draining(*owners, evicted, replacement), DRAINING)
    assert (whole.outcome, states(whole)) == ("completes", ["under-way", "waiting", "waiting"])
    soaking = begun("Soaking", "Soaking", "Planned", drain=False)
    whole, _ = play([*switches("a", "b"), *app("a", 1)], soaking)
    assert (whole.outcome, states(whole)) == ("completes", ["under-way", "waiting"])


def test_a_pending_replacement_is_stuck_only_where_it_has_no_node():
    assert states(play(draining(*app("a", 0, memory=1500)), DRAINING)[0])[0] == "under-way"
    whole, _ = play(draining(*app("a", 0, 2, 3, memory=1500)), DRAINING)
    [cause] = whole.steps[0].causes
    assert (whole.outcome, states(whole)[0], whole.steps[0].deadline.year) == ("stalls", "stuck", 2099)  # fmt: skip
    assert (cause.pod, cause.owner, "Insufficient memory" in cause.message) == ("edge/a-0", "Deployment edge/a", True)  # fmt: skip


def test_a_target_that_is_passed_over_is_stuck_and_the_others_go_on():
    manifest = begun("Executing", "Succeeded", "Blocked", "Running", drain=False)
    whole, _ = play([*switches(*"abb"), *app("a", 2)], manifest)
    by_name = {each.device: each.state for each in whole.steps}
    assert by_name == {"sw-1": "done", "sw-2": "stuck", "sw-3": "under-way"}


def test_the_report_has_the_pause_the_time_left_and_what_is_not_checked(tmp_path):
    manifest = begun("Executing", "WaitingForAdmission", "Planned", "Planned", pauseAfterCanary=True)  # fmt: skip
    objects = [*draining(*app("a", 0, 2, 3, memory=1500)), manifest, administrator()]
    (tmp_path / "state.json").write_text("\n".join(map(json.dumps, objects)))
    text = cvk_guard("forecast", "--state", tmp_path / "state.json", "-nedge", "--rollout=wave").stdout  # fmt: skip
    for words in (
        "Devices: 1 stuck, 2 waiting.",
        "It will pause after its canaries (sw-1)",
        "sw-1 is stuck. CVK gives up in ",
        "Its owner is Deployment edge/a.",
        "CVK's own checks, as of v",
        "not checked: the address behind a source's host name",
    ):
        assert words in text
    flags = "-nedge", "--rollout=wave", "--workload-namespace=bank"
    text = cvk_guard("forecast", "--state", tmp_path / "state.json", *flags).stdout
    assert ("sw-1 is stuck. CVK gives up in " in text, "edge/a" in text) == (True, False)


@pytest.mark.parametrize("team", ["edge", "bank"])
def test_a_device_that_is_stuck_on_two_teams_shows_each_its_own_cause(tmp_path, team):
    volumes = [{"name": "v", "emptyDir": {}}]
    both = [*app("a", 1, volumes=volumes), *in_namespace("bank", app("a", 1, volumes=volumes))]
    manifest = begun("Executing", "WaitingForAdmission", "Planned", "Planned")
    objects = [*draining(*both), manifest, administrator()]
    (tmp_path / "state.json").write_text("\n".join(map(json.dumps, objects)))
    flags = "-nedge", "--rollout=wave", f"--workload-namespace={team}"
    text = cvk_guard("forecast", "--state", tmp_path / "state.json", *flags).stdout
    [line] = (each for each in text.splitlines() if "sw-1 is stuck." in each)
    assert f"Deployment {team}/a" in line
