"""The placement model against the real kube-scheduler. CVK_GUARD_CASES sets how many pairs run."""

import os
from collections import Counter

import pytest

from tests.build import DEFAULT, GUARD, HOSTNAME, NOW, REQUIRED, device, sized, workload
from tests.e2e.kube import Namespace
from tests.e2e.oracle import running_oracle
from tests.e2e.random_placement import NAMESPACES, PRIORITY_CLASSES, RUNTIME_CLASS, ZONE, Dice
from webhook.core.engine.explain import explain
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.workload import read_workload
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.lab.nodes import ordinary_node
from webhook.lab.processes import wait_for

PAIRS = int(os.environ.get("CVK_GUARD_CASES", "200"))
PROBES = 10
OWN = {"matchLabels": {"app": "web"}}


@pytest.fixture(scope="module")
def running(programs):
    with running_oracle(programs) as oracle:
        for name, labels in NAMESPACES.items():
            oracle.lab.add_namespace(name, labels)
        for each in PRIORITY_CLASSES:
            oracle.api.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", each)
        oracle.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", RUNTIME_CLASS)
        yield oracle


@pytest.fixture
def oracle(running):
    yield running
    running.api.call("DELETE", "/apis/apps/v1/namespaces/red/deployments")
    wait_for("the ReplicaSets to go", lambda: not Namespace(running.lab, "red").replica_sets())
    running.clear(*NAMESPACES)


def explained(manifest, snapshot):
    """From the manifest as written, so that our defaults are tested too."""
    kind = KINDS[manifest["apiVersion"].rpartition("/")[0], manifest["kind"]]
    namespace = manifest["metadata"].get("namespace", "red")
    return explain(read_workload(kind, manifest), namespace, DEFAULT, snapshot, NOW)


def host_ports(spec):
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    ports = (port for each in containers for port in each.get("ports", ()))
    return {(spec["nodeName"], port["hostPort"]) for port in ports}


def populate(oracle, dice):
    oracle.add_nodes([dice.node(name) for name in dice.names])
    taken = set()
    for number in range(dice.randint(0, 10)):
        pod = oracle.create_pod(dice.resident(f"resident-{number}"))
        meta, ports = pod["metadata"], host_ports(pod["spec"])
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        if dice.chance(0.1):
            # The scheduler would forget that the other Pod has the port too. No kubelet runs both.
            if not ports & taken:
                oracle.api.call("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})
        elif dice.chance(0.1):
            oracle.api.call("DELETE", path)
        taken |= ports
    oracle.catch_up(dice.names[0])


def test_each_nodes_verdict_is_the_schedulers(oracle):
    is_current = int(oracle.api.get("/version")["minor"]) >= 34
    seen = Counter()
    for seed in range(PAIRS // PROBES):
        dice = Dice(seed, is_current)
        populate(oracle, dice)
        snapshot = oracle.snapshot()
        # Only the last may preempt, since that changes the cluster.
        probes = [dice.probe(f"probe-{n}", may_preempt=n == PROBES - 1) for n in range(PROBES)]
        verdicts = [oracle.verdict(each) for each in list(map(oracle.create_pod, probes[:-1]))]
        verdicts.append(oracle.verdict(oracle.create_pod(probes[-1])))
        for probe, (passed, pod) in zip(probes, verdicts, strict=True):
            ours = explained(probe, snapshot)
            context = (seed, probe, ours.nodes, pod["status"])
            assert {node.name for node in ours.nodes if node.feasible} == passed, context
            question = PlacementCase(
                read_workload(KINDS["", "Pod"], probe),
                probe["metadata"]["namespace"],
                snapshot,
                DEFAULT.devices,
            )
            sure = {node.name for node in snapshot.node_table.members(question.surely_feasible)}
            assert sure <= passed, context
            seen.update("fits" if node.feasible else "does not fit" for node in ours.nodes)
            if not passed:
                freed = {node.name for node in ours.nodes if node.preempts is not None}
                assert pod["status"].get("nominatedNodeName") in (freed or {None}), context
                seen["preempts"] += bool(freed)
                message = pod["status"]["conditions"][0]["message"]
                if is_current:
                    assert message.startswith(ours.summary), (message, ours.summary, *context)
                seen["same summary"] += message.startswith(ours.summary)
                seen["no node"] += 1
        oracle.clear(*NAMESPACES)
    print(dict(seen))
    assert min(seen[key] for key in ("fits", "does not fit", "preempts", "same summary")) > 0


def workers(cpu="8"):
    nodes = [ordinary_node(name) for name in ("worker-1", "worker-2", "control-plane")]
    nodes[2]["spec"]["taints"] = [
        {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    ]
    for node in nodes:
        node["status"]["allocatable"] = node["status"]["capacity"] = {"pods": "110", "cpu": cpu}
    return nodes


def spread(key, **keys):
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": OWN}
    return {"topologySpreadConstraints": [{"topologyKey": key, **hard, **keys}]}


def placed(ns, replicas):
    """The Nodes of the bound Pods, once the scheduler has tried every one."""

    def tried():
        pods = ns.pods("web")
        return (
            pods
            if len(pods) == replicas and all(pod["status"].get("conditions") for pod in pods)
            else None
        )

    return [
        pod["spec"]["nodeName"]
        for pod in wait_for("the scheduler", tried)
        if "nodeName" in pod["spec"]
    ]


@pytest.mark.parametrize(
    ("replicas", "pod", "fit"),
    [
        (5, spread(HOSTNAME), 2),
        (5, spread(HOSTNAME, nodeTaintsPolicy="Honor"), 5),
        (
            3,
            {
                "affinity": {
                    "podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": OWN}]}
                }
            },
            2,
        ),
    ],
    ids=["spread", "spread-honouring-taints", "anti-affinity"],
)
def test_how_many_replicas_fit_beside_a_tainted_control_plane(oracle, replicas, pod, fit):
    oracle.add_nodes(workers())
    ns, manifest = Namespace(oracle.lab, "red"), sized(replicas, workload(**pod))
    assert explained(manifest, oracle.snapshot()).replicas.fit == fit
    ns.create(manifest)
    assert len(placed(ns, replicas)) == fit
    # Its own Pods are not counted against it.
    assert explained(manifest, oracle.snapshot()).replicas.fit == fit


def test_a_high_priority_pod_fits_on_full_workers_by_preempting_one(oracle):
    oracle.add_nodes(workers("2"))
    ns = Namespace(oracle.lab, "red")
    one_cpu = {"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "1"}}}]}
    for number in range(4):
        ns.create(
            workload(
                "Pod",
                f"old-{number}",
                nodeName=f"worker-{1 + number % 2}",
                terminationGracePeriodSeconds=0,
                **one_cpu,
            )
        )
    urgent = workload("Pod", priorityClassName="high", **one_cpu)
    ours = explained(urgent, oracle.snapshot())
    assert (ours.schedulable, [node.preempts for node in ours.nodes]) == (True, [None, 1, 1])
    assert not explained(
        workload("Pod", priorityClassName="polite", **one_cpu), oracle.snapshot()
    ).schedulable
    oracle.catch_up("control-plane")
    ns.create(urgent)
    wait_for("the preemption", lambda: "nodeName" in ns.pods("web")[0]["spec"])
    assert len(ns.pods()) == 4


def test_two_one_node_zones_schedule_and_leave_no_replacement(oracle):
    oracle.add_nodes([device("sw-1", zone="a"), device("sw-2", zone="b")])
    ns, manifest = Namespace(oracle.lab, "red"), sized(2, workload(**spread(ZONE, minDomains=2)))
    ours = explained(manifest, oracle.snapshot())
    assert (ours.replicas.zones, [each.rule for each in ours.findings]) == (
        {"a": 1, "b": 1},
        ["no-replacement"],
    )
    ns.create(manifest)
    assert sorted(placed(ns, 2)) == ["sw-1", "sw-2"]
    oracle.api.call("PATCH", "/api/v1/nodes/sw-1", {"spec": {"taints": [GUARD]}})
    wait_for(
        "the taint",
        lambda: (
            len(
                oracle.verdict(
                    ns.create(
                        workload("Pod", meta={"name": "", "generateName": "probe-"}, name="x")
                    )
                )[0]
            )
            == 1
        ),
    )
    ns.kubectl("delete", "pod", "--field-selector=spec.nodeName=sw-1", "--force")
    assert placed(ns, 2) == ["sw-2"]
