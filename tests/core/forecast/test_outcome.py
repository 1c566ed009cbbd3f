"""What would really happen to one device's workloads."""

import os
import random

import pytest

from tests.build import DEFAULT, NOW, ON_DEVICES, cluster, sized, validate, workload
from tests.drains import (
    DRAIN,
    ZONE,
    app,
    asking,
    campaign_manifest,
    drain,
    limit_range,
    play,
    quota,
    switches,
)
from tests.fleet import action
from webhook.core.engine.explain import explain
from webhook.core.forecast import campaign, device
from webhook.core.forecast.drain import search
from webhook.core.kube.kinds import DEPLOYMENT
from webhook.core.kube.workload import read_workload
from webhook.core.model.cvk import DrainTerms
from webhook.core.model.readings import DryRun
from webhook.core.snapshot.resources import read_pod

THREE = switches("a", "a", "b")


def kinds(result):
    return [each.reason for each in result.notes if each.outcome != "completes"]


def test_the_choice_that_would_go_wrong_is_named():
    others = [*app("x", 2, memory=1000), *app("y", 3, memory=128)]
    result = drain(*THREE, *others, *app("a", 1, memory=500), *app("b", 1, memory=1500))
    assert (result.verdict, result.outcome, result.drainable) == ("clear", "may-stall", False)
    assert result.notes[0].message.startswith(
        "If the scheduler sends edge/a-0 to sw-3, CVK finds no Node for Pod edge/b-0"
    )
    # With the large one first, no choice matters.
    assert (
        drain(*THREE, *others, *app("b", 1, memory=500), *app("a", 1, memory=1500)).outcome
        == "completes"
    )


def test_it_stalls_when_every_choice_fails():
    result = drain(*THREE, *app("x", 2, 3, memory=1400), *app("a", 1, 1, 1, memory=600))
    assert (result.outcome, result.notes[0].message.endswith("Every other choice fails too.")) == (
        "stalls",
        True,
    )


def test_a_search_that_runs_out_says_so(monkeypatch):
    monkeypatch.setattr(device, "_MOST_STEPS", 50)
    result = drain(*THREE, *app("a", 1, 1, memory=600))
    assert (result.outcome, kinds(result)) == ("may-stall", ["search-ran-out"])


def named(kind, name, **keys):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **keys}


@pytest.mark.parametrize(
    ("pod", "added", "says"),
    [
        ({}, limit_range(defaultRequest={"cpu": "100m"}), "Insufficient cpu"),
        ({}, limit_range(max={"cpu": "1"}), "Insufficient cpu"),
        ({}, limit_range(default={"memory": "64Mi"}), "memory limit of 64Mi, below the request"),
        ({}, limit_range(min={"memory": "1Gi"}), "memory request of at least 1Gi"),
        ({}, limit_range(type="Pod", max={"memory": "1Gi"}), "memory limit of at most 1Gi for each Pod"),
        ({}, limit_range(maxLimitRequestRatio={"memory": "2"}), "2 times the request"),
        ({}, limit_range(default={"memory": "1Gi"}), None),
        ({}, quota({"requests.cpu": "4"}), "needs requests.cpu of each container"),
        ({}, quota({"limits.memory": "4Gi"}), "needs limits.memory of each container"),
        ({}, quota({"requests.cpu": "4"}, scopes=["Terminating"]), None),
        ({}, quota({"pods": "1", "memory": "100Mi"}), None),
        ({}, quota({"requests.memory": "99Mi"}), "would bring requests.memory to 100Mi"),
        ({}, quota({"pods": "0"}, scopes=["BestEffort"]), None),
        ({"priorityClassName": "gone"}, named("PriorityClass", "other"), 'PriorityClass "gone" does not exist'),
        ({"priorityClassName": "here"}, named("PriorityClass", "here", value=5), None),
        ({"serviceAccountName": "gone"}, named("ServiceAccount", "other"), 'ServiceAccount "gone" does not exist'),
        ({"serviceAccountName": "here"}, named("ServiceAccount", "here"), None),
        ({"runtimeClassName": "gone"}, named("RuntimeClass", "other"), 'RuntimeClass "gone" does not exist'),
        ({"schedulingGates": [{"name": "a/b"}]}, named("ServiceAccount", "other"), 'its gate "a/b"'),
    ],
)  # fmt: skip
def test_a_replacement_that_cannot_be_made_or_placed_stalls(pod, added, says):
    result = drain(*THREE, *app("a", 1, memory=100, **pod), added)
    assert (result.verdict, result.outcome) == ("clear", "stalls" if says else "completes")
    assert [says in each.message for each in result.notes] == [True] * bool(says)


def test_a_quota_counts_what_each_earlier_replacement_added():
    grown = [*THREE, limit_range(defaultRequest={"memory": "100Mi"}), quota({"memory": "250Mi"})]
    assert drain(*grown, *app("a", 1, 1)).outcome == "completes"
    assert drain(*grown, *app("a", 1, 1, 1)).outcome == "stalls"


@pytest.mark.parametrize(
    ("spec", "status", "outcome"),
    [
        ({"paused": True}, {"replicas": 2, "updatedReplicas": 2}, "completes"),
        ({"paused": True}, {"replicas": 2}, "stalls"),
        ({"paused": True}, {}, "may-stall"),
        ({}, {"replicas": 2, "updatedReplicas": 1}, "may-stall"),
        ({"minReadySeconds": 290}, {}, "completes"),
        ({"minReadySeconds": 300}, {}, "stalls"),
    ],
)
def test_what_the_drain_waits_for(spec, status, outcome):
    deployment, *rest = app("a", 1, 1)
    deployment = {**deployment, "spec": deployment["spec"] | spec, "status": status}
    assert (
        drain(*THREE, deployment, *rest, terms=DrainTerms(timeout_seconds=600)).outcome == outcome
    )


@pytest.mark.parametrize(
    ("finalizer", "expected"), [("a/b", ["finalizer"]), ("ops.cisco.vk/iosxe-rollout-drain", [])]
)
def test_a_finalizer_that_is_not_cvks_holds_the_pod(finalizer, expected):
    objects = app("a", 1)
    objects[-1]["metadata"]["finalizers"] = [finalizer]
    assert kinds(drain(*THREE, *objects)) == expected


def test_a_node_where_no_pod_would_start_is_a_bad_choice():
    nodes = switches("a", "a", "b")
    nodes[2]["status"]["conditions"] = []
    assert kinds(drain(*nodes, *app("a", 1))) == ["bad-node"]
    assert kinds(
        drain(*THREE, *app("a", 1), action(device="sw-2") | {"status": {"phase": "Running"}})
    ) == ["bad-node"]


def test_a_pending_pod_can_take_the_room():
    tight = [*THREE, *app("x", 2, memory=2000), *app("a", 1, memory=1500)]
    assert drain(*tight, *app("late", 0, memory=2000)).outcome == "may-stall"
    assert drain(*tight, *app("late", 0, memory=3000)).outcome == "completes"


def test_the_pod_of_a_dry_run_is_the_one_that_is_judged():
    def outcome(**answer):
        result = drain(*THREE, *app("a", 1), dry_runs={("edge", "a"): DryRun(**answer)})
        return result.outcome, [each.rule for each in result.unchecked]

    assert outcome(pod=read_pod(app("a", 1)[-1])) == ("completes", [])
    assert outcome(pod=read_pod(app("a", 1, memory=3000)[-1])) == ("stalls", [])
    assert outcome(refusal="no") == ("stalls", [])
    assert outcome(failure="down") == ("may-stall", [])
    assert outcome(unknown="you may not") == ("completes", ["admission"])


def test_an_init_containers_request_of_zero_is_dropped_as_cvk_drops_it():
    zero = [{"name": "a", "resources": {"requests": {"cpu": "0"}}}]
    assert drain(*THREE, *app("a", 1, initContainers=zero)).outcome == "completes"
    assert drain(*THREE, *app("a", 1, containers=zero)).outcome == "blocked"


def test_admission_and_explain_use_the_limit_ranges_defaults():
    snapshot, manifest = (
        cluster(*THREE, limit_range(default={"cpu": "1"})),
        workload(nodeSelector=ON_DEVICES),
    )
    unschedulable, mistake = validate(manifest, snapshot=snapshot).findings
    assert ("Insufficient cpu" in unschedulable.message, "LimitRange" in mistake.fix) == (
        True,
        True,
    )
    assert not explain(
        read_workload(DEPLOYMENT, manifest), "edge", DEFAULT, snapshot, NOW
    ).schedulable


def spread(name, key=ZONE, **keys):
    selector = {"matchLabels": {"app": name}}
    return {
        "topologyKey": key,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
        **keys,
    }


@pytest.mark.parametrize(
    ("replicas", "pod", "fit", "why"),
    [
        (2, {"nodeSelector": {ZONE: "a"}, "topologySpreadConstraints": [spread("web", minDomains=2)]}, 1, "minDomains: 2"),
        (7, {"containers": asking(1000)}, 6, "3 Insufficient memory"),
        (4, {"containers": asking(1, ports=[{"containerPort": 1, "hostPort": 1}])}, 3, "free ports"),
    ],
)  # fmt: skip
def test_replicas_that_do_not_fit_are_counted_with_their_cause(replicas, pod, fit, why):
    def said(count):
        findings = validate(sized(count, workload(**pod)), snapshot=cluster(*THREE)).findings
        return [each.message for each in findings if each.rule == "unschedulable"]

    [message] = said(replicas)
    assert (f"room for {fit} of {replicas} replicas" in message, why in message, said(fit)) == (
        True,
        True,
        [],
    )
    asked = read_workload(DEPLOYMENT, sized(replicas, workload(**pod)))
    assert why in explain(asked, "edge", DEFAULT, cluster(*THREE), NOW).replicas.why_not


def random_fleet(seed):
    draw = random.Random(seed)
    count = draw.randint(3, 5)
    objects = switches(*draw.choices("abc", k=count), rack=draw.choices("xy", k=count))
    free = dict.fromkeys(range(1, count + 1), 2048)
    for node in objects[::2]:
        node["status"]["allocatable"] = {"memory": "2Gi", "pods": draw.choice(["3", "4", "16"])}
    for name in "abcde"[: draw.randint(2, 4)]:
        memory, nodes = draw.choice([100, 300, 500, 800, 1100]), []
        for _ in range(draw.randint(1, 2)):
            if fitting := [each for each in free if free[each] >= memory]:
                nodes.append(draw.choice(fitting))
                free[nodes[-1]] -= memory
        constraints = [
            spread(draw.choice([name, "a"]), key, maxSkew=draw.choice([1, 1, 2]), minDomains=draw.choice([1, 1, 2]), nodeTaintsPolicy=draw.choice(["Honor", "Ignore"]))
            for key in (ZONE, "kubernetes.io/hostname")
            if draw.random() < 0.3
        ]  # fmt: skip
        ports = [{"containerPort": 1, "hostPort": 1}] * (draw.random() < 0.15)
        selector = draw.choice([{}, ON_DEVICES, ON_DEVICES, {"rack": "x"}])
        objects += app(
            name,
            *nodes,
            containers=asking(memory, ports=ports),
            nodeSelector=selector,
            topologySpreadConstraints=constraints,
        )
    terms = DRAIN | {"maxPods": draw.choice([3, 4, 32])}
    return objects, campaign_manifest(draw.choice([1, 1, 2]), terms)


def test_the_proof_of_headroom_never_differs_from_trying_every_choice(monkeypatch):
    def outcomes(seed):
        objects, manifest = random_fleet(seed)
        alone, (whole, each) = drain(*objects), play(objects, manifest)
        ran_out = any("search-ran-out" in kinds(one) for one in (alone, *each))
        return None if ran_out else (alone.outcome, whole.outcome == "completes")

    monkeypatch.setattr(campaign.CampaignPlay, "_safe_concurrency", lambda *_: 0)
    seeds = range(int(os.environ.get("CVK_GUARD_CASES", "120")))
    proved = list(map(outcomes, seeds))
    monkeypatch.setattr(search, "has_headroom", lambda _: False)
    pairs = [
        (seed, one, other) for seed, one in enumerate(proved) if one and (other := outcomes(seed))
    ]
    assert [each for each in pairs if each[1] != each[2]] == []
    assert len(pairs) > 0.9 * len(seeds)
    assert {one for _, one, _ in pairs} >= {
        ("completes", True),
        ("completes", False),
        ("may-stall", False),
        ("stalls", False),
    }
