"""One ValidatingAdmissionPolicy for each action, since an action belongs to a binding."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import msgspec

from webhook.core.kube.cel import all_of, any_of, literal, tolerates
from webhook.core.kube.tolerations import ADDED_BY_KUBERNETES, KUBERNETES_TAINT_PREFIX
from webhook.core.model.findings import SEVERITY, Action
from webhook.core.model.objects import REQUIRED, Json, Taint
from webhook.core.model.workload import KINDS
from webhook.core.policy.cel import scope
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import ExceptionSpec
from webhook.core.policy.grading import EXPIRY_WARNING
from webhook.core.rules import guard_toleration, node_name, required_pod_affinity, scheduler_name
from webhook.core.util.text import listed, quoted

_API = "admissionregistration.k8s.io/v1"
_SCHEDULER, _NODE = scheduler_name.RULE.id, node_name.RULE.id
_GUARD, _AFFINITY = guard_toleration.RULE.id, required_pod_affinity.RULE.id
_MESSAGES = {
    _SCHEDULER: "schedulerName names a scheduler that may ignore the guard taints. Fix: remove it.",
    _NODE: "nodeName skips the scheduler and both guard taints. Fix: use a nodeSelector on "
    "kubernetes.io/hostname.",
    _GUARD: "a toleration matches a guard taint, so the Pod could start on a device in "
    "maintenance. Fix: remove it, or name the taint that you need.",
    _AFFINITY: "required Pod affinity or anti-affinity stops CVK from draining the device. Fix: "
    "make it preferred.",
}


class Export:
    def __init__(self, policy: Policy, today: date) -> None:
        self._policy = policy
        self._today = today
        exceptions = (each for each in policy.spec.exceptions if _MESSAGES.keys() & each.rules)
        self._exceptions = [each for each in exceptions if each.expires >= today]

    def objects(self) -> Iterator[Json]:
        resources: dict[str, list[str]] = {}
        for kind in KINDS.values():
            resources.setdefault(kind.group, []).append(kind.resource)
        rules = [
            {
                "apiGroups": [group],
                "apiVersions": ["v1"],
                "operations": ["CREATE", "UPDATE"],
                "resources": names,
            }
            for group, names in resources.items()
        ]
        # Even one that nothing uses, so that applying an export replaces all of an earlier one.
        for action in (Action.DENY, Action.WARN, Action.AUDIT):
            metadata = {
                "name": f"cvk-guard-{action}",
                "labels": {"app.kubernetes.io/name": "cvk-guard-exported"},
                "annotations": {"cvk-guard.io/policy-digest": self._policy.digest},
            }
            spec = {
                "failurePolicy": "Fail",
                "matchConstraints": {"resourceRules": rules},
                "matchConditions": _named(scope.match_conditions(self._policy)),
                "variables": _named(self._variables(action)),
                "validations": [
                    {
                        "expression": "size(variables.found) == 0",
                        "messageExpression": 'variables.found.join(" ")',
                        "reason": "Forbidden",
                    }
                ],
            }
            binding = {"policyName": metadata["name"], "validationActions": [action.capitalize()]}
            for suffix, its_spec in (("", spec), ("Binding", binding)):
                head = {"apiVersion": _API, "kind": f"ValidatingAdmissionPolicy{suffix}"}
                yield {**head, "metadata": metadata, "spec": its_spec}

    def _variables(self, action: Action) -> dict[str, str]:
        variables = {"pod": scope.pod_spec("object"), "oldPod": scope.pod_spec("oldObject")}
        for index, override in enumerate(self._policy.spec.overrides):
            if _MESSAGES.keys() & override.rules:
                variables[f"override{index}"] = scope.matching(override.match)
        for side in ("pod", "oldPod"):
            pod = f"variables.{side}"
            variables |= {
                f"{side}{n}": self._offences(rule, pod) for n, rule in enumerate(_MESSAGES)
            }
            guarded = f"size(variables.{side}{list(_MESSAGES).index(_GUARD)}) > 0"
            variables[f"{side}InScope"] = scope.in_scope(pod, self._policy, guarded)
        reported = []
        for number, (rule, message) in enumerate(_MESSAGES.items()):
            variables[f"rank{number}"] = self._rank(rule)
            new, old, rank = (f"variables.{name}{number}" for name in ("pod", "oldPod", "rank"))
            existed = f'request.operation == "UPDATE" && variables.oldPodInScope && v in {old}'
            # The update rule: what the old object already had only warns.
            final = f"({rank} == 3 && {existed} ? 2 : {rank})"
            text = literal(f"[{rule}] {message}")
            reported.append(f'({new}.exists(v, {final} == {SEVERITY[action]}) ? {text} : "")')
        variables["found"] = (
            f'variables.podInScope ? [{", ".join(reported)}].filter(m, m != "") : []'
        )
        return variables

    def _offences(self, rule: str, pod: str) -> str:
        """A list of the offending values, without their positions."""
        if rule == _SCHEDULER:
            allowed = self._setting(rule, "allowed", literal)
            name = f'{pod}.?schedulerName.orValue("")'
            return f'[{name}].filter(s, !(s in ["", "default-scheduler"]) && !(s in {allowed}))'
        if rule == _NODE:
            return f"{scope.names_a_node(pod)} ? [{pod}.nodeName] : []"
        if rule == _AFFINITY:
            return " + ".join(
                f'{pod}.?affinity.?{side}.?{REQUIRED}.orValue([]).map(t, [dyn("{side}"), dyn(t)])'
                for side in ("podAffinity", "podAntiAffinity")
            )
        guards = self._setting(rule, "taints", lambda each: any_of(*map(tolerates, _taints(each))))
        meaning = (
            '[t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), '
            't.?effect.orValue("")]'
        )
        kept = f"{pod}.?tolerations.orValue([]).filter(t, {guards}).map(t, {meaning})"
        if not any(each.key.startswith(KUBERNETES_TAINT_PREFIX) for each in self._guards()):
            return kept
        added = literal(
            [[each.key, each.operator, "", each.effect] for each in ADDED_BY_KUBERNETES]
        )
        return f"{kept}.filter(m, !({scope.IS_POD} && m in {added}))"

    def _setting(self, rule: str, key: str, as_cel: Callable[[Any], str]) -> str:
        """The last matching override that has the key wins."""
        chosen = as_cel(self._policy.rules[rule].as_policy()[key])
        for index, override in enumerate(self._policy.spec.overrides):
            if key in override.rules.get(rule, {}):
                chosen = (
                    f"variables.override{index} ? {as_cel(override.rules[rule][key])} : {chosen}"
                )
        return f"({chosen})"

    def _rank(self, rule: str) -> str:
        """An action is its severity in CEL, so that a cap is a comparison."""
        caps = [str(SEVERITY[self._policy.mode_cap])]
        for ends_soon, cap in ((False, Action.AUDIT), (True, Action.WARN)):
            matching = [
                scope.matching(each.match)
                for each in self._exceptions
                if rule in each.rules and self._ends_soon(each) == ends_soon
            ]
            if matching:
                caps.append(f"({all_of(any_of(*matching))} ? {SEVERITY[cap]} : 3)")
        action = self._setting(rule, "action", lambda name: str(SEVERITY[Action(name)]))
        return f"[{action}, {', '.join(caps)}].min()"

    def _ends_soon(self, exception: ExceptionSpec) -> bool:
        return exception.expires - self._today < EXPIRY_WARNING

    def _guards(self) -> list[Taint]:
        tables = (each.rules.get(_GUARD, {}) for each in self._policy.spec.overrides)
        others = [taint for table in tables for taint in _taints(table.get("taints", ()))]
        return [*self._policy.rules[_GUARD].settings.taints, *others]

    def not_expressed(self) -> Iterator[str]:
        policy = self._policy
        others = [rule for rule in policy.rules if rule not in _MESSAGES]
        yield f"Only four rules are exported. These need the webhook: {listed(others)}."
        yield "No drain-safe label is injected, and no audit record is written."
        yield "What a RuntimeClass adds to a template is not seen, and it voids the proof by taint."
        yield "An update of a running Pod is judged by its placement, since its Node is not known."
        for each in self._exceptions:
            yield (
                f"Exception {quoted(each.name)} does not expire, since CEL has no clock. Export "
                f"again after {each.expires}."
            )
        tables = [policy.spec.rules, *(each.rules for each in policy.spec.overrides)]
        if any(table.get(_NODE, {}).get("allowOrdinaryNodes") for table in tables):
            yield "node-name.allowOrdinaryNodes has no effect, since Nodes are not known."
        if policy.spec.scope.workloads == "targets-device":
            yield "A device's hostname does not count as targeting devices, and any nodeName does."
        if any(
            each.value.lstrip("-").isdecimal() for each in (*self._guards(), *policy.devices.taints)
        ):
            yield "A Gt or Lt toleration is not matched with a taint whose value is a number."


def _taints(written: Any) -> list[Taint]:
    return msgspec.convert(written, list[Taint])


def _named(expressions: dict[str, str]) -> list[Json]:
    return [{"name": name, "expression": text} for name, text in expressions.items()]
