"""The first fix of each rule about the cluster, and of each obstacle to a drain, is followed.

`test_fixes.py` has the rules that read the manifest alone, and `test_fence.py` the fence.
"""

import copy
import json
import re
import shlex
from datetime import UTC, datetime

import pytest
import yaml

from tests.build import (
    DEFAULT,
    LABEL,
    ON_DEVICES,
    REQUIRED,
    SCRATCH,
    TERM,
    WILDCARD,
    autoscaler,
    binding,
    budget,
    sized,
    template_of,
    workload,
)
from tests.drains import ZONE, asking
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from webhook.cli.common import Kubeconfig
from webhook.cli.live import read_cluster
from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan
from webhook.core.forecast.device import Forecaster
from webhook.core.forecast.fleet import all_devices
from webhook.core.model.cvk import DrainTerms
from webhook.core.model.obstacles import Reason
from webhook.core.model.paths import parse_path, value_at
from webhook.core.model.readings import Fetched
from webhook.core.rules.registry import RULES
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.lab import cvk
from webhook.lab.control_plane import ADMIN
from webhook.lab.processes import LabError, wait_for

SETTINGS = "/api/v1/namespaces/cvk-system/configmaps"
PDB = budget(maxUnavailable=1)
SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"]}  # fmt: skip


def web(kind="Deployment", replicas=1, spec=None, template=None, **pod):
    made = workload(kind, **{"labels": {LABEL: "true"}, "nodeSelector": ON_DEVICES, **pod})
    template_of(made)["metadata"] |= template or {}
    made["spec"] |= spec or {}
    return sized(replicas, made)


class Scene:
    def __init__(self, lab, manifest, others):
        self.ns, self.manifest, self.terms = Namespace(lab), copy.deepcopy(manifest), DrainTerms()
        self.pod = template_of(self.manifest)["spec"]
        self.allow(self.ns.name)
        self.ns.apply(*others, manifest)

    def allow(self, *namespaces, **caps):
        settings = cvk.fleet_policy(*namespaces, **caps)
        self.ns.lab.run(
            "kubectl", "apply", "-n", "cvk-system", "-f", "-", stdin=json.dumps(settings)
        )

    def said(self):
        """By rule and by reason, the message and the fix."""
        snapshot = read_cluster(Kubeconfig(str(self.ns.lab.control_plane.kubeconfig(ADMIN))))
        now = datetime.now(UTC)
        judged = scan(Judge(DEFAULT, snapshot, now, checks_drains=False), self.ns.name)
        rules = {f"[{e.rule}]": (e.message, e.fix) for one in judged for e in one.decision.findings}
        forecaster = Forecaster(
            snapshot, Fetched(fleet_policy=snapshot.fleet_policy), self.terms, now
        )
        devices = forecaster.forecasts(all_devices(snapshot, DEFAULT.devices))
        return rules | {e.reason: (e.message, e.fix) for one in devices for e in one.causes}

    def kubectl(self, command):
        self.ns.kubectl(*shlex.split(command))

    def follow(self, message, fix):
        way = re.split(r", or |\. (?=[A-Z`])|, and then ", fix.removesuffix("."))[0]
        before, labels = (
            copy.deepcopy(self.manifest),
            template_of(self.manifest)["metadata"]["labels"],
        )
        if command := re.fullmatch("kubectl (.*)|resume it with `kubectl (.*)`", way):
            self.kubectl(command[1] or f"{command[2]} deploy/web")
        elif selector := re.search(r"keep it off devices with nodeSelector (.*)", way):
            self.pod["nodeSelector"] = yaml.safe_load(selector[1])
        elif way == "make maxUnavailable: 1 the PDB's only limit":
            self.ns.send("replace", PDB)
        elif way == "create one that selects it, with maxUnavailable: 1":
            self.ns.apply(PDB)
        elif way in ("delete all but one", "keep one"):
            self.kubectl("delete pdb/second")
        elif size := re.fullmatch(r"set minReplicas to (\d) or more", way):
            self.ns.apply(autoscaler(minReplicas=int(size[1])))
        elif way in ("add a replica", "set replicas to 2 or more"):
            self.manifest["spec"]["replicas"] = 2
        elif way == "get its Pods ready":
            self.pod["containers"] = asking(100)
            self.manifest["spec"]["strategy"] = {"type": "Recreate", "rollingUpdate": None}
        elif way == "run fewer":
            self.manifest["spec"]["replicas"] = 1
        elif way == "loosen its placement" or "nodeSelector" in way:
            self.pod["nodeSelector"] = ON_DEVICES
        elif meant := re.fullmatch(r'use the nearest that a Node has, "(.*)"', way):
            self.pod["nodeSelector"] = {ZONE: meant[1]}
        elif "allowedNamespaces" in way:
            self.allow(self.ns.name)
        elif way == "enable it in CVK's chart":
            self.allow(self.ns.name, enabled=True)
        elif way == "have the campaign use the Drain policy":
            self.terms = DrainTerms()
        elif way in ("raise drain.maxPods", "change the plan"):
            self.terms = DrainTerms(max_pods=32)
        elif way.startswith(f'set {LABEL}: "true"'):
            labels[LABEL] = "true"
        elif way == "run it as a Deployment":
            self.ns.send("delete", self.manifest)
            self.manifest["kind"] = "Deployment"
            del self.manifest["spec"]["serviceName"]
        elif way == "lower minReadySeconds":
            self.manifest["spec"]["minReadySeconds"] = 0
        elif way == "create it":
            self.kubectl(
                f"create serviceaccount {re.search(r'ServiceAccount (.*) does', message)[1]}"
            )
        elif way == "remove the finalizer from the template and the Pods":
            del template_of(self.manifest)["metadata"]["finalizers"]
            self.ns.apply(self.manifest)
            for name in self.ns.kubectl("get", "pods", "-o=name").stdout.split():
                self.kubectl(
                    f"""patch {name} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"""
                )
        elif way == "remove schedulingGates from the template":
            del self.pod["schedulingGates"]
        elif way == "finish the rollout" and "matchLabelKeys" in fix:
            del self.pod["topologySpreadConstraints"][0]["matchLabelKeys"]
        else:
            assert way.startswith("remove "), f"cannot follow: {way}"
            steps = parse_path(re.search(r"spec\.template\.spec\.\S+", message)[0])
            del value_at(self.manifest, steps[:-1])[steps[-1]]
        if self.manifest != before:
            self.ns.apply(self.manifest)


def setting(terms):
    return lambda scene: setattr(scene, "terms", terms)


def bind_by_hand(scene):
    [pod] = wait_for("its Pod", scene.ns.pods)
    name = pod["metadata"]["name"]
    scene.ns.lab.admin.call(
        "POST", f"{scene.ns.path('v1', 'Pod')}/{name}/binding", binding("sw-1", name)
    )


def open_the_gate(scene):
    [pod] = wait_for("its Pod", scene.ns.pods)
    scene.kubectl(
        f"""patch pod/{pod["metadata"]["name"]} --type=merge -p '{{"spec":{{"schedulingGates":null}}}}'"""
    )


def once_it_runs(*commands):
    def run(scene):
        scene.ns.running()
        for each in commands:
            scene.kubectl(each)

    return run


ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}}
IN_ONE_ZONE = {ZONE: "west-b"}
# What is found, the workload, what stands beside it, and what happens after that.
CASES = [
    ("[pdb-never-evicts]", web(), [budget(maxUnavailable=0)], None),
    ("[pdb-no-headroom]", web(), [budget(minAvailable=1)], None),
    ("[pdb-no-headroom]", web(replicas=2), [budget(minAvailable=1), autoscaler()], None),
    ("[pdb-missing]", web(), [], None),
    ("[pdb-missing]", workload(), [], None),
    ("[pdb-overlap]", web(), [PDB, budget("second", maxUnavailable=1)], None),
    ("[single-replica]", web(labels={}), [PDB], None),
    ("[namespace-not-drained]", web(), [PDB], lambda scene: scene.allow("other")),
    ("[unschedulable]", web(nodeSelector={**ON_DEVICES, "disk": "ssd"}), [PDB], None),
    ("[no-replacement]", web(nodeSelector=IN_ONE_ZONE), [PDB], None),
    ("[placement-mistake]", web(nodeSelector={ZONE: "wets-a"}), [PDB], None),
    (Reason.POD_RUNNING, web(), [PDB], setting(None)),
    (Reason.NAMESPACE_NOT_ALLOWED, web(), [PDB], lambda scene: scene.allow("other")),
    (Reason.DRAIN_DISABLED, web(), [PDB], lambda scene: scene.allow(enabled=False)),
    (Reason.CAMPAIGN_INVALID, web(), [PDB], setting(DrainTerms(max_pods=99))),
    (Reason.TOO_MANY_PODS, web(replicas=4), [PDB], setting(DrainTerms(max_pods=1))),
    (Reason.NOT_DRAIN_SAFE, web(labels={}), [PDB], None),
    (Reason.SCHEDULER_NAME, web(schedulerName="other"), [PDB], bind_by_hand),
    (Reason.NODE_NAME, web(nodeName="sw-1"), [PDB], None),
    (Reason.REQUIRED_POD_AFFINITY, web(affinity={"podAntiAffinity": {REQUIRED: [TERM]}}), [PDB], None),
    (Reason.GUARD_TOLERATION, web(tolerations=[WILDCARD]), [PDB], None),
    (Reason.VOLUME, web(volumes=SCRATCH), [PDB], None),
    (Reason.OWNER_KIND, web("StatefulSet"), [PDB], None),
    (Reason.PLACEMENT_DIFFERS, web(topologySpreadConstraints=[SPREAD]), [PDB], None),
    (Reason.NO_REPLACEMENT, web(nodeSelector=IN_ONE_ZONE), [PDB], None),
    (Reason.PDB_MISSING, web(), [], None),
    (Reason.PDB_OVERLAP, web(), [PDB, budget("second", maxUnavailable=1)], None),
    (Reason.PDB_UNHEALTHY, web(), [budget(maxUnavailable=0)], once_it_runs("wait pdb/web --for=jsonpath={.status.currentHealthy}=1")),
    (Reason.PDB_UNHEALTHY, web(), [budget(minAvailable=1)], once_it_runs("wait pdb/web --for=jsonpath={.status.currentHealthy}=1")),
    (Reason.NOT_CREATED, web(serviceAccountName="web"), [PDB, ACCOUNT], once_it_runs("delete sa/web")),
    (Reason.GATED, web(schedulingGates=[{"name": "hold"}]), [PDB], open_the_gate),
    (Reason.FINALIZER, web(template={"finalizers": ["example.com/hold"]}), [PDB], None),
    (Reason.TOO_SLOW, web(spec={"minReadySeconds": 9000, "progressDeadlineSeconds": 9001}), [PDB], None),
    (Reason.OWNER_SHORT, web(replicas=4, containers=asking(1500)), [budget(maxUnavailable=2)], once_it_runs("wait pdb/web --for=jsonpath={.status.currentHealthy}=3")),
    (Reason.ROLLING_OUT, web(), [PDB], once_it_runs("rollout pause deploy/web", "set image deploy/web main=flash:b.tar")),
]  # fmt: skip


@pytest.fixture(scope="module")
def lab(programs):
    with clean_lab(programs) as running:
        running.admin.call("POST", "/api/v1/namespaces", {"metadata": {"name": "cvk-system"}})
        yield running


def test_each_rule_about_budgets_or_nodes_has_a_case():
    rules = {f"[{e.id}]" for e in RULES.values() if e.case in (PdbCase, PlacementCase)}
    assert rules <= {found for found, *_ in CASES}


@pytest.mark.parametrize(("found", "manifest", "others", "then"), CASES, ids=[e[0] for e in CASES])
def test_the_first_fix_makes_it_go(lab, found, manifest, others, then):
    if found is Reason.PLACEMENT_DIFFERS and int(lab.admin.get("/version")["minor"]) < 34:
        pytest.skip("Only since 1.34 does the API server merge matchLabelKeys into a Pod's spread.")
    scene = Scene(lab, manifest, others)
    try:
        if then:
            then(scene)
        scene.follow(*wait_for(found, lambda: scene.said().get(found)))
        if scene.manifest["spec"]["template"]["spec"] != manifest["spec"]["template"]["spec"]:
            # Between the old Pods and the new, there is nothing to find.
            scene.ns.rolled_out()
        wait_for("it to go", lambda: found not in scene.said(), timeout=20)
    except LabError as error:
        error.add_note(str(scene.said()))
        raise
    finally:
        scene.ns.delete()
