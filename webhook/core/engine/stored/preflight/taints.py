"""Whether a taint keeps workloads off the devices, and what giving them one would take."""

import json
import shlex
from collections.abc import Iterable

import msgspec

from webhook.core.cvk.contract import MAINTENANCE_TAINT, UNINITIALIZED_TAINT
from webhook.core.engine.stored.judge import Judgement
from webhook.core.engine.stored.preflight.cvk_setup import Problem
from webhook.core.kube.tolerations import KUBERNETES_TAINT_PREFIX, tolerates
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import Device
from webhook.core.model.findings import BLOCKS_UPGRADE, Action
from webhook.core.model.objects import Json, Record, Taint
from webhook.core.model.text import quoted
from webhook.core.policy.compiled import Policy
from webhook.core.scheduling.devices import contradictions, is_device
from webhook.core.scheduling.filters.taints import HARD_EFFECTS
from webhook.core.scheduling.targeting import targets_devices
from webhook.core.snapshot.state import Snapshot

_SUGGESTED = Taint(key="cvk-guard.io/device", value="true", effect="NoSchedule")


class NeedsToleration(Record, frozen=True):
    kind: str
    namespace: str
    name: str
    # Otherwise it merely has Pods there, and would move off as they are replaced.
    asks_for_devices: bool


class TaintAdvice(Record, frozen=True):
    devices: int
    tainted: int
    # The one that they have, or else the one to give them.
    taint: Taint
    in_policy: bool
    # Workloads that get warnings, and would get none with the taint.
    would_silence: int
    patches: list[str]
    policy_lines: str
    toleration: Json
    need_toleration: list[NeedsToleration]
    problems: list[Problem]


def taint_advice(scanned: Iterable[Judgement], policy: Policy, snapshot: Snapshot) -> TaintAdvice:
    nodes = [each for each in snapshot.current_nodes.values() if is_device(each, policy.devices)]
    lasting = [{taint for taint in each.taints if _lasts(taint)} for each in nodes]
    common = sorted(set.intersection(*lasting), key=str) if nodes else []
    taint = next(filter(_lasts, (*policy.devices.taints, *common)), _SUGGESTED)
    lacking = {each.name for each in nodes if taint not in each.taints}
    in_policy = taint in policy.devices.taints

    needs, silenced = [], 0
    for each in scanned:
        if each.workload is None:
            continue
        request, pod = each.request, each.workload.pod
        if any(tolerates(toleration, taint) for toleration in pod.tolerations):
            continue
        asks = targets_devices(pod, policy.devices, snapshot.current_nodes.get)
        if lacking and (asks or each.pods_on_devices):
            needs.append(NeedsToleration(request.kind, request.namespace, request.name, asks))
        warned = {finding.rule for finding in each.decision.with_action(Action.WARN)}
        if warned - {BLOCKS_UPGRADE} and not asks:
            silenced += 1

    devices = sorted(snapshot.records[ResourceKind.DEVICES].items())
    as_json = msgspec.to_builtins(taint)
    lines = f"spec:\n  scope:\n    deviceNodes:\n      taints:\n        - {json.dumps(as_json)}"
    return TaintAdvice(
        devices=len(nodes),
        tainted=len(nodes) - len(lacking),
        taint=taint,
        in_policy=in_policy,
        would_silence=0 if in_policy else silenced,
        patches=[_patch(each, taint) for _, each in devices if each.node in lacking],
        policy_lines="" if in_policy else lines,
        # CVK's own check of a replacement takes no toleration that leaves out its operator.
        toleration={"key": taint.key, "operator": "Exists", "effect": taint.effect},
        need_toleration=needs,
        problems=[
            Problem(
                f"Device Node {quoted(node.name)} {problem}, which the policy relies on.",
                "change the CiscoDevice, or the policy's scope.deviceNodes.",
            )
            for node in nodes
            for problem in contradictions(node, policy.devices)
        ],
    )


def _lasts(taint: Taint) -> bool:
    is_a_guard = taint.key in (MAINTENANCE_TAINT.key, UNINITIALIZED_TAINT.key)
    is_passing = is_a_guard or taint.key.startswith(KUBERNETES_TAINT_PREFIX)
    return taint.effect in HARD_EFFECTS and not is_passing


def _patch(device: Device, taint: Taint) -> str:
    """A merge patch replaces the list, so it has the device's other taints too."""
    taints = msgspec.to_builtins(list(dict.fromkeys((*device.taints, taint))))
    patch = json.dumps({"spec": {"taints": taints}}, separators=(",", ":"))
    target = "patch", "ciscodevice", device.name
    return shlex.join(("kubectl", "-n", device.namespace, *target, "--type=merge", "-p", patch))
