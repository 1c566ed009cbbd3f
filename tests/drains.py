"""Fleets with Pods on them, for tests of what a drain would really do."""

from tests.build import LABEL, NOW, ON_DEVICES, budget, cluster, device, sized, workload
from tests.fleet import HEALTHY, rollout, switch
from webhook.core.cvk.campaigns import targets_of
from webhook.core.forecast.campaign import CampaignPlay
from webhook.core.forecast.device import Forecaster
from webhook.core.forecast.progress import progress_of
from webhook.core.kube.cvk_objects import read_fleet_policy
from webhook.core.kube.rollouts import read_rollout
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import DrainTerms
from webhook.core.model.readings import Fetched, Reading
from webhook.lab.cvk import fleet_policy

ZONE = "topology.kubernetes.io/zone"
DRAIN = {
    "namespaces": ["edge"],
    "maxPods": 32,
    "timeoutSeconds": 600,
    "maxTerminationGraceSeconds": 30,
}


def switches(*zones, **labels):
    """`sw-1` and on, each with 2 GiB. Each label has a value for every one of them."""
    made = []
    for index, zone in enumerate(zones):
        node, cisco = device(f"sw-{index + 1}", zone=zone), switch(f"sw-{index + 1}")
        node["metadata"]["labels"] |= {key: values[index] for key, values in labels.items()}
        cisco["metadata"]["labels"][ZONE] = zone
        made += [node, cisco]
    return made


def asking(memory, **more):
    return [
        {
            "name": "main",
            "image": "flash:a.tar",
            "resources": {"requests": {"memory": f"{memory}Mi"}},
            **more,
        }
    ]


def app(name, *nodes, memory=0, **pod):
    """A drainable Deployment with a Pod on each of the switches with these numbers. 0 is Pending."""
    keys = {"labels": {LABEL: "true"}, "nodeSelector": ON_DEVICES, **pod}
    keys |= {"containers": asking(memory)} if memory else {}

    def owned(kind, owner):
        reference = {"apiVersion": "apps/v1", "kind": owner, "name": name, "controller": True}
        return workload(kind, name, meta={"ownerReferences": [reference]}, **keys)

    made = [
        sized(len(nodes), each)
        for each in (workload(name=name, **keys), owned("ReplicaSet", "Deployment"))
    ]
    made.append({**budget(name, name, maxUnavailable=1), "status": dict(HEALTHY)})
    for index, number in enumerate(nodes):
        made.append(each := owned("Pod", "ReplicaSet"))
        each["metadata"]["name"] += f"-{index}"
        each["spec"] |= {"nodeName": f"sw-{number}"} if number else {}
        each["status"] = {"phase": "Running" if number else "Pending"}
    return made


def in_namespace(namespace, objects):
    return [{**each, "metadata": each["metadata"] | {"namespace": namespace}} for each in objects]


def forecaster(objects, terms, admin=None, **fetched):
    snapshot = cluster(*objects)
    readings = dict.fromkeys(snapshot.records[ResourceKind.DEVICES], Reading())
    return Forecaster(
        snapshot,
        Fetched(readings, read_fleet_policy(admin or fleet_policy("edge")), **fetched),
        terms,
        NOW,
    )


def drain(*objects, terms=DrainTerms(), **fetched):  # noqa: B008
    """The forecast of `sw-1`."""
    made = forecaster(objects, terms, **fetched)
    [result] = made.forecasts([made.snapshot.records[ResourceKind.DEVICES]["edge", "sw-1"]])
    return result


def campaign_manifest(at_once=1, drain=DRAIN, **plan):
    made = rollout(drain)
    made["spec"]["plan"] |= {
        "budgets": {"maxUnavailable": at_once, "maxConcurrentTransfers": at_once},
        **plan,
    }
    return made


def play(objects, manifest=None, admin=None):
    planned = read_rollout(manifest or campaign_manifest())
    made = forecaster(objects, planned.drain, admin)
    targets = targets_of(planned, "edge", made.snapshot)
    made.progress = progress_of(planned, targets, made.snapshot)
    return CampaignPlay(made, targets, planned, planned.budgets).run()


def limit_range(**entry):
    spec = {"limits": [{"type": "Container", **entry}]}
    return {
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "defaults"},
        "spec": spec,
    }


def quota(hard, **spec):
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "share"},
        "spec": {"hard": hard, **spec},
    }
