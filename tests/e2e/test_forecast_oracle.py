"""The forecast against drains that are played on the real scheduler, controllers and Eviction API."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.build import LABEL, budget, workload
from tests.command import cvk_guard
from tests.drains import asking, limit_range, quota
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.random_fleets import RandomFleet
from webhook.lab import cvk, nodes
from webhook.lab.campaign import Campaign
from webhook.lab.control_plane import ADMIN
from webhook.lab.processes import wait_for

FLEETS = int(os.environ.get("CVK_GUARD_FLEETS", "12"))
CAMPAIGNS = int(os.environ.get("CVK_GUARD_CAMPAIGNS", "4"))
AT_ONCE = 12
pytestmark = pytest.mark.timeout(300 + 10 * (FLEETS + 3 * CAMPAIGNS))


@pytest.fixture(scope="module")
def lab(programs):
    with clean_lab(programs) as running:
        cvk.install_crds(running.admin)
        running.admin.call("DELETE", "/api/v1/nodes")
        yield running


def forecast(lab, *arguments, user=ADMIN, **keys):
    flags = ("--kubeconfig", lab.control_plane.kubeconfig(user), "-o", "json")
    return json.loads(cvk_guard("forecast", *arguments, *flags, **keys).stdout)


def allow_drains(lab, namespaces):
    policy, path = cvk.fleet_policy(*namespaces), "/api/v1/namespaces/default/configmaps"
    if lab.admin.find(own := f"{path}/{policy['metadata']['name']}"):
        lab.admin.call("DELETE", own)
    lab.admin.call("POST", path, policy)


def in_batches(lab, count, said_and_played, *, is_a_campaign):
    """Counts each forecast's outcome with whether the real one finished."""
    tally = Counter()
    for start in range(0, count, AT_ONCE):
        seeds = range(start, min(count, start + AT_ONCE))
        fleets = [RandomFleet(lab.admin, seed, is_a_campaign=is_a_campaign) for seed in seeds]
        allow_drains(lab, [each.name for each in fleets])
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(RandomFleet.create, fleets))
            for each in fleets:
                wait_for(f"{each.name} to settle", each.has_settled)
                each.open_the_empty_device()
            for fleet, said, stall in zip(fleets, *said_and_played(fleets, pool), strict=True):
                finished = stall is None
                assert said["outcome"] not in (
                    ("stalls", "blocked") if finished else ("completes",)
                ), (fleet.name, said, stall)
                tally[said["outcome"], "finished" if finished else "stalled"] += 1
            list(pool.map(RandomFleet.delete, fleets))
    finished = sum(n for (_, how), n in tally.items() if how == "finished")
    print(f"\n{count} played, {finished} finished: {sorted(tally.items())}")
    # A campaign has more choices of the scheduler's that would fail, and that it happens not to make.
    share = 0.5 if count < 40 else 0.75 if is_a_campaign else 0.85
    assert tally["completes", "finished"] >= share * finished > 0
    # The fleets must be tight enough to show something. A handful can all finish by chance.
    most = 0.9 if count < 40 else 0.8 if is_a_campaign else 0.72
    assert count < 12 or finished <= most * count


def test_single_drains(lab):
    def said_and_played(fleets, pool):
        devices = forecast(lab, "--workloads=Drain", *(each.busiest for each in fleets))["devices"]
        return devices, pool.map(RandomFleet.play_one, fleets)

    in_batches(lab, FLEETS, said_and_played, is_a_campaign=False)


def test_campaigns(lab):
    held = Counter()

    def said_of(fleets):
        return [forecast(lab, "--rollout=-", stdin=each.rollout())["campaign"] for each in fleets]

    def said_and_played(fleets, pool):
        said, stalls = said_of(fleets), list(pool.map(RandomFleet.play_campaign, fleets))
        # Those that are still whole are played again, with as many out as is called safe.
        whole = [each for each, stall in zip(fleets, stalls, strict=True) if stall is None]
        for each in whole:
            wait_for(f"{each.name} to settle", each.has_settled)
        for each, again in zip(whole, said_of(whole), strict=True):
            each.at_once = again["safeConcurrency"]
        safe = [each for each in whole if each.at_once > 1]
        for each, stall in zip(safe, pool.map(RandomFleet.play_campaign, safe), strict=True):
            assert stall is None, (each.name, each.at_once)
            held[each.at_once] += 1
        return said, stalls

    in_batches(lab, CAMPAIGNS, said_and_played, is_a_campaign=True)
    print(f"Played again at the number that was called safe: {sorted(held.items())}")
    assert held or CAMPAIGNS < 12


def named(api_version, kind, name, **keys):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **keys}


ACCOUNT = named("v1", "ServiceAccount", "app")
PRIORITY = named("scheduling.k8s.io/v1", "PriorityClass", "app", value=1)
RESTRICTED = ("label", "namespace", "NAME", "pod-security.kubernetes.io/enforce=restricted")
GATED = {"spec": {"schedulingGates": [{"name": "example.com/a"}]}}
# What the app needs, what happens after it has started, the outcome, and that with no dry run.
AFTERWARDS = {
    "nothing": ([], {}, [], "completes", "completes"),
    "default-cpu": ([], {}, [limit_range(defaultRequest={"cpu": "100m"})], "stalls", "stalls"),
    "low-limit": ([], {}, [limit_range(default={"memory": "10Mi"})], "stalls", "stalls"),
    "needs-a-request": ([], {}, [quota({"requests.cpu": "4"})], "stalls", "stalls"),
    "full-quota": ([], {}, [quota({"pods": "1"})], "completes", "completes"),
    "lowered-quota": ([], {}, [quota({"memory": "50Mi"})], "stalls", "stalls"),
    "pod-security": ([], {}, [RESTRICTED], "stalls", "completes"),
    "account": ([ACCOUNT], {"spec": {"serviceAccountName": "app"}}, [("delete", "serviceaccount/app")], "stalls", "stalls"),
    "priority": ([PRIORITY], {"spec": {"priorityClassName": "app"}}, [("delete", "priorityclass/app")], "stalls", "stalls"),
    "gate": ([], GATED, [], "stalls", "stalls"),
    "finalizer": ([], {"metadata": {"finalizers": ["example.com/a"]}}, [], "stalls", "stalls"),
    "paused": ([], {}, [("rollout", "pause", "deployment/web")], "completes", "completes"),
    "paused-midway": ([], {}, [("rollout", "pause", "deployment/web"), ("set", "image", "deployment/web", "main=b")], "stalls", "stalls"),
}  # fmt: skip


def start_an_app(lab, name):
    """On two devices of its own. Gives the one that it runs on."""
    needs, template, changes, *_ = AFTERWARDS[name]
    ns = Namespace(lab, name)
    for device in (f"{name}-1", f"{name}-2"):
        nodes.add_node(lab.admin, nodes.device_node(device, name))
    app = workload(
        labels={LABEL: "true"},
        nodeSelector={"topology.kubernetes.io/zone": name},
        containers=asking(100),
    )
    for key, added in template.items():
        app["spec"]["template"][key] |= added
    ns.apply(*needs, app, budget(maxUnavailable=1), user=ADMIN)
    if template is GATED:
        [pod] = wait_for("the gated Pod", ns.pods)
        lab.admin.call(
            "PATCH",
            f"{ns.path('v1', 'Pod')}/{pod['metadata']['name']}",
            {"spec": {"schedulingGates": None}},
        )
    [pod] = ns.running()
    for each in changes:
        if isinstance(each, dict):
            made = ns.create(each)
            if each["kind"] == "ResourceQuota":
                path = f"{ns.path('v1', 'ResourceQuota')}/{made['metadata']['name']}"
                wait_for(
                    "the quota's status",
                    lambda path=path: lab.admin.get(path)["status"].get("used"),
                )
        else:
            ns.kubectl(*(word.replace("NAME", name) for word in each), user=ADMIN)
    pdb = f"{ns.path('policy/v1', 'PodDisruptionBudget')}/web"
    wait_for("the PDB", lambda: lab.admin.get(pdb)["status"]["disruptionsAllowed"])
    wait_for(
        "the status",
        lambda: (
            (d := ns.deployment())["status"]["observedGeneration"] == d["metadata"]["generation"]
        ),
    )
    return pod["spec"]["nodeName"]


def test_what_changed_after_an_app_started(lab):
    allow_drains(lab, AFTERWARDS)
    with ThreadPoolExecutor(len(AFTERWARDS)) as pool:
        devices = list(pool.map(lambda name: start_an_app(lab, name), AFTERWARDS))
        with_dry_runs, without = (
            forecast(lab, "--workloads=Drain", *devices, *flags)["devices"]
            for flags in ([], ["--no-dry-run"])
        )
        stalls = list(pool.map(lambda device: Campaign(lab.admin, [device]).run(), devices))
    seen = {
        name: (one["outcome"], other["outcome"], "stalls" if stall else "completes")
        for name, one, other, stall in zip(AFTERWARDS, with_dry_runs, without, stalls, strict=True)
    }
    assert seen == {name: (each[3], each[4], each[3]) for name, each in AFTERWARDS.items()}
    qualified = [
        any(entry["rule"] == "admission" for entry in each["unchecked"])
        for each in (with_dry_runs[0], without[6])
    ]
    assert qualified == [False, True]
