"""Which writes go to each of our webhooks.

A condition may leave out less than the engine exempts, and never more.
"""

from dataclasses import dataclass

from webhook.core.cvk.label import DRAIN_SAFE, INJECTED
from webhook.core.cvk.reloads import APPROVALS, HARMLESS_ACTIONS, HARMLESS_STRATEGIES, KILL_PROCESS
from webhook.core.kube import cel, limits
from webhook.core.kube.callers import COLLECTORS
from webhook.core.kube.cel import any_of, literal
from webhook.core.kube.kinds import DEPLOYMENT, DRAINABLE_KINDS, DRAINABLE_RESOURCES, POD
from webhook.core.kube.pdbs import AUTOSCALER, PDB
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import DEVICE, OPS_GROUP, UPGRADE
from webhook.core.model.exceptions import POLICY_EXCEPTION
from webhook.core.model.objects import Json
from webhook.core.model.request import EXPLAIN
from webhook.core.model.workload import WorkloadKind
from webhook.core.policy import exemptions
from webhook.core.policy.cel import custom_kinds, scope, suspects
from webhook.core.policy.cel.outage import Outage
from webhook.core.policy.compiled import Policy
from webhook.core.policy.exemptions import conditions

_IS_PDB = f'request.kind.kind == "{PDB[1]}"'
_IS_OPS = f'request.kind.group == "{OPS_GROUP}"'
_CHANGES_THE_SPEC = f"!({cel.IS_UPDATE}) || object.?spec != oldObject.?spec"
# The API server evaluates every condition, even after one is false. This cuts the long ones short
# for the controllers, which are exempt anyway.
_SKIPPED = f"({exemptions.CONTROLLER.cel})"
_CALLERS = conditions(exemptions.CONTROLLER, exemptions.TRUSTED_USER)
_ASKS = f'object.metadata.?annotations[?"{EXPLAIN}"].hasValue()'
_WRITES = ["CREATE", "UPDATE"]
_SCALED = [name for plural in DRAINABLE_RESOURCES for name in (plural, f"{plural}/scale")]


@dataclass(frozen=True)
class Matching:
    rules: list[Json]
    # By name. They may have placeholders.
    conditions: dict[str, str]
    # With one, the webhook is registered twice: closed where it is true, and open elsewhere.
    suspect: str | None = None


def rule(group: str, version: str, operations: list[str], *resources: str) -> Json:
    head = {"apiGroups": [group], "apiVersions": [version], "operations": operations}
    return {**head, "resources": list(resources)}


def has_globs(names: tuple[str, ...]) -> bool:
    return any("*" in each or "?" in each for each in names)


def _all_met(*conditions: str) -> str:
    return cel.all_of(*(f"({each})" for each in conditions))


def _in_either(test: str) -> str:
    return f"[object, oldObject].exists(o, o != null && {test})"


_HAS_OUR_LABEL = cel.all_of(
    _in_either(f'o.metadata.?annotations[?"{INJECTED}"].hasValue()'),
    _in_either(f'o.spec.template.metadata.?labels[?"{DRAIN_SAFE}"].orValue("") == "true"'),
)
_PDB_RULE = rule(PDB[0], "v1", _WRITES, ResourceKind.PDBS)
_POD_SPEC = "dyn(object).spec"
_POD_IS_CHECKED = *exemptions.MIRROR_POD.condition.values(), scope.changes_the_template([POD])


class Workloads:
    """The matchings that depend on a policy. Each also gets the selector of judged namespaces."""

    def __init__(self, policy: Policy, outage: Outage, custom: list[WorkloadKind]) -> None:
        self._policy = policy
        self._outage = outage
        self._custom_rules = [rule(each.group, "*", _WRITES, each.plural) for each in custom]
        spec = policy.spec.scope
        self._callers = dict(_CALLERS)
        # A selector has no wildcards.
        if has_globs(spec.exclude_namespaces) or (
            has_globs(spec.include_namespaces) and "*" not in spec.include_namespaces
        ):
            self._callers |= exemptions.EXCLUDED_NAMESPACE.condition
        self._pod_may_land = self._may_land(_POD_SPEC)
        self.suspect_pod = self._suspect(_POD_SPEC, suspects.POD)

    def inject(self) -> Matching:
        kinds = DRAINABLE_KINDS.values()
        may_land = self._may_land(cel.pod_spec("object", kinds))
        tests = {
            "changes-the-template": scope.changes_the_template(kinds),
            # A workload that takes our label off the devices comes here once more, to give it up.
            "not-off-device": any_of(may_land, _HAS_OUR_LABEL),
        }
        return Matching(cel.resource_rules(kinds), self._callers | tests, suspects.DROPS_OUR_LABEL)

    def pods(self, held: str) -> Matching:
        """In one condition, since the API server would evaluate each of several, even for a Pod
        that the first rules out. `held` is true for the checked writes that fail closed."""
        test = _all_met(*self._callers.values(), *_POD_IS_CHECKED, held, self._pod_may_land)
        return Matching(cel.resource_rules([POD]), {"checked-and-suspect": test})

    def workloads(self) -> Matching:
        kinds = cel.WITH_A_TEMPLATE
        pod_spec = cel.pod_spec("object", kinds)
        tests = {
            "changes-the-template": f"{_IS_PDB} ? ({_CHANGES_THE_SPEC})"
            f" : ({scope.changes_the_template(kinds)}) || {suspects.ROLLS_BACK}",
            "not-off-device": any_of(
                _SKIPPED, _IS_PDB, self._may_land(pod_spec), suspects.ROLLS_BACK
            ),
        }
        suspect = f"{_IS_PDB} ? ({suspects.PDB}) : {self._suspect(pod_spec, suspects.WORKLOAD)}"
        rules = [*cel.resource_rules(kinds), _PDB_RULE]
        return Matching(rules, self._callers | tests, f"{_SKIPPED} || ({suspect})")

    def custom_workloads(self) -> Matching:
        tests = {
            "changes-the-template": custom_kinds.CHANGES_THE_TEMPLATE,
            "not-off-device": self._may_land(custom_kinds.pod_spec("object")),
        }
        # No schema need hold their templates, so a custom rule could fail on any field.
        suspect = "true" if self._outage.custom_tests else suspects.CUSTOM_WORKLOAD
        return Matching(self._custom_rules, self._callers | tests, suspect)

    def other_pods(self, held: str) -> Matching:
        """All that fails open about a Pod, since the API server converts it for each webhook."""
        untrusted = conditions(exemptions.TRUSTED_USER).values()
        checked = _all_met(*untrusted, *_POD_IS_CHECKED, self._pod_may_land, f"!({held})")
        asked = _all_met(*self._asks_or_is_trusted(_POD_SPEC).values())
        test = (
            f"{_SKIPPED} ? !({cel.IS_UPDATE}) && has(object.spec.nodeName)"
            f" : !({exemptions.EXCLUDED_NAMESPACE.cel}) && {any_of(checked, asked)}"
        )
        return Matching(cel.resource_rules([POD]), {"checked-or-names-a-node": test})

    def dry_run(self) -> Matching:
        kinds = cel.WITH_A_TEMPLATE
        rules = [*cel.resource_rules(kinds), _PDB_RULE, *self._custom_rules]
        namespaces = {name: e for name, e in self._callers.items() if name not in _CALLERS}
        return Matching(rules, namespaces | self._asks_or_is_trusted(cel.pod_spec("object", kinds)))

    def _asks_or_is_trusted(self, pod_spec: str) -> dict[str, str]:
        """A trusted caller's real writes would otherwise seem to have slipped in."""
        dry_run, trusted = "request.?dryRun.orValue(false)", exemptions.TRUSTED_USER
        return {
            "a-dry-run-or-a-trusted-user": f"{dry_run} != {trusted.cel}",
            # Any other goes to a webhook above or to `advice`, or is off-device.
            "changes-nothing-or-asks": (
                f"!{dry_run} ? ({_CHANGES_THE_SPEC}) : "
                f"{_ASKS} || {cel.IS_UPDATE}"
                f" && !({_IS_PDB}) && object.?spec == oldObject.?spec"
                f" && (!({custom_kinds.IS_BUILT_IN}) || {self._may_land(pod_spec)})"
            ),
        }

    def _may_land(self, pod_spec: str) -> str:
        # A proof is not tried on lists that could cost more than the API server allows.
        proofs = [
            scope.by_selector(self._policy.devices),
            f"size({cel.NODE_TERMS}) <= 32"
            f" && {cel.NODE_TERMS}.all(term, size(term.?matchExpressions.orValue([])) <= 32)"
            f" && {scope.by_affinity(self._policy.devices)}",
        ]
        if self._policy.devices.taints:
            by_taint = scope.by_taint(any_of(cel.TOLERATES, cel.MAY_COMPARE))
            proofs.append(f"size({cel.TOLERATIONS}) <= {limits.TOLERATIONS} && {by_taint}")
        is_trusted = cel.USES_DEFAULT_SCHEDULER
        if self._outage.schedulers:
            is_trusted = any_of(
                is_trusted, f"pod.schedulerName in {literal(self._outage.schedulers)}"
            )
        # A bound Pod is judged by its Node, whatever it selects.
        is_off_device = cel.all_of('pod.?nodeName.orValue("") == ""', is_trusted, any_of(*proofs))
        return f"!{cel.with_pod(pod_spec, is_off_device)}"

    def _suspect(self, pod_spec: str, built_in: str) -> str:
        names = (f"<<custom{number}>>" for number in range(len(self._outage.custom_tests)))
        # The line break ends a comment.
        custom = (f"![pod].all(podSpec, {each}\n)" for each in names)
        return cel.with_pod(pod_spec, any_of(built_in, *custom))


EXCEPTIONS = Matching(
    [rule(POLICY_EXCEPTION[0], "v1", _WRITES, ResourceKind.EXCEPTIONS)],
    {"changes-the-spec-or-asks": f"{_CHANGES_THE_SPEC} || {_ASKS}"},
)
DEVICES = Matching(
    [rule(OPS_GROUP, "*", _WRITES, ResourceKind.UPGRADES, ResourceKind.ACTIONS)],
    {
        **conditions(exemptions.TRUSTED_USER),
        "changes-the-spec": _CHANGES_THE_SPEC,
        "may-reload-the-device": (
            f'!(request.kind.kind == "{UPGRADE[1]}"'
            f' ? object.?spec.?strategy.orValue("") in {literal(HARMLESS_STRATEGIES)}'
            f' : object.?spec.?action.?kind.orValue("") in {literal(HARMLESS_ACTIONS)})'
        ),
    },
    suspects.RELOAD,
)
DISRUPTIONS = Matching(
    [
        rule(DEVICE[0], "*", ["UPDATE", "DELETE"], ResourceKind.DEVICES),
        rule(OPS_GROUP, "*", ["CREATE"], ResourceKind.ACTIONS),
    ],
    {
        "deletes-kills-or-asks": (
            f'{_IS_OPS} ? object.?spec.?action.?kind.orValue("") == "{KILL_PROCESS}"'
            f" : !({cel.IS_UPDATE}) || request.?dryRun.orValue(false) && {_ASKS}"
        )
    },
)
BINDINGS = Matching([rule("", "v1", ["CREATE"], "pods/binding", "bindings")], {})
ADVICE = Matching(
    [
        rule(DEPLOYMENT.group, DEPLOYMENT.version, ["UPDATE"], *_SCALED),
        rule(AUTOSCALER[0], "v2", _WRITES, ResourceKind.AUTOSCALERS),
        rule(OPS_GROUP, "*", _WRITES, ResourceKind.ROLLOUTS),
        rule(PDB[0], "v1", ["DELETE"], ResourceKind.PDBS),
    ],
    {
        **_CALLERS,
        "not-a-collector": f"!({cel.USER} in {literal(COLLECTORS)})",
        "a-rollout-or-a-judged-namespace": (f"{_IS_OPS} || !({exemptions.EXCLUDED_NAMESPACE.cel})"),
        # A change of the template goes to `workloads`, which says all that this one would.
        "changes-only-the-size-or-approves": (
            f"!({cel.IS_UPDATE}) || ({_IS_OPS} ? {literal(APPROVALS)}.exists(key,"
            " object.?spec[?key].hasValue() && !oldObject.?spec[?key].hasValue())"
            f' : request.kind.kind == "{AUTOSCALER[1]}" ? object.spec != oldObject.spec'
            " : object.spec.?replicas != oldObject.spec.?replicas"
            " && object.spec.?template == oldObject.spec.?template)"
        ),
    },
)
