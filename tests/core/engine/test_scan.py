import gc
import weakref

import pytest

from tests.build import (
    DEFAULT,
    LABEL,
    NOW,
    ON_DEVICES,
    ON_LINUX,
    WILDCARD,
    WORKER,
    budget,
    cluster,
    device,
    found,
    owned_by,
    policy,
    sized,
    validate,
    workload,
)
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan, scan_in_steps
from webhook.core.kube.cvk_objects import read_fleet_policy
from webhook.core.model.cluster import ResourceKind
from webhook.lab.cvk import fleet_policy


def by_rules(decision):
    """Nothing in these tests can be drained, which is not what they are about."""
    return [each for each in found(decision) if each[0] != "blocks-upgrade"]


def scanned(*manifests, policy=DEFAULT, namespace="edge"):
    snapshot = cluster(device(), WORKER, *manifests, namespace=namespace)
    return {f"{r.request.kind}/{r.request.name}": r for r in scan(Judge(policy, snapshot, NOW))}


def family(node="sw-1", **pod):
    """A Deployment `o`, with its ReplicaSet and a Pod."""
    return [
        workload(name="o", **pod),
        workload("ReplicaSet", "o", meta=owned_by("Deployment"), **pod),
        workload("Pod", "o-1", meta=owned_by("ReplicaSet"), nodeName=node, **pod),
    ]


def exception(name, expires="2099-01-01", **match):
    return {
        "name": name,
        "rules": ["guard-toleration"],
        "reason": "r",
        "expires": expires,
        "match": match,
    }


def test_one_result_per_top_level_workload_with_its_pods_on_devices():
    results = scanned(*family(tolerations=[WILDCARD]))
    assert list(results) == ["Deployment/o"]
    assert found(results["Deployment/o"].decision) == [
        ("guard-toleration", "deny"),
        ("blocks-upgrade", "warn"),
    ]
    assert [(pod.name, pod.node) for pod in results["Deployment/o"].pods_on_devices] == [
        ("o-1", "sw-1")
    ]


def test_a_workload_is_judged_with_the_label_that_it_would_get():
    decision = scanned(*family())["Deployment/o"].decision
    assert (by_rules(decision), len(decision.patch)) == ([("pdb-missing", "warn")], 2)
    covered = scanned(*family(), budget(selects="o", maxUnavailable=1))["Deployment/o"]
    assert by_rules(covered.decision) == [("single-replica", "warn")]


def test_pods_of_a_custom_owner_are_one_result_and_finished_pods_are_none():
    pods = [workload("Pod", name, meta=owned_by("Runner", "example.com/v1")) for name in "ab"]
    done = {**workload("Pod", "done"), "status": {"phase": "Succeeded"}}
    assert list(scanned(*pods, done)) == ["Runner/o"]


def stored_pod(node, *written, meta=None):
    """The API server notes who wrote `nodeName`, unless a Binding did."""
    fields = {f"f:{each}": {} for each in ("containers", *written)}
    entries = [{"manager": "kubectl-create", "fieldsV1": {"f:spec": fields}}]
    return workload("Pod", "o", meta={"managedFields": entries, **(meta or {})}, nodeName=node)


def node_name_actions(decision):
    return [action for rule, action in found(decision) if rule == "node-name"]


@pytest.mark.parametrize("action", ["deny", "warn"])
@pytest.mark.parametrize("owner", [None, owned_by("Runner", "example.com/v1")])
def test_a_stored_pod_that_skipped_the_scheduler_is_found(owner, action):
    pod, its_policy = (
        stored_pod("sw-1", "nodeName", meta=owner),
        policy(rules={"node-name": {"action": action}}),
    )
    [result] = scanned(pod, policy=its_policy).values()
    assert node_name_actions(result.decision) == [action]


@pytest.mark.parametrize(
    ("pod", "is_found"),
    [
        (stored_pod("sw-1", "nodeName"), True),
        (stored_pod("sw-1"), False),
        (stored_pod(WORKER["metadata"]["name"], "nodeName"), False),
    ],
)
def test_a_scan_and_an_owners_dry_run_agree_on_a_bare_pods_node_name(pod, is_found):
    asked = validate(pod, pod, snapshot=cluster(device(), WORKER, pod), dry_run=True)
    assert node_name_actions(asked) == ["warn"] * is_found
    assert node_name_actions(scanned(pod)["Pod/o"].decision) == ["deny"] * is_found


def test_each_of_an_operators_objects_is_judged():
    owner = owned_by("Runner", "example.com/v1")
    large = sized(5, workload(name="large", meta=owner, labels={LABEL: "false"}))
    small = workload(name="small", meta=owner, labels={LABEL: "false"}, schedulerName="other")
    assert ("scheduler-name", "deny") in found(scanned(large, small)["Runner/o"].decision)


def test_a_pod_that_claims_an_owner_is_found_if_it_named_its_node():
    *owners, _ = family(labels={LABEL: "false"})
    forged = stored_pod("sw-1", "nodeName", meta=owned_by("ReplicaSet"))
    assert node_name_actions(scanned(*owners, forged)["Deployment/o"].decision) == ["deny"]


@pytest.mark.parametrize(("node", "is_unchecked"), [("sw-1", True), ("worker-1", False)])
def test_with_no_managed_fields_it_is_not_known_whether_a_pod_named_a_device(node, is_unchecked):
    decision = scanned(workload("Pod", "o", nodeName=node))["Pod/o"].decision
    assert node_name_actions(decision) == []
    assert ("node-name" in [each.rule for each in decision.unchecked]) is is_unchecked


def test_a_dry_run_looks_at_a_bounded_number_of_pods():
    deployment, replica_set, _ = family()
    nodes = [device(f"sw-{number}") for number in range(300)]
    pods = [workload("Pod", f"o-{n}", meta=owned_by("ReplicaSet"), nodeName=f"sw-{n}") for n in range(300)]  # fmt: skip
    snapshot = cluster(*nodes, deployment, replica_set, *pods)
    snapshot.fleet_policy = read_fleet_policy(fleet_policy("edge"))
    asked = validate(deployment, deployment, snapshot=snapshot, dry_run=True)
    assert [each.rule for each in asked.unchecked] == ["blocks-upgrade"]
    assert "200 devices" in asked.findings[-1].message
    [result] = scan(Judge(DEFAULT, snapshot, NOW))
    assert (len(result.obstacles), result.decision.unchecked) == (300, ())


def test_the_token_volume_of_a_stored_pod_is_not_its_authors():
    volumes = [{"name": name, "projected": {}} for name in ("kube-api-access-x7k2p", "settings")]
    pod = workload("Pod", "o", nodeName="sw-1", nodeSelector=ON_DEVICES, volumes=volumes)
    snapshot = cluster(device(), pod)
    snapshot.whole_objects["pods", ("edge", "o")] = pod
    [result] = scan(Judge(DEFAULT, snapshot, NOW))
    paths = [each.path for each in result.decision.findings if each.rule == "device-unsupported"]
    assert paths == ["spec.volumes[1]"]


def test_a_pod_that_differs_from_its_template_is_found_and_shares_its_workloads_exception():
    *owners, pod = family(labels={LABEL: "false"})
    pod["spec"]["tolerations"] = [WILDCARD]
    finding, _ = scanned(*owners, pod)["Deployment/o"].decision.findings
    assert finding.message.startswith('spec.tolerations[0] of Pod "o-1" tolerates every taint')
    excepted = policy(exceptions=[exception("a", kinds=["Deployment"], names=["o"])])
    assert scanned(*owners, pod, policy=excepted)["Deployment/o"].decision.allowed


def test_a_pod_whose_node_no_longer_matches():
    result = scanned(*family("worker-1", nodeSelector=ON_DEVICES, labels={LABEL: "false"}))
    assert found(result["Deployment/o"].decision) == [("stale-placement", "warn")]


def test_an_excluded_namespace_meets_no_rule_but_can_block_an_upgrade():
    result = scanned(*family(tolerations=[WILDCARD]), namespace="kube-system")["Deployment/o"]
    assert (found(result.decision), len(result.pods_on_devices)) == (
        [("blocks-upgrade", "warn")],
        1,
    )


def test_a_node_that_contradicts_the_description():
    odd = device("sw-9")
    odd["metadata"]["labels"] |= ON_LINUX
    [finding] = scanned(odd)["Node/sw-9"].decision.findings
    assert "has the label kubernetes.io/os" in finding.message


def test_expired_and_unused_exceptions():
    exceptions = [
        exception("used", names=["o"]),
        exception("unused", names=["gone"]),
        exception("expired", "2020-01-01"),
        exception("by-caller", users=["ci"]),
    ]
    results = scanned(*family(tolerations=[WILDCARD]), policy=policy(exceptions=exceptions))
    assert {
        name: found(each.decision) for name, each in results.items() if "Exception" in name
    } == {
        "Exception/unused": [("exception-unused", "warn")],
        "Exception/expired": [("exception-expired", "warn")],
        "Exception/by-caller": [],
    }
    assert results["Exception/by-caller"].decision.unchecked


def test_an_exception_that_a_scan_cannot_see_in_use_is_not_called_unused():
    for_budgets = {**exception("a", kinds=["PodDisruptionBudget"]), "rules": ["pdb-never-evicts"]}
    decision = scanned(policy=policy(exceptions=[for_budgets]))["Exception/a"].decision
    assert (found(decision), len(decision.unchecked)) == ([], 1)


def test_a_finished_job_needs_no_node():
    assert found(scanned(workload("Job", nodeSelector={"gone": "x"}))["Job/web"].decision) == []


def test_a_scan_in_steps_outlasts_a_snapshot_that_changes_between_them():
    pods = [workload("Pod", f"p-{n}", nodeName="sw-1") for n in range(1200)]
    snapshot = cluster(device(), *pods, namespace="edge")
    steps = scan_in_steps(Judge(DEFAULT, snapshot, NOW))
    assert [next(steps), next(steps)] == [None, None]
    for number in range(600, 1200):
        snapshot.put(ResourceKind.PODS, ("edge", f"p-{number}"), None)
    assert {each.request.name for each in steps if each} == {f"p-{n}" for n in range(600)}


def test_a_scan_is_freed_without_the_cycle_collector():
    """The server seldom runs that in full, so each scan's memory would add to the last one's."""
    labels = {LABEL: "true"}
    snapshot = cluster(device(), device("sw-2"), *family(nodeSelector=ON_DEVICES, labels=labels))
    snapshot.whole_objects.clear()
    gc.disable()
    try:
        judge = Judge(DEFAULT, snapshot, NOW)
        [result] = scan(judge)
        kept = [weakref.ref(each) for each in (judge, *judge._forecasters.values())]
        del judge
        assert [each() for each in kept] == [None, None]
    finally:
        gc.enable()
    assert "device-unsupported" in {each.rule for each in result.decision.unchecked}
