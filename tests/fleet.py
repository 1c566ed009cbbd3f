"""Running workloads and CVK's objects, for tests of forecasts and device operations."""

import copy
import uuid

import yaml

from tests.build import EXAMPLES, LABEL, ON_DEVICES, budget, workload
from webhook.devices import iosxe_replies as replies
from webhook.lab import device_replies
from webhook.lab.cvk import cisco_device

OPS = "ops.cisco.vk/v1alpha1"
HEALTHY = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 1, "desiredHealthy": 0, "expectedPods": 1}  # fmt: skip


def uid_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def _owned(manifest, owner):
    reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True}
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    manifest["metadata"]["ownerReferences"] = [reference | named]


def running(name="web", node="sw-1", **pod):
    """A drainable Deployment with its ReplicaSet, Pod and budget, by kind."""
    keys = {"labels": {LABEL: "true"}, "nodeSelector": ON_DEVICES, **pod}
    made = {kind: workload(kind, name, **keys) for kind in ("Deployment", "ReplicaSet", "Pod")}
    for kind, manifest in made.items():
        manifest["metadata"]["uid"] = uid_of(name if kind == "Pod" else kind + name)
    _owned(made["ReplicaSet"], made["Deployment"])
    _owned(made["Pod"], made["ReplicaSet"])
    made["Pod"]["spec"]["nodeName"] = node
    made["Pod"]["status"] = {"phase": "Running"}
    made["Budget"] = {**budget(name, name, maxUnavailable=1), "status": dict(HEALTHY)}
    made["Budget"]["metadata"]["generation"] = 1
    return made


def changed(objects, changes):
    """Each key is `Kind.path.to.field`, or a bare kind to leave out."""
    objects = copy.deepcopy(objects)
    for path, value in changes.items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        parent = objects
        for step in steps:
            parent = parent[step]
        parent[last] = value
    return [each for each in objects.values() if each]


def switch(name="sw-1", **spec):
    made = cisco_device(name, 443)
    made["spec"] |= spec
    return made


def action(kind="Reboot", device="sw-1", arguments=None, **metadata):
    asked = {"kind": kind, kind[:1].lower() + kind[1:]: arguments or {}}
    spec = {"deviceRef": {"name": device}, "confirm": device, "action": asked}
    head = {"apiVersion": OPS, "kind": "IOSXEOperationalAction"}
    return {**head, "metadata": {"name": "op", **metadata}, "spec": spec}


def upgrade(device="sw-1", **spec):
    image = {"imageSource": {"preinstalled": {}}, "targetVersion": "17.18.4"}
    head = {"apiVersion": OPS, "kind": "IOSXESoftwareUpgrade", "metadata": {"name": "op"}}
    return {**head, "spec": {"deviceRef": {"name": device}, **image, **spec}}


def rollout(drain=None, targets=None, name="wave", **spec):
    workloads = {"policy": "Drain", "drain": drain} if drain else {}
    example = yaml.safe_load((EXAMPLES / "campaign-blocked.yaml").read_text())["spec"]
    targets = targets or {"allowAll": True, "selector": {}}
    plan = {**example["plan"], "targets": targets, "workloads": workloads}
    head = {"apiVersion": OPS, "kind": "IOSXESoftwareRollout", "metadata": {"name": name}}
    return {**head, "spec": {**example, "plan": plan, **spec}}


def reading(*apps, iox=True):
    """What the client makes of the simulator's replies for these apps."""
    trees = device_replies.replies_for(list(apps), iox)
    return replies.reading_of(
        replies.decode(trees[replies.CONFIGURATION].encode(), replies.CONFIGURATION, replies.Configuration),
        replies.decode(trees[replies.OPERATIONAL].encode(), replies.OPERATIONAL, replies.Operational),
    )  # fmt: skip
