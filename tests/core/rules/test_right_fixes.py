"""Findings and fixes that turn on what is around a workload."""

import pytest

from tests.build import (
    DEFAULT,
    HOSTNAME,
    LABEL,
    NODES,
    NOW,
    ON_DEVICES,
    ON_LINUX,
    SCRATCH,
    VIOLATIONS,
    WORKER,
    admit,
    autoscaler,
    budget,
    cluster,
    device,
    label_of,
    labelled_by_us,
    owned_by,
    policy,
    request,
    sized,
    validate,
    workload,
)
from tests.drains import ZONE
from tests.fleet import changed, rollout, running, switch
from webhook.core import engine
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan
from webhook.core.kube.cvk_objects import read_fleet_policy
from webhook.lab.cvk import fleet_policy
from webhook.lab.nodes import unmanaged_node

CLAIMED = sized(2, workload(labels={LABEL: "true"}, nodeSelector=ON_DEVICES))
DEVICES = device("sw-1"), device("sw-2"), device("sw-3", zone="west-b")


def in_zone(zone, **terms):
    return budget(zone, {"matchLabels": {"app": "web", ZONE: zone}}, **terms)


def about_budgets(manifest, *stored):
    findings = validate(manifest, snapshot=cluster(*DEVICES, *stored)).findings
    return [each.rule for each in findings if each.rule.startswith("pdb-")]


def test_a_budget_by_zone_selects_the_pods_that_can_land_there():
    shut, everywhere = in_zone("west-b", maxUnavailable=0), budget(maxUnavailable=1)
    wanted = ["pdb-never-evicts", "pdb-overlap"]
    assert about_budgets(CLAIMED, everywhere, shut) == wanted
    assert about_budgets(shut, CLAIMED, everywhere) == wanted
    elsewhere = sized(2, workload(labels={LABEL: "true"}, nodeSelector={ZONE: "west-a"}))
    assert about_budgets(elsewhere, everywhere, shut) == []
    assert about_budgets(CLAIMED, everywhere, in_zone("cloud", maxUnavailable=0)) == []


def test_a_budget_for_each_zone_is_enough_once_pods_have_the_label():
    each_zone = [in_zone(zone, maxUnavailable=1) for zone in ("west-a", "west-b")]
    labelled = changed(
        running(), {"Pod.metadata.labels": {"app": "web", ZONE: "west-a"}, "Budget": None}
    )
    assert about_budgets(CLAIMED, *each_zone, *labelled) == []
    assert about_budgets(CLAIMED, each_zone[0], *labelled) == ["pdb-missing"]
    assert about_budgets(CLAIMED, *each_zone) == ["pdb-missing"]


def spread(key, when):
    own = {"matchLabels": {"app": "web"}}
    return {"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": own}]}  # fmt: skip


@pytest.mark.parametrize(
    ("pod", "fixes"),
    [
        (spread(ZONE, "ScheduleAnyway"), []),
        (spread(ZONE, "DoNotSchedule"), ["remove it"]),
        (spread("example.com/rack", "ScheduleAnyway"), ["remove it"]),
        (spread("hostname", "ScheduleAnyway"), [f'use the nearest that a Node has, "{HOSTNAME}"']),
        (spread("kubernetes.io/hostnmae", "ScheduleAnyway"), [f'use the nearest that a Node has, "{HOSTNAME}"']),
        ({"nodeSelector": {"kubernetes.io/role": "worker"}}, ["remove it"]),
        ({"nodeSelector": {"node.example.com/type": "big"}}, ["remove it"]),
        ({"nodeSelector": {"provider": "cisco-aphosting"}}, ['use the nearest that a Node has, "cisco-apphosting"']),
        ({"nodeSelector": {"provider": "aws"}}, []),
        ({"nodeSelector": {"platform": "cisco-ios-ex"}}, ['use the nearest that a Node has, "cisco-ios-xe"']),
    ],
)  # fmt: skip
def test_a_near_label_is_offered_only_for_a_typo(pod, fixes):
    findings = validate(workload(**pod), snapshot=cluster(unmanaged_node("sw-1"), WORKER)).findings
    assert [e.fix.partition(", or ")[0] for e in findings if e.rule == "placement-mistake"] == fixes


def test_only_who_did_not_ask_for_devices_is_told_to_keep_off():
    fixes = [
        engine.decide(request(each), DEFAULT, NODES, NOW).findings[0].fix.split()[0]
        for each in (
            workload(),
            workload(labels={LABEL: "true"}),
            workload(nodeSelector=ON_DEVICES),
        )
    ]
    assert fixes == ["keep", "kubectl", "kubectl"]


def test_an_allowed_scheduler_is_trusted_with_selectors():
    pod = workload(
        "Pod", nodeSelector=ON_LINUX, schedulerName="ours", **VIOLATIONS["required-pod-affinity"]
    )
    allowing = policy(rules={"scheduler-name": {"allowed": ["ours"]}})
    assert (validate(pod, policy=allowing).scope, validate(pod).allowed) == ("off-device", False)
    del pod["spec"]["nodeSelector"]
    assert validate(pod, policy=allowing).findings[0].fix.startswith("keep it off devices")


def test_kedas_minimum_is_raised_where_it_is_set():
    made = autoscaler()
    made["metadata"] |= owned_by("ScaledObject", "keda.sh/v1alpha1")
    [finding] = validate(CLAIMED, snapshot=cluster(*DEVICES, budget(minAvailable=1), made)).findings
    assert finding.fix.startswith('set minReplicaCount of ScaledObject "o" to 2 or more')


def scanned(*objects, settings=("edge",)):
    state = cluster(*DEVICES, WORKER, switch(), *objects)
    state.fleet_policy = read_fleet_policy(fleet_policy(*settings)) if settings else None
    judge = Judge(DEFAULT, state, NOW)
    [result] = (each for each in scan(judge) if each.request.kind == "Deployment")
    return result.decision, judge.drain_of(state.records["ciscodevices"]["edge", "sw-1"]).outcome


@pytest.mark.parametrize(
    ("node", "rule"), [("sw-1", "blocks-upgrade"), ("worker-1", "drain-claim")]
)
def test_a_volume_that_only_the_pod_has_is_put_down_to_what_adds_it(node, rule):
    objects = changed(running(node=node, nodeSelector={}), {"Pod.spec.volumes": SCRATCH})
    [finding] = scanned(*objects)[0].findings
    assert (finding.rule, finding.action, "after the template" in finding.fix) == (
        rule,
        "warn",
        True,
    )


PREPARED = {"phase": "Succeeded", "targets": [{"deviceName": "sw-1", "phase": "Succeeded"}]}


@pytest.mark.parametrize(
    ("changes", "blocks"),
    [
        ({}, True),
        ({"Rollout.status": {"phase": "Paused"}}, True),
        ({"Rollout.status": {"phase": "Failed"}}, False),
        ({"Rollout.spec.control": {"cancel": True}}, False),
        ({"Rollout.status": PREPARED}, False),
        ({"Rollout.status": PREPARED | {"phase": "Executing"}}, False),
        ({"Rollout.status": PREPARED, "Rollout.spec.plan.strategy": "PrepareOnly"}, True),
        ({"Rollout.spec.plan.targets": {"selector": {"matchLabels": {"site": "far"}}}}, False),
        ({"Rollout.status": {"frozenPlan": {"targets": [{"deviceName": "sw-2"}]}}}, False),
    ],
)
def test_an_owner_hears_of_each_campaign_that_has_not_ended(changes, blocks):
    decision, outcome = scanned(*changed(running() | {"Rollout": rollout()}, changes))
    said = ["pod-running" in each.message for each in decision.findings]
    assert (said, outcome) == (([True], "blocked") if blocks else ([], "completes"))


def test_no_drain_completes_while_cvks_settings_are_unknown():
    decision, outcome = scanned(*running().values(), settings=None)
    assert (outcome, "blocks-upgrade" in [each.rule for each in decision.unchecked]) == (
        "unknown",
        True,
    )


@pytest.mark.parametrize("image", ["flash:a.tar", "flash:b.tar"])
def test_observe_mode_keeps_our_label_and_adds_none(image):
    observing, new = policy(mode="observe"), workload(image=image)
    assert label_of(admit(new, labelled_by_us(), policy=observing)[1]) == "true"
    assert label_of(admit(new, workload(), policy=observing)[1]) is None
