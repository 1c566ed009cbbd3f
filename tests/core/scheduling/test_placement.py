"""The placement rules. The filters themselves are held to the real scheduler, end to end."""

import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.build import (
    DEFAULT,
    GUARD,
    HOSTNAME,
    LABEL,
    NOW,
    ON_DEVICES,
    PREFERRED,
    WORKER,
    cluster,
    device,
    node_affinity,
    owned_by,
    policy,
    sized,
    validate,
    workload,
)
from webhook.core.cvk import replacement
from webhook.core.cvk.replacement import cvk_exclusions
from webhook.core.engine.explain import explain
from webhook.core.kube.demand import demand_of
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.quantities import thousandths
from webhook.core.kube.workload import read_workload
from webhook.core.model.cluster import Node, ResourceKind
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.snapshot.node_table import Column
from webhook.manifests.objects import read_manifests
from webhook.manifests.state import snapshot_of

ZONE = "topology.kubernetes.io/zone"
RULES = ("unschedulable", "no-replacement", "placement-mistake")
DEDICATED = {"key": "example.com/team", "value": "a", "effect": "NoSchedule"}
FLEET = (device("sw-1"), device("sw-2"), device("sw-3", zone="west-b"), WORKER)


def needing(**requests):
    return [{"name": "main", "resources": {"requests": requests}}]


def spread(key=ZONE, app="web", **keys):
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **hard, **keys}]


def findings(manifest, *state, rule=None):
    decision = validate(manifest, snapshot=cluster(*(state or FLEET)))
    assert not any(fault.crash for fault in decision.faults)
    return [each for each in decision.findings if each.rule in ((rule,) if rule else RULES)]


def as_workload(manifest):
    return read_workload(
        KINDS[manifest["apiVersion"].rpartition("/")[0], manifest["kind"]], manifest
    )


def explained(manifest, *state):
    return explain(as_workload(manifest), "edge", DEFAULT, cluster(*(state or FLEET)), NOW)


def changed(node, *, labels=None, **status):
    metadata = {**node["metadata"], "labels": {**node["metadata"]["labels"], **(labels or {})}}
    return {**node, "metadata": metadata, "status": {**node["status"], **status}}


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("100m", 100),
        (0.5, 500),
        ("1Ki", 1024_000),
        ("1e3", 10**6),
        ("1E", 10**21),
        ("1u", 1),
        ("1e999999999", (2**63 - 1) * 1000),
    ],
)
def test_quantities(text, amount):
    assert thousandths({"a": text}, "") == {"a": amount}


def test_a_bad_quantity_is_named():
    [finding] = findings(workload(containers=needing(memory="1GB")), rule="unreadable")
    assert finding.message == (
        'spec.template.spec.containers[0].resources gives memory as "1GB", which is not a quantity.'
    )


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | st.integers(-3, 70))), st.integers(0, 80))
def test_a_column_compares_as_plain_numbers_do(writes, wanted):
    column = Column()
    for slot, value in writes:
        column.set(slot, value)
    enough = [slot for slot, value in dict(writes).items() if value is not None and value >= wanted]
    assert column.at_least(wanted) == sum(1 << slot for slot in enough)


def test_a_node_that_changes_or_goes_leaves_no_trace_in_the_table():
    snapshot = cluster(
        device("sw-1", GUARD), workload("Pod", nodeName="sw-1", containers=needing(memory="1Gi"))
    )
    table = snapshot.node_table
    snapshot.put(
        ResourceKind.NODES, ("", "sw-1"), Node("sw-1", {"a": "b"}, allocatable={"memory": 3 << 30})
    )
    assert (table.with_taint, list(table.with_label)) == ({}, ["a"])
    assert [table.for_scheduler.with_free("memory", (2 << 30) + more) for more in (0, 1)] == [1, 0]
    assert table.for_scheduler.with_free("pods", 0) == 0
    snapshot.put(ResourceKind.NODES, ("", "sw-1"), None)
    snapshot.put(ResourceKind.PODS, ("edge", "web"), None)
    assert (table.all, table.with_key, snapshot.pod_table.priorities) == (0, {}, {})


@pytest.mark.parametrize(
    ("other_terms", "said"),
    [
        ([], "3 node(s) didn't satisfy plugin(s) [NodeAffinity]"),
        (
            [{"matchExpressions": [{"key": "absent", "operator": "Exists"}]}],
            "3 node(s) didn't match Pod's node affinity/selector",
        ),
    ],
)
def test_the_summary_counts_nodes_apart_when_every_term_names_others(other_terms, said):
    named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["sw-1"]}]}
    terms = {"nodeSelectorTerms": [named, *other_terms]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    pod = workload(affinity=affinity, containers=needing(memory="3Gi"))
    [message] = [each.message for each in findings(pod) if each.rule == "unschedulable"]
    assert message.endswith(f"0/4 nodes are available: 1 Insufficient memory, {said}.")


def test_unschedulable_gives_the_schedulers_summary():
    [finding] = findings(workload(nodeSelector=ON_DEVICES, containers=needing(memory="3Gi")))
    assert finding.message == (
        "spec.template.spec fits on no Node, so it would stay Pending: 0/4 nodes are available: "
        "1 node(s) didn't match Pod's node affinity/selector, 3 Insufficient memory."
    )
    assert findings(sized(0, workload(containers=needing(memory="99Gi")))) == []


def test_a_workloads_own_pods_do_not_count_against_it_but_others_do():
    big = {"containers": needing(memory="2Gi")}
    running = [
        device(),
        workload("ReplicaSet", "o", meta=owned_by("Deployment")),
        workload("Pod", "o-1", meta=owned_by("ReplicaSet"), nodeName="sw-1", **big),
    ]
    assert findings(workload(name="o", **big), *running, rule="unschedulable") == []
    assert findings(workload(name="other", **big), *running, rule="unschedulable")


def test_a_pod_with_node_name_meets_only_the_kubelets_checks():
    pinned = workload("Pod", nodeName="sw-1")
    assert explained(pinned, device("sw-1", GUARD)).schedulable
    assert not explained(pinned, device("sw-1", {**GUARD, "effect": "NoExecute"})).schedulable
    assert explained(pinned, device("sw-2")).nodes[0].reasons == ['is not the nodeName "sw-1"']


@pytest.mark.parametrize(
    ("replicas", "pod", "says"),
    [
        (2, {"nodeSelector": ON_DEVICES}, None),
        (1, {"nodeSelector": {ZONE: "west-b"}}, "CVK would not start the drain"),
        (
            3,
            {"nodeSelector": ON_DEVICES, "containers": needing(memory="2Gi")},
            "2 Insufficient memory",
        ),
        (2, {"nodeSelector": ON_DEVICES, "containers": needing(memory="2Gi")}, None),
        (2, {"topologySpreadConstraints": spread(minDomains=2)}, "CVK would not start the drain"),
        (2, {"topologySpreadConstraints": spread()}, "its replacement would stay Pending"),
        (2, {"topologySpreadConstraints": spread(nodeTaintsPolicy="Honor")}, None),
        (1, {"nodeSelector": {ZONE: "west-b"}, "labels": {LABEL: "false"}}, None),
    ],
)
def test_no_replacement_when_either_cvk_or_the_scheduler_says_no(replicas, pod, says):
    messages = [each.message for each in findings(sized(replicas, workload(**pod)))]
    assert [says in message for message in messages] == [True] * bool(says)


OTHER = device("sw-2")
NO_POD_LIMIT = {"memory": "2Gi"}
SIDECAR = [{**needing(memory="1500Mi")[0], "restartPolicy": "Always"}]
TERMINATING = workload(
    "Pod", "old", labels={"app": "web"}, nodeName="sw-2", meta={"deletionTimestamp": "x"}
)


@pytest.mark.parametrize(
    ("pod", "state", "for_scheduler", "for_cvk"),
    [
        ({}, [changed(OTHER, conditions=[])], True, False),
        ({"nodeSelector": {"absent": ""}}, [OTHER], False, True),
        ({"tolerations": [DEDICATED]}, [device("sw-2", DEDICATED)], True, False),
        ({"tolerations": [{"operator": "Exists"}]}, [device("sw-2", DEDICATED)], True, False),
        ({"tolerations": [{**DEDICATED, "operator": "Equal"}]}, [device("sw-2", DEDICATED)], True, True),
        ({"containers": needing(cpu="0")}, [OTHER], True, False),
        ({}, [changed(OTHER, allocatable=NO_POD_LIMIT)], False, True),
        ({"containers": needing(memory="1Gi"), "initContainers": SIDECAR}, [OTHER], False, True),
        ({"nodeSelector": {}, "containers": needing(memory="9Gi")}, [OTHER], False, True),
        ({"topologySpreadConstraints": spread(matchLabelKeys=["app"])}, [OTHER], True, False),
        ({"topologySpreadConstraints": spread(minDomains=2)}, [OTHER, TERMINATING], True, False),
        ({"topologySpreadConstraints": spread()}, [changed(OTHER, labels={ZONE: ""})], True, False),
    ],
    ids=[
        "not-ready", "empty-value", "omitted-operator", "wildcard", "literal-equal", "zero-request",
        "no-pod-limit", "sidecar", "no-hard-placement", "key-twice", "terminating", "empty-domain",
    ],
)  # fmt: skip
def test_where_cvks_check_differs_from_the_schedulers(pod, state, for_scheduler, for_cvk):
    manifest = workload(**{"nodeSelector": ON_DEVICES, **pod})
    question = PlacementCase(as_workload(manifest), "edge", cluster(*state), DEFAULT.devices)
    by_cvk = scheduler.remaining(question.view, cvk_exclusions(question.pod, question.view))
    assert (bool(question.feasible), bool(by_cvk)) == (for_scheduler, for_cvk)


@given(st.data())
def test_skipping_drains_that_mirror_each_other_changes_no_verdict(data):
    zones = data.draw(st.lists(st.sampled_from("abc"), min_size=2, max_size=7))
    rooms = st.sampled_from(["1", "2", "9"])
    fleet = [
        changed(device(f"sw-{n}", zone=zone), allocatable={"pods": data.draw(rooms)})
        for n, zone in enumerate(zones)
    ]
    constraint = spread(
        data.draw(st.sampled_from([ZONE, HOSTNAME])),
        maxSkew=data.draw(st.integers(1, 2)),
        minDomains=data.draw(st.integers(1, 4)),
        nodeTaintsPolicy=data.draw(st.sampled_from(["Honor", "Ignore"])),
    )
    manifest = sized(data.draw(st.integers(1, 8)), workload(topologySpreadConstraints=constraint))
    with_shortcut = findings(manifest, *fleet)
    with mock.patch.object(replacement, "_symmetry_key", return_value=str):
        assert findings(manifest, *fleet) == with_shortcut


def test_the_two_ways_of_adding_up_pod_level_requests_and_overhead():
    pod = {
        "containers": needing(cpu="1"),
        "overhead": {"cpu": "1"},
        "resources": {"requests": {"cpu": "3"}},
    }
    demand = demand_of(as_workload(workload(**pod)).pod)
    assert (demand.scheduler["cpu"], demand.cvk["cpu"]) == (4000, 3000)


SITE = "topology.cisco.vk/site"
SWITCH = {"kind": "CiscoDevice", "metadata": {"name": "sw-1", "labels": {SITE: "plant"}}}


@pytest.mark.parametrize(
    ("pod", "says"),
    [
        (
            {"topologySpreadConstraints": spread(app="wbe")},
            '"app=wbe" does not match this Pod\'s own labels',
        ),
        (
            {"topologySpreadConstraints": spread(labelSelector=None)},
            "is not set, and so does not match",
        ),
        (
            {"topologySpreadConstraints": spread(HOSTNAME)},
            'counts kubernetes.io/hostname "sw-9" as a domain',
        ),
        (
            {"topologySpreadConstraints": spread("zone")},
            "asks for the label zone, which no Node has",
        ),
        ({"nodeSelector": {ZONE: "west-aa"}}, 'use the nearest that a Node has, "west-a"'),
        ({"nodeSelector": {"topology.kubernetes.io/zoen": "a"}}, f'"{ZONE}"'),
        ({"affinity": node_affinity([(ZONE, "In", "west-a", "wets-b")])}, '"west-b"'),
        ({"nodeSelector": {SITE: "plant"}}, 'CiscoDevice "sw-1" has it, but it is not projected'),
        (
            {
                "nodeSelector": {ZONE: "west-a"},
                "affinity": node_affinity([(ZONE, "NotIn", "west-a")]),
            },
            "rules out what nodeSelector demands",
        ),
        (
            {
                "nodeSelector": ON_DEVICES,
                "containers": [{"resources": {"limits": {"cpu": "500m"}}}],
            },
            "request 500m CPU",
        ),
        ({"topologySpreadConstraints": spread(labelSelector={})}, "the scheduler counts no Pod"),
        ({"containers": needing(cpu="1")}, None),
        ({"topologySpreadConstraints": spread()}, None),
        ({"topologySpreadConstraints": spread(HOSTNAME, nodeTaintsPolicy="Honor")}, None),
        ({"affinity": node_affinity([("absent", "NotIn", "a")])}, None),
        (
            {
                "nodeSelector": {ZONE: "west-a"},
                "affinity": node_affinity([(ZONE, "NotIn", "west-a")], [(ZONE, "Exists")]),
            },
            None,
        ),
    ],
)
def test_placement_mistakes(pod, says):
    state = (*FLEET, device("sw-9", DEDICATED), SWITCH)
    said = [
        each.message + each.fix
        for each in findings(workload(**pod), *state, rule="placement-mistake")
    ]
    assert [says in text for text in said] == [True] * bool(says), said


def test_the_nearest_hostname_is_found_among_hundreds():
    fleet = [device(f"switch-{number}") for number in range(300)]
    for typo in ("swich-217", "switch-217x"):
        [finding] = findings(
            workload(nodeSelector={HOSTNAME: typo}), *fleet, rule="placement-mistake"
        )
        assert '"switch-217"' in finding.fix


def test_a_mistake_that_needs_no_cluster_is_found_without_one():
    decision = validate(workload(topologySpreadConstraints=spread(app="wbe")))
    assert [each.rule for each in decision.findings] == ["placement-mistake"]
    assert [each.rule for each in decision.unchecked] == list(RULES)


def test_work_past_the_budget_is_unchecked_at_admission_and_done_by_explain():
    manifest = sized(900, workload(topologySpreadConstraints=spread(nodeTaintsPolicy="Honor")))
    decision = validate(manifest, snapshot=cluster(*FLEET))
    assert [(each.rule, "steps" in each.reason) for each in decision.unchecked] == [
        ("unschedulable", True),
        ("no-replacement", True),
    ]
    assert explained(manifest).unchecked == ()


@pytest.mark.parametrize(
    ("pod", "changes"),
    [
        ({"nodeSelector": {**ON_DEVICES, "a": "b"}}, ["remove nodeSelector a"]),
        ({"nodeSelector": {"a": "b", "c": "d"}}, []),
        (
            {"nodeSelector": {"provider": "cisco-aphosting"}},
            [
                "correct its nodeSelector to provider: cisco-apphosting",
                "remove nodeSelector provider",
            ],
        ),
        (
            {"nodeSelector": {"provder": "cisco-apphosting"}},
            [
                "correct its nodeSelector to provider: cisco-apphosting",
                "remove nodeSelector provder",
            ],
        ),
        (
            {"nodeSelector": {HOSTNAME: "sw-9"}},
            [
                "remove nodeSelector kubernetes.io/hostname",
                "tolerate the taint example.com/team=a:NoSchedule",
            ],
        ),
        (
            {"containers": needing(memory="99Gi", cpu="1")},
            ["remove the request and limit for memory"],
        ),
        ({"topologySpreadConstraints": spread("absent")}, ["remove topologySpreadConstraints[0]"]),
        (
            {"affinity": node_affinity([(ZONE, "Exists"), ("a", "Exists")])},
            ["remove the required node affinity", "remove a from nodeSelectorTerms[0]"],
        ),
    ],
)
def test_explain_names_each_single_change_that_would_help(pod, changes):
    result = explained(workload(**pod), *FLEET, device("sw-9", DEDICATED))
    assert [each.change for each in result.relaxations] == changes


def test_soft_preferences_are_a_hint():
    prefer_b = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["west-b"]}]},
    }
    assert explained(workload()).favoured == []
    assert explained(workload(affinity={"nodeAffinity": {PREFERRED: [prefer_b]}})).favoured == [
        "sw-3"
    ]
    reluctant = device("sw-2", {**DEDICATED, "effect": "PreferNoSchedule"})
    assert explained(workload(), device(), reluctant).favoured == ["sw-1"]
    peer = workload("Pod", "peer", labels={"app": "web"}, nodeName="sw-1")
    term = {
        "weight": 1,
        "podAffinityTerm": {k: spread()[0][k] for k in ("topologyKey", "labelSelector")},
    }
    assert explained(
        workload(affinity={"podAffinity": {PREFERRED: [term]}}), *FLEET, peer
    ).favoured == ["sw-1", "sw-2"]
    soft = spread(whenUnsatisfiable="ScheduleAnyway")
    assert explained(workload(topologySpreadConstraints=soft), *FLEET, peer).favoured == ["sw-3"]


def test_a_toleration_with_nothing_that_steers_is_a_hint_and_no_finding():
    state = (*FLEET, device("sw-9", DEDICATED))
    result = explained(workload(tolerations=[DEDICATED]), *state)
    assert ("nothing steers it" in result.hints[0], result.findings) == (True, ())
    assert (
        explained(workload(tolerations=[DEDICATED], nodeSelector={HOSTNAME: "sw-9"}), *state).hints
        == []
    )


def test_what_is_not_modelled_is_named_only_when_it_is_used():
    volumes = [{"name": "a", "persistentVolumeClaim": {}}, {"name": "b", "secret": {}}]
    assert explained(workload(volumes=volumes, resourceClaims=[{"name": "gpu"}])).not_modelled == [
        "volumes of type persistentVolumeClaim",
        "resourceClaims (DRA)",
    ]
    assert explained(workload()).not_modelled == []
    restarting = [{"name": "a", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]
    assert explained(workload(containers=restarting)).not_modelled == [
        "which Nodes declare the feature for a RestartAllContainers rule"
    ]


def test_a_stateful_sets_claim_templates_are_named():
    manifest = workload("StatefulSet")
    manifest["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    assert explained(manifest).not_modelled == ["volumeClaimTemplates"]


def test_a_replacement_may_preempt():
    big = {"containers": needing(memory="1500Mi")}
    state = (device(), device("sw-2"), workload("Pod", "low", nodeName="sw-2", **big))
    assert findings(workload(priority=10, **big), *state) == []
    assert [each.rule for each in findings(workload(**big), *state)] == ["no-replacement"]


@pytest.mark.parametrize(
    "manifest",
    [
        workload(
            "Job",
            topologySpreadConstraints=spread(labelSelector={"matchLabels": {"job-name": "web"}}),
        ),
        workload(
            affinity=node_affinity([(ZONE, "Exists")], [("legacy.example.com/zone", "Exists")])
        ),
        workload("DaemonSet", affinity=node_affinity([(HOSTNAME, "DoesNotExist")])),
    ],
)
def test_valid_manifests_draw_no_warning(manifest):
    assert findings(manifest) == []


def test_mending_one_of_two_shortages_is_no_new_finding():
    old, new = (workload(containers=needing(memory="99Gi", cpu=cpu)) for cpu in ("99", "0"))
    strict = policy(rules={"unschedulable": {"action": "deny"}})
    assert validate(new, old, snapshot=cluster(*FLEET), policy=strict).allowed


def from_files(tmp_path, *manifests):
    (tmp_path / "state.json").write_text("\n".join(map(json.dumps, manifests)))
    return snapshot_of(read_manifests([str(tmp_path)]).manifests, "edge", DEFAULT, NOW)


def test_pods_in_files_get_their_priority_and_are_known_without_their_replica_set(tmp_path):
    big = {"containers": needing(memory="2G")}
    owner = owned_by("ReplicaSet")
    owner["ownerReferences"][0]["name"] = "web-5d4f"
    labels = {"app": "web", "pod-template-hash": "5d4f"}
    running = workload(
        "Pod", "a", labels=labels, meta=owner, nodeName="sw-1", priorityClassName="high", **big
    )
    high = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "high"},
        "value": 99,
    }
    snapshot = from_files(
        tmp_path, running, high, device(), workload("Pod", containers=needing(memory=10**20))
    )
    for name, fits in (("web", True), ("other", False)):
        manifest = as_workload(workload(name=name, priority=10, **big))
        assert explain(manifest, "edge", DEFAULT, snapshot, NOW).schedulable is fits
