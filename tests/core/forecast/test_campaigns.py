"""A whole campaign: each of CVK's planning rules, its order and its budgets."""

import json

import pytest

from tests.build import UNINITIALIZED, cluster, validate
from tests.command import cvk_guard
from tests.drains import DRAIN, ZONE, app, campaign_manifest, in_namespace, play, switches
from tests.fleet import changed
from webhook.lab.cvk import fleet_policy

COHORT, FAMILY = "operations.cisco.vk/qualification-cohort", "operations.cisco.vk/image-family"
REGION = "topology.kubernetes.io/region"
SOURCE = {"name": "a", "priority": 1, "url": "https://a/b"}
SCOPED = {**SOURCE, "deviceSelector": {"matchLabels": {ZONE: "b"}}}


def administrator(**keys):
    made = fleet_policy("edge")
    made["data"]["policy.json"] = json.dumps(
        json.loads(made["data"]["policy.json"]) | {"requiredTopologyKeys": [ZONE], **keys}
    )
    return made


def relabelled(labels):
    own = switches("a", "b")[3]["metadata"]["labels"]
    return {
        "Device.metadata.labels": {key: value for key, value in (own | labels).items() if value}
    }


def image(*sources):
    return {"image": {"imageFamily": "cat9k", "sources": list(sources)}}


LONG_AGO = "2026-01-01T00:00:00Z"
PLANNING = {
    "sound": ({}, {}, {}, None),
    "no-device": ({}, {"targets": {"selector": {"matchLabels": {"a": "b"}}}}, {}, "selects no CiscoDevice"),
    "max-targets": ({}, {"targets": {"allowAll": True, "maxTargets": 1}}, {}, "maxTargets is 1"),
    "administrators-max": ({}, {}, {"maxCampaignTargets": 1}, "administrator's limit is 1"),
    "outside-the-fleet": (relabelled({"topology.cisco.vk/managed": ""}), {}, {}, "outside the administrator's fleetSelector"),
    "nx-os": ({"Device.spec.driver": "NXOS"}, {}, {}, "its driver is NXOS"),
    "protected": ({}, {}, {"disruptionProtections": [{"name": "core", "selector": {"matchLabels": {ZONE: "b"}}}]}, 'protection "core"'),
    "topology-label": (relabelled({ZONE: ""}), {}, {}, f"lacks the label {ZONE}"),
    "cohort-label": (relabelled({COHORT: ""}), {}, {}, f"lacks the label {COHORT}"),
    "image-family": (relabelled({FAMILY: "ie3k"}), {}, {}, 'is not "cat9k"'),
    "no-canary": (relabelled({COHORT: "c9500"}), {}, {}, '"c9500" has no canaries entry'),
    "canary-no-target": ({}, {"canaries": [{"name": "c9300", "devices": ["sw-1", "sw-9"]}]}, {}, 'canary "sw-9" is not a selected device'),
    "phase": ({"Device.status.phase": "Error"}, {}, {}, "not Ready"),
    "node": ({"Node.status.conditions": []}, {}, {}, "its Node is not Ready"),
    "condition": ({"Device.status.conditions.1.status": "False"}, {}, {}, "TopologyReady is not True"),
    "stale-health": ({"Device.status.healthObservation": {"observedAt": "2027-01-10T11:50:00Z"}}, {}, {}, "too long ago"),
    "fresh-health": ({"Device.status.healthObservation": {"observedAt": "2027-01-10T11:58:00Z"}}, {}, {}, None),
    "projection": (relabelled({ZONE: "c"}), {}, {"projectedTopologyKeys": [ZONE]}, "has not reached its Node"),
    "identity": ({"Device.spec.physicalIdentity": "serial-sw-1", "Node.status.nodeInfo": {"machineID": "serial-sw-1", "systemUUID": "serial-sw-1"}}, {}, {}, "the same physicalIdentity"),
    "two-general-sources": ({}, image(SOURCE, SOURCE), {}, "2 entries without a selector"),
    "no-general-source": ({}, image(SCOPED), {}, "0 entries without a selector"),
    "source-key": ({}, image(SOURCE, SCOPED), {"requiredTopologyKeys": []}, "outside requiredTopologyKeys"),
    "empty-source-selector": ({}, image({**SOURCE, "deviceSelector": {}}), {}, None),
    "tie-above-a-lower-one": ({}, image(SOURCE, {**SCOPED, "priority": 0}, SCOPED, SCOPED), {}, "the same priority"),
    "private-https": ({}, image({**SOURCE, "url": "https://10.0.0.1/b"}), {}, "at a private address"),
    "link-local-https": ({}, image({**SOURCE, "url": "https://[fe80::1]/b"}), {}, "at a private address"),
    "private-sftp": ({}, image({**SOURCE, "url": "sftp://10.0.0.1/b", "urlSecretRef": {"name": "a"}}), {}, None),
    "sftp-with-no-secret": ({}, image({**SOURCE, "url": "sftp://a/b"}), {}, "needs urlSecretRef"),
    "url-with-a-user": ({}, image({**SOURCE, "url": "https://u:p@a/b"}), {}, "no user, query or fragment"),
    "no-health": ({"Device.status.healthObservation": None}, {}, {}, "has not observed its health"),
    "stale-heartbeat": ({"Device.status.healthObservation.nodeReadyHeartbeatTime": LONG_AGO}, {}, {}, "too long ago"),
    "stale-condition": ({"Device.status.healthObservation.conditionObservations": [{"type": "TopologyReady", "observedAt": LONG_AGO}]}, {}, {}, "too long ago"),
    "network-worker": ({"Device.status.networkWorkerRevision.observedRevision": "0"}, {}, {}, "its network worker"),
    "one-old-worker": ({"Device.status.networkWorkerRevision": None, "Device.status.workerRevision": {"desiredRevision": "1", "observedRevision": "1"}}, {}, {}, None),
    "window-closed": ({}, {"maintenanceWindow": {"notAfter": LONG_AGO}}, {}, "window closed at"),
    "window-open": ({}, {"maintenanceWindow": {"notBefore": LONG_AGO}}, {}, None),
    "transfer-budget": ({}, {"budgets": {"domains": [{"topologyKey": ZONE, "maxConcurrentTransfers": 1}]}}, {"domainMaxUnavailable": {ZONE: 1}}, "domainMaxConcurrentTransfers has none"),
    "source-tie": ({}, image(SOURCE, SCOPED, SCOPED), {}, "the same priority"),
}  # fmt: skip


@pytest.mark.parametrize(("changes", "plan", "admin", "says"), PLANNING.values(), ids=PLANNING)
def test_one_bad_target_fails_the_whole_plan(changes, plan, admin, says):
    *first, node, cisco = switches("a", "b")
    objects = [*first, *changed({"Node": node, "Device": cisco}, changes)]
    whole, forecasts = play(objects, campaign_manifest(**plan), administrator(**admin))
    assert [says in each.message for each in whole.planning] == [True] * bool(says)
    assert {whole.outcome, *(each.outcome for each in forecasts)} == {
        "blocked" if says else "completes"
    }


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"Device.status.nodeIdentity": None}, "lacks nodeIdentity"),
        ({"Device.status.topologyProjection": None}, "lacks nodeIdentity or topologyProjection"),
        ({"Node": None}, "Node that it was bound to is gone"),
        ({"Device.status.nodeIdentity.nodeUID": "a", "Node.metadata.uid": "b"}, "is gone"),
        (relabelled({ZONE: "c"}), "has not reached its Node"),
        (relabelled({ZONE: ""}), f"lacks the label {ZONE}"),
        (relabelled({REGION: ""}), f"lacks the label {REGION}"),
        ({"Node.status.nodeInfo.systemUUID": "other"}, "machineID and systemUUID"),
        ({"Device.status.phase": "Error"}, None),
        ({"Device.metadata.labels": {}, "Node": None}, None),
    ],
)
def test_a_malformed_member_of_the_fleet_stops_every_campaign(changes, says):
    *first, node, cisco = switches("a", "b")
    objects = [*first, *changed({"Node": node, "Device": cisco}, changes)]
    admin = administrator(projectedTopologyKeys=[ZONE], domainMaxUnavailable={REGION: 9})
    whole, _ = play(objects, campaign_manifest(targets={"selector": {"matchLabels": {ZONE: "a"}}}), admin)  # fmt: skip
    assert [says in each.message for each in whole.planning] == [True] * bool(says)
    assert (whole.outcome, whole.workloads) == ("blocked" if says else "completes", "completes")


@pytest.mark.parametrize("node", [1, 2, 3])
@pytest.mark.parametrize("others_zone", "ac")
def test_a_whole_zone_that_is_out_takes_its_spread_domain_along(node, others_zone):
    """Its Nodes still count for the skew. Which of them holds the Pod makes no difference."""
    zones = ["b"] * 3 + [others_zone]
    spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "a"}}}  # fmt: skip
    objects = [*switches("x", *zones), *app("a", node + 1, 5, topologySpreadConstraints=[spread])]
    objects[0]["metadata"]["labels"]["provider"] = "none"
    only = {"selector": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b", "x"]}]}}  # fmt: skip
    whole, _ = play(objects, campaign_manifest(3, targets=only))
    assert (whole.outcome, whole.safe_concurrency) == ("may-stall", 2)


def test_an_uninitialized_target_is_waited_for():
    objects = switches("a", "b")
    objects[2]["spec"]["taints"] = [{"key": UNINITIALIZED, "effect": "NoSchedule"}]
    whole, _ = play(objects)
    assert (whole.outcome, whole.planning, whole.failing_device) == ("may-stall", [], "sw-2")


def twenty_pods():
    return switches(*"aaaaa") + [each for name in "abcd" for each in app(name, 1, 2, 3, 4, 5)]


def test_moved_pods_count_against_the_next_devices_max_pods():
    whole, forecasts = play(twenty_pods(), campaign_manifest(drain=DRAIN | {"maxPods": 4}))
    assert (whole.outcome, whole.safe_concurrency, whole.failing_step) == ("stalls", 0, 2)
    assert "sw-2 has 5 Pods, and maxPods is 4" in whole.first_failure.message
    assert [(each.verdict, each.outcome == "completes") for each in forecasts] == [
        ("clear", True)
    ] + [("clear", False)] * 4
    assert play(twenty_pods())[0].outcome == "completes"


# The canary is sw-1, and the other two share its room.
ONE_SPARE = [*switches("a", "b", "b"), *app("a", 2, 3, memory=1500)]


def test_two_targets_that_share_one_slot_are_safe_only_one_at_a_time():
    serial, together = (play(ONE_SPARE, campaign_manifest(at_once))[0] for at_once in (1, 2))
    assert (serial.outcome, serial.concurrency, serial.safe_concurrency) == ("completes", 1, 1)
    assert (together.outcome, together.concurrency, together.safe_concurrency) == (
        "may-stall",
        2,
        1,
    )


def test_a_device_that_earlier_moves_may_make_room_for_is_not_called_blocked():
    objects = switches("a", "a", "a")
    for name, node, memory in zip(
        "abcde", (3, 2, 2, 1, 1), (1000, 500, 1000, 500, 1000), strict=True
    ):
        objects += app(name, node, memory=memory)
    whole, forecasts = play(objects)
    assert [each.outcome for each in (whole, *forecasts)] == ["may-stall"] * 4


def test_a_slot_that_the_first_target_keeps_stalls_the_second():
    objects = switches("a", "a", "a", x="110", y="011")
    objects += [
        *app("a", 1, memory=1500, nodeSelector={"x": "1"}),
        *app("b", 3, memory=1500, nodeSelector={"y": "1"}),
    ]
    only = {"selector": {"matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}]}}
    objects[3]["metadata"]["labels"]["spare"] = "true"
    whole, forecasts = play(objects, campaign_manifest(targets=only))
    assert [each.outcome for each in forecasts] == ["completes", "stalls"]
    assert (whole.outcome, whole.failing_device) == ("stalls", "sw-3")


@pytest.mark.parametrize(
    ("admin", "domains", "outcome"),
    [
        ({"globalMaxConcurrentTransfers": 1}, [], "completes"),
        ({"globalMaxUnavailable": 9, "domainMaxUnavailable": {ZONE: 1}}, [], "completes"),
        ({"globalMaxUnavailable": 9, "domainMaxUnavailable": {ZONE: 2}}, [{"topologyKey": ZONE, "maxUnavailable": 1}], "completes"),
        ({"globalMaxUnavailable": 9}, [{"topologyKey": ZONE, "maxUnavailable": 1}], "blocked"),
        ({"globalMaxUnavailable": 9}, [], "may-stall"),
        ({"riskGroups": [{"name": "b", "selector": {"matchLabels": {ZONE: "b"}}, "maxUnavailable": 1}]}, [], "completes"),
    ],
)  # fmt: skip
def test_the_administrators_budgets_bound_the_campaigns(admin, domains, outcome):
    budgets = {"maxUnavailable": 2, "maxConcurrentTransfers": 2, "domains": domains}
    assert (
        play(ONE_SPARE, campaign_manifest(budgets=budgets), administrator(**admin))[0].outcome
        == outcome
    )


def test_a_device_that_is_down_uses_up_the_budget():
    objects = switches("a", "b")
    objects[3]["status"]["phase"] = "Error"
    manifest = campaign_manifest(targets={"selector": {"matchLabels": {ZONE: "a"}}})
    assert play(objects, manifest, administrator(globalMaxUnavailable=2))[0].outcome == "completes"
    [forecast] = play(objects, manifest, administrator(globalMaxUnavailable=1))[1]
    assert [each.reason for each in forecast.blockers] == ["budget-exhausted"]


def test_canaries_go_first_and_what_has_succeeded_is_left_out():
    manifest = campaign_manifest(canaries=[{"name": "c9300", "devices": ["sw-3"]}])
    assert play(ONE_SPARE, manifest)[0].order == ["sw-3", "sw-1", "sw-2"]
    frozen = [{"deviceName": f"sw-{n}"} for n in (1, 2, 3)]
    manifest["status"] = {
        "frozenPlan": {"targets": frozen},
        "targets": [{"deviceName": "sw-3", "phase": "Succeeded"}],
    }
    assert play(ONE_SPARE, manifest)[0].order == ["sw-1", "sw-2"]


def test_campaign_blocked_gives_the_short_form():
    manifest = campaign_manifest(drain=DRAIN | {"maxPods": 4})
    [finding] = validate(manifest, snapshot=cluster(*twenty_pods())).findings
    assert finding.message == "spec.plan would stall at step 2 of 5, on sw-2."


def run(tmp_path, objects, *arguments):
    (tmp_path / "state.json").write_text("\n".join(map(json.dumps, objects)))
    return cvk_guard("forecast", "--state", tmp_path / "state.json", "-n", "edge", *arguments)


def test_a_manifest_and_a_selector_are_played_too(tmp_path):
    (tmp_path / "wave.yaml").write_text(json.dumps(campaign_manifest(drain=DRAIN | {"maxPods": 4})))
    allowed = "--max-pods=4", "--allow-unchecked=devices,admission"
    assert run(tmp_path, twenty_pods(), *allowed).returncode == 1
    assert run(tmp_path, [*twenty_pods(), fleet_policy("edge")], *allowed).returncode == 0
    for how in (["--rollout", tmp_path / "wave.yaml"], ["-l", f"{ZONE}=a", "--max-pods=4"]):
        result = run(tmp_path, twenty_pods(), *how)
        assert (result.returncode, "The campaign stalls." in result.stdout) == (1, True)


FAULTY = [
    *switches(*"aabb"),
    *app("a", 1, 1, 2, 3, volumes=[{"name": "v", "<b>x|": {}}]),
    *app("ok", 4),
    fleet_policy("edge"),
]


def test_each_workload_is_listed_once_with_its_devices(tmp_path):
    text = run(tmp_path, FAULTY, "--workloads=Drain").stdout
    assert (text.split()[0], text.count("Fix:")) == ("OUTCOME", 1)
    assert "Deployment edge/a, on edge/sw-1, edge/sw-2, edge/sw-3" in text
    assert "completes in Kubernetes, admission unchecked" in text
    assert text.splitlines()[-2:] == [
        "4 devices under Drain: 1 would complete (1 not fully checked), 3 blocked.",
        "No-go: 1 workload must be fixed first.",
    ]
    for namespace, devices in (("edge", 3), ("other", 0)):
        result = run(
            tmp_path, FAULTY, "--workloads=Drain", "--workload-namespace", namespace, "-ojson"
        )
        report = json.loads(result.stdout)
        assert (result.returncode, len(report["devices"]), len(report["owners"])) == (
            1,
            devices,
            bool(devices),
        )


@pytest.mark.parametrize("output", ["text", "markdown", "html", "json"])
def test_a_teams_report_names_no_other_teams_workload(tmp_path, output):
    objects, flags = [*FAULTY, campaign_manifest()], ("--rollout=wave", "-o", output)
    own, others = (
        run(tmp_path, objects, *flags, f"--workload-namespace={e}") for e in ("edge", "b")
    )
    assert ("edge/a" in own.stdout, "edge/a" in others.stdout) == (True, False)


@pytest.mark.parametrize("output", ["text", "markdown", "html", "json"])
def test_a_teams_own_cause_names_no_other_teams_pod(tmp_path, output):
    theirs = in_namespace("bank", app("a", 1, memory=500))
    ours = [*app("x", 2, memory=1000), *app("y", 3, memory=128), *app("b", 1, memory=1500)]
    objects = [*switches(*"aab"), *theirs, *ours, fleet_policy("edge", "bank")]
    flags = "sw-1", "--workloads=Drain", "-o", output
    assert "bank/a-0" in run(tmp_path, objects, *flags).stdout
    text = run(tmp_path, objects, *flags, "--workload-namespace=edge").stdout
    assert ("edge/b-0" in text, "bank" in text) == (True, False)


def test_a_teams_report_says_where_the_campaign_fails_for_another_cause(tmp_path):
    objects = [*FAULTY, campaign_manifest()]
    text = run(tmp_path, objects, "--rollout=wave", "--workload-namespace=b").stdout
    assert "Step 1 of 4, sw-1: There is a cause outside the workloads of b." in text


def test_a_typo_in_the_plan_is_not_blamed_on_a_workload(tmp_path):
    plan = campaign_manifest(drain=DRAIN | {"namespaces": ["egde"]})
    objects = [*switches(*"ab"), *app("ok", 1), fleet_policy("edge"), plan]
    last = run(tmp_path, objects, "--rollout=wave").stdout.splitlines()[-1]
    assert last == "No-go: a device or the campaign itself must be fixed first."


@pytest.mark.parametrize(
    ("output", "escaped"), [("markdown", r"\<b\>x\|"), ("html", "&lt;b&gt;x|")]
)
def test_a_users_text_stays_text_in_a_document(tmp_path, output, escaped):
    text = run(tmp_path, FAULTY, "--workloads=Drain", "-o", output).stdout
    assert (escaped in text, "<b>x" in text, "http" in text.replace("http-equiv", "")) == (
        True,
        False,
        False,
    )
