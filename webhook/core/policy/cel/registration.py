"""The rules and match conditions of the chart's webhooks. `make generate` hands them to the chart.

A condition may leave out less than the engine exempts, and never more. A webhook that
has `suspect` is registered twice: closed where that is true, and open where it is false.
"""

from webhook.core.cvk.label import DRAIN_SAFE, INJECTED
from webhook.core.cvk.reloads import APPROVALS, HARMLESS_ACTIONS, HARMLESS_STRATEGIES
from webhook.core.kube import cel, limits
from webhook.core.kube.callers import COLLECTORS
from webhook.core.kube.cel import any_of, literal
from webhook.core.kube.kinds import DEPLOYMENT, DRAINABLE_KINDS, DRAINABLE_RESOURCES, KINDS
from webhook.core.kube.pdbs import AUTOSCALER, PDB
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import OPS_GROUP, UPGRADE
from webhook.core.model.objects import Json
from webhook.core.model.request import EXPLAIN
from webhook.core.policy import exemptions
from webhook.core.policy.cel import custom_kinds, scope, suspects
from webhook.core.policy.exemptions import EXEMPTIONS, conditions

_IS_PDB = f'request.kind.kind == "{PDB[1]}"'
_IS_OPS = f'request.kind.group == "{OPS_GROUP}"'
_CHANGES_THE_SPEC = f"!({cel.IS_UPDATE}) || object.?spec != oldObject.?spec"
# A proof is not tried on lists that could cost more than the API server allows.
_PROOFS = (
    scope.BY_SELECTOR,
    f"size({cel.NODE_TERMS}) <= 32"
    f" && {cel.NODE_TERMS}.all(term, size(term.?matchExpressions.orValue([])) <= 32)"
    f" && {scope.BY_AFFINITY}",
    f"size({cel.TOLERATIONS}) <= {limits.TOLERATIONS}"
    f" && {scope.by_taint(any_of(cel.TOLERATES, cel.MAY_COMPARE))}",
)
# A bound Pod is judged by its Node, whatever it selects.
_POD_IS_OFF_DEVICE = f'pod.?nodeName.orValue("") == "" && {scope.off_device(*_PROOFS)}'
_OFF_DEVICE = cel.with_pod(cel.pod_spec("object"), _POD_IS_OFF_DEVICE)
# The API server evaluates every condition, even after one is false. This cuts the long ones short
# for the controllers, which make most Pods and are exempt anyway.
_SKIPPED = f"({exemptions.CONTROLLER.cel})"
_CALLERS = exemptions.CONTROLLER, exemptions.TRUSTED_USER


def _rule(group: str, version: str, operations: list[str], *resources: str) -> Json:
    head = {"apiGroups": [group], "apiVersions": [version], "operations": operations}
    return {**head, "resources": list(resources)}


def _in_either(test: str) -> str:
    return f"[object, oldObject].exists(o, o != null && {test})"


_WRITES = ["CREATE", "UPDATE"]
_HAS_OUR_LABEL = cel.all_of(
    _in_either(f'o.metadata.?annotations[?"{INJECTED}"].hasValue()'),
    _in_either(f'o.spec.template.metadata.?labels[?"{DRAIN_SAFE}"].orValue("") == "true"'),
)
_SCALED = [name for plural in DRAINABLE_RESOURCES for name in (plural, f"{plural}/scale")]

WEBHOOKS: dict[str, Json] = {
    "inject": {
        "rules": cel.resource_rules(DRAINABLE_KINDS.values()),
        "conditions": {
            **conditions(exemptions.EXCLUDED_NAMESPACE, *_CALLERS),
            "changes-the-template": scope.CHANGES_THE_TEMPLATE,
            # A workload that takes our label off the devices comes here once more, to give it up.
            "not-off-device": any_of(f"!{_OFF_DEVICE}", _HAS_OUR_LABEL),
        },
        "suspect": suspects.DROPS_OUR_LABEL,
    },
    "workloads": {
        "rules": [
            *cel.resource_rules(KINDS.values()),
            _rule(PDB[0], "v1", _WRITES, ResourceKind.PDBS),
        ],
        "conditions": {
            **conditions(*EXEMPTIONS),
            "changes-the-template": (
                f"{_IS_PDB} ? ({_CHANGES_THE_SPEC}) : ({scope.CHANGES_THE_TEMPLATE})"
                f" || {suspects.ROLLS_BACK}"
            ),
            "not-off-device": any_of(_SKIPPED, _IS_PDB, f"!{_OFF_DEVICE}", suspects.ROLLS_BACK),
        },
        "suspect": f"{_SKIPPED} || ({_IS_PDB} ? ({suspects.PDB}) : {suspects.WORKLOAD})",
    },
    "custom-workloads": {
        "rules": [],
        # The chart adds the rules for the policy's `workloadKinds`.
        "hasCustomKinds": True,
        "conditions": {
            **conditions(exemptions.EXCLUDED_NAMESPACE, *_CALLERS),
            "changes-the-template": custom_kinds.CHANGES_THE_TEMPLATE,
            "not-off-device": "!"
            + cel.with_pod(custom_kinds.pod_spec("object"), _POD_IS_OFF_DEVICE),
        },
        "suspect": suspects.CUSTOM_WORKLOAD,
    },
    "devices": {
        "rules": [_rule(OPS_GROUP, "*", _WRITES, ResourceKind.UPGRADES, ResourceKind.ACTIONS)],
        "conditions": {
            **conditions(exemptions.TRUSTED_USER),
            "changes-the-spec": _CHANGES_THE_SPEC,
            "may-reload-the-device": (
                f'!(request.kind.kind == "{UPGRADE[1]}"'
                f' ? object.?spec.?strategy.orValue("") in {literal(HARMLESS_STRATEGIES)}'
                f' : object.?spec.?action.?kind.orValue("") in {literal(HARMLESS_ACTIONS)})'
            ),
        },
        "suspect": suspects.RELOAD,
    },
    "fence": {
        "rules": [_rule("", "v1", ["CREATE"], "pods", "pods/binding", "bindings")],
        "conditions": {
            "a-binding-or-a-controllers-pod-with-node-name": (
                'request.kind.kind == "Binding"'
                f" || has(object.spec.nodeName) && {exemptions.CONTROLLER.cel}"
            )
        },
    },
    "dry-run": {
        "rules": [
            *cel.resource_rules(KINDS.values()),
            _rule(PDB[0], "v1", _WRITES, ResourceKind.PDBS),
        ],
        "hasCustomKinds": True,
        "conditions": {
            "a-dry-run": "request.?dryRun.orValue(false)",
            **conditions(exemptions.EXCLUDED_NAMESPACE, *_CALLERS),
            # Any other goes to `workloads` or `advice`, or is off-device.
            "changes-nothing-or-asks": (
                f'object.metadata.?annotations[?"{EXPLAIN}"].hasValue() || {cel.IS_UPDATE}'
                f" && !({_IS_PDB}) && object.?spec == oldObject.?spec"
                f" && (!({custom_kinds.IS_BUILT_IN}) || !{_OFF_DEVICE})"
            ),
        },
    },
    "advice": {
        "rules": [
            _rule(DEPLOYMENT.group, DEPLOYMENT.version, ["UPDATE"], *_SCALED),
            _rule(AUTOSCALER[0], "v2", _WRITES, ResourceKind.AUTOSCALERS),
            _rule(OPS_GROUP, "*", _WRITES, ResourceKind.ROLLOUTS),
            _rule(PDB[0], "v1", ["DELETE"], ResourceKind.PDBS),
        ],
        "conditions": {
            **conditions(*_CALLERS),
            "not-a-collector": f"!({cel.USER} in {literal(COLLECTORS)})",
            "a-rollout-or-a-judged-namespace": (
                f"{_IS_OPS} || !({exemptions.EXCLUDED_NAMESPACE.cel})"
            ),
            # A change of the template goes to `workloads`, which says all that this one would.
            "changes-only-the-size-or-approves": (
                f"!({cel.IS_UPDATE}) || ({_IS_OPS} ? {literal(APPROVALS)}.exists(key,"
                " object.?spec[?key].hasValue() && !oldObject.?spec[?key].hasValue())"
                f' : request.kind.kind == "{AUTOSCALER[1]}" ? object.spec != oldObject.spec'
                " : object.spec.?replicas != oldObject.spec.?replicas"
                " && object.spec.?template == oldObject.spec.?template)"
            ),
        },
    },
}
