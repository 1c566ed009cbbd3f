"""Placement rules that cannot do what their author meant."""

from collections.abc import Collection, Iterator

from webhook.core.kube.demand import demand_of
from webhook.core.kube.quantities import format_amount
from webhook.core.kube.selectors import NEEDS_LABEL, as_text, satisfies, selects
from webhook.core.kube.tolerations import KUBERNETES_TAINT_PREFIX, tolerates
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.findings import Violation
from webhook.core.model.objects import HOSTNAME_LABEL, REQUIRED, TOPOLOGY_LABELS, Requirement
from webhook.core.model.paths import format_path
from webhook.core.model.text import is_a_typo, nearest, quoted, shown
from webhook.core.model.workload import Workload
from webhook.core.scheduling.candidate import pod_labels
from webhook.core.scheduling.devices import mistyped_labels
from webhook.core.scheduling.filters import node_affinity, spread, taints
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.scheduling.targeting import targets_devices
from webhook.core.scheduling.view import View
from webhook.core.snapshot.node_table import union
from webhook.core.snapshot.state import NODES_AND_PODS

_AFFINITY = f"affinity.nodeAffinity.{REQUIRED}"
_COMPARISON_STEPS = 100
_WELL_KNOWN_KEYS = (
    *TOPOLOGY_LABELS,
    HOSTNAME_LABEL,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "node.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
)
_WELL_KNOWN_VALUES = ("linux", "windows", "amd64", "arm64", "arm", "ppc64le", "s390x")


def mistakes(case: PlacementCase) -> Iterator[Violation]:
    """Those that need no cluster state come first, so that they stand when it is missing."""
    workload = case.workload
    pod = workload.pod
    if pod.topology_spread_constraints:
        yield from _spread_that_misses_itself(workload)
    if pod.affinity.node_affinity.required:
        yield from _contradiction(workload)
    if not case.snapshot.missing.keys().isdisjoint(NODES_AND_PODS):
        yield from _mistyped_device_labels(case)
    case.snapshot.require(*NODES_AND_PODS)
    for path, requirement in _label_demands(case):
        for violation in _unknown_label(case, workload.spec_path(path), requirement):
            # A Node with gaps may have that label.
            case.snapshot.require_whole("", ResourceKind.NODES)
            yield violation
    if pod.topology_spread_constraints:
        yield from _tainted_domains(case)
    if pod.runtime_class_name or "cpu" in case.demand.scheduler:
        yield from _cpu_on_devices(case)


def unsteered_tolerations(case: PlacementCase) -> Iterator[str]:
    """A toleration permits a Node and does not ask for it. That may be meant, so it is a hint."""
    for taint, nodes in case.view.taints.items():
        is_dedicated = taint.effect in taints.HARD_EFFECTS and not taint.key.startswith(
            KUBERNETES_TAINT_PREFIX
        )
        by_key = any(each.key and tolerates(each, taint) for each in case.workload.pod.tolerations)
        if is_dedicated and by_key and case.feasible & nodes and case.feasible & ~nodes:
            yield (
                f"The Pod tolerates {shown(str(taint))}, but nothing steers it to those Nodes. "
                "To run only there, also select one of their labels."
            )


def _spread_that_misses_itself(workload: Workload) -> Iterator[Violation]:
    labels = pod_labels(workload)
    for index, constraint in enumerate(workload.pod.topology_spread_constraints):
        selector = constraint.label_selector
        if selector is None:
            problem = "is not set, and so does not match this Pod's own labels"
        elif not selects(selector, labels):
            problem = f"{quoted(as_text(selector))} does not match this Pod's own labels"
        elif not (
            selector.match_labels or selector.match_expressions or constraint.match_label_keys
        ):
            problem = "is empty, and for an empty selector the scheduler counts no Pod"
        else:
            continue
        yield Violation(
            path=workload.spec_path(f"topologySpreadConstraints[{index}].labelSelector"),
            problem=f"{problem}, so its Pods are not spread.",
            fix="select the labels of the Pod template.",
            value=problem,
        )


def _contradiction(workload: Workload) -> Iterator[Violation]:
    selector = workload.pod.node_selector
    clashes = [
        [
            each.key
            for each in term.match_expressions
            if each.key in selector and not satisfies(each, selector[each.key])
        ]
        for term in workload.pod.node_terms
    ]
    if clashes and all(clashes):
        key = clashes[0][0]
        yield Violation(
            path=workload.spec_path(_AFFINITY),
            problem=f"rules out what nodeSelector demands ({shown(key)}={shown(selector[key])}), "
            "and a Node must meet both.",
            fix=f"remove {shown(key)} from one of the two.",
            value=("contradiction", key),
        )


def _mistyped_device_labels(case: PlacementCase) -> Iterator[Violation]:
    selector = case.workload.pod.node_selector
    for key in mistyped_labels(case.workload.pod, case.devices):
        label = shown(f"{key}={selector[key]}")
        yield Violation(
            path=case.workload.spec_path(format_path(("nodeSelector", key))),
            problem=f"asks for the label {label}, which no device has.",
            fix=f"use {quoted(case.devices.labels[key])}, if its Pods are meant for devices.",
            value=label,
        )


def _label_demands(case: PlacementCase) -> Iterator[tuple[str, Requirement]]:
    """Those that may name a label that no Node has."""
    pod, table = case.workload.pod, case.snapshot.node_table
    for key, value in pod.node_selector.items():
        if not table.labelled(key, value):
            yield format_path(("nodeSelector", key)), Requirement(key, "In", (value,))
    terms = pod.node_terms
    is_met = terms and node_affinity.meeting_affinity(pod, case.view)
    for number, term in enumerate(terms):
        # Beside a term that is met, one that is not is a fallback for other clusters.
        if is_met and not node_affinity.meeting_term(term, case.view):
            continue
        for index, each in enumerate(term.match_expressions):
            if each.operator in NEEDS_LABEL:
                yield f"{_AFFINITY}.nodeSelectorTerms[{number}].matchExpressions[{index}]", each
    for index, constraint in enumerate(pod.topology_spread_constraints):
        # Charts ask for this in case a cluster has zones, and it does no harm where it has none.
        is_harmless = not constraint.is_hard and constraint.topology_key in _WELL_KNOWN_KEYS
        if constraint.topology_key not in table.with_key and not is_harmless:
            path = f"topologySpreadConstraints[{index}].topologyKey"
            yield path, Requirement(constraint.topology_key, "Exists")


def _unknown_label(case: PlacementCase, path: str, wanted: Requirement) -> Iterator[Violation]:
    view, key = case.view, wanted.key
    known = view.table.with_label
    unknown: list[str | None] = [None]
    if key in known:
        unknown = [
            each for each in wanted.values if wanted.operator == "In" and each not in known[key]
        ]
    for value in unknown:
        label = shown(key if value is None else f"{key}={value}")
        problem = f"asks for the label {label}, which no Node has."
        if device := _device_with(case, key, value):
            problem += f" CiscoDevice {quoted(device)} has it, but it is not projected to its Node."
            fix = (
                "have the key added to CVK's projectedTopologyKeys, or select another label."
                if key.startswith("topology.")
                else "select a label that Nodes have. CVK projects only topology labels."
            )
        elif right := corrected(key, value or "", view):
            match = right[0] if value is None else right[1]
            fix = f"use the nearest that a Node has, {quoted(match)}, or label a Node."
        else:
            fix = "remove it, or label a Node."
        yield Violation(path=path, problem=problem, fix=fix, value=label)


def corrected(key: str, value: str, view: View) -> tuple[str, str] | None:
    """The label with the typo in its key put right, or else the one in its value."""
    known = view.table.with_label
    if key not in known:
        return (match, value) if (match := _meant(key, known, view)) else None
    if value not in known[key] and (match := _meant(value, known[key], view)):
        return key, match
    return None


def _meant(wanted: str, choices: Collection[str], view: View) -> str | None:
    """Only for a typo. Any other label that a Node has would put the Pods somewhere else."""
    view.spend(_COMPARISON_STEPS * min(len(choices), 40) + len(choices))
    for key in _WELL_KNOWN_KEYS:
        # Such as `zone`, or an old `beta.kubernetes.io/os`.
        domain, _, name = wanted.rpartition("/")
        is_its_name = name == key.rpartition("/")[2] and (
            not domain or domain.endswith("kubernetes.io")
        )
        if is_its_name and key in choices:
            return key
    if wanted in (*_WELL_KNOWN_KEYS, *_WELL_KNOWN_VALUES) or not (
        match := nearest(wanted, choices)
    ):
        return None
    return match if is_a_typo(wanted, match) else None


def _device_with(case: PlacementCase, key: str, value: str | None) -> str | None:
    if ResourceKind.DEVICES in case.snapshot.missing:
        return None
    devices = case.snapshot.records[ResourceKind.DEVICES]
    case.view.spend(len(devices) // 4)
    for (_, name), device in devices.items():
        if key in device.labels and value in (None, device.labels[key]):
            return name
    return None


def _tainted_domains(case: PlacementCase) -> Iterator[Violation]:
    for index, constraint in enumerate(case.workload.pod.topology_spread_constraints):
        if not constraint.is_hard or constraint.node_taints_policy == "Honor":
            continue
        view, key = case.view, constraint.topology_key
        eligible = spread.eligible_nodes(case.pod, view, constraint)
        tainted = eligible & union(taints.untolerated(case.pod, view).values())
        for node in view.table.members(tainted):
            view.spend(3)
            if not view.table.domain(node.name, key) & eligible & ~tainted:
                yield Violation(
                    path=case.workload.spec_path(f"topologySpreadConstraints[{index}]"),
                    problem=f"counts {shown(key)} {quoted(node.labels[key])} as a domain, though "
                    "its taints keep the Pod out. That empty domain caps the others at maxSkew.",
                    fix="add nodeTaintsPolicy: Honor.",
                    value=("tainted", key),
                )
                break


def _cpu_on_devices(case: PlacementCase) -> Iterator[Violation]:
    view, pod = case.view, case.pod
    cpu = pod.demand.scheduler.get("cpu")
    if not cpu or not targets_devices(pod.spec, case.devices, view.table.nodes.get):
        return
    wanted = case.device_nodes & node_affinity.matching(pod, view)
    if wanted and not wanted & view.table.when_empty.with_free("cpu", 0):
        is_a_default = (
            not demand_of(case.workload.pod).scheduler.get("cpu") and "cpu" in case.demand.scheduler
        )
        fix = "remove the CPU requests, and the CPU limits, which stand in for them."
        yield Violation(
            path=case.workload.spec_path("containers"),
            problem=f"request {format_amount('cpu', cpu)} CPU, but the devices that this Pod is "
            "aimed at publish no CPU, so it fits on none.",
            fix="remove the default CPU from the namespace's LimitRange." if is_a_default else fix,
            value="cpu",
        )
