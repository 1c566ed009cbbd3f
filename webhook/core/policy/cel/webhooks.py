"""Our webhooks for a policy, with every default filled in as the API server stores them."""

from collections.abc import Container, Iterator

import msgspec

from webhook.core.kube import cel
from webhook.core.model.objects import Json
from webhook.core.model.workload import WorkloadKind
from webhook.core.policy import resource
from webhook.core.policy.cel import custom_kinds, matching, scope
from webhook.core.policy.cel.matching import Matching
from webhook.core.policy.cel.outage import Outage
from webhook.core.policy.compiled import Policy
from webhook.core.policy.resource import Settings

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
# Timeouts add up, and a hung replica delays each write that an open webhook sees.
_QUICK_SECONDS = 2


def crd_of(kind: WorkloadKind) -> str:
    return f"{kind.plural}.{kind.group}"


class Webhooks:
    def __init__(
        self, policy: Policy, settings: Settings, outage: Outage, crds: Container[str]
    ) -> None:
        self._policy = policy
        self._settings = settings
        self._outage = outage
        custom = [rows for rows in policy.kinds.custom.values() if crd_of(rows[0]) in crds]
        self._workloads = matching.Workloads(policy, outage, [rows[0] for rows in custom])
        self._values = {
            **scope.values_of(policy),
            "customTemplate": custom_kinds.template_of_o(custom),
            "guardTaints": scope.data(outage.guard_taints),
            "overrideGroups": scope.data(outage.override_groups),
            **{f"custom{number}": each for number, each in enumerate(outage.custom_tests)},
        }

    def mutating(self) -> list[Json]:
        twins = self._twins("inject", self._workloads.inject(), self._judged(), "/mutate")
        return [{**each, "reinvocationPolicy": "IfNeeded"} for each in twins]

    def validating(self) -> list[Json]:
        workloads, judged = self._workloads, self._judged()
        custom = workloads.custom_workloads()
        everywhere = [_term("NotIn", [self._policy.own_namespace])]
        return [
            *self._twins("workloads", workloads.workloads(), judged),
            *self._of_pods(everywhere),
            *(self._twins("custom-workloads", custom, judged) if custom.rules else ()),
            # In every namespace: devices often live beside CVK, which the other rules leave out.
            *self._twins("devices", matching.DEVICES, []),
            self._webhook("disruptions", matching.DISRUPTIONS, [], "/validate"),
            # Open when down, or no Pod in the cluster could be scheduled.
            self._open("fence", matching.BINDINGS, everywhere),
            self._open("advice", matching.ADVICE, []),
            self._open("exceptions", matching.EXCEPTIONS, judged),
            self._open("dry-run", workloads.dry_run(), judged),
        ]

    def of_the_policy(self, probe: str) -> Json:
        """An answer to `probe` shows that the API server has taken up this very registration."""
        asked = f'object.metadata.?annotations[?"{resource.PROBE}"].orValue("{probe}")'
        tests = {"no-other-probe": f'!request.?dryRun.orValue(false) || {asked} == "{probe}"'}
        rule = matching.rule(resource.GROUP, "v1", ["CREATE", "UPDATE"], resource.PLURAL)
        return self._webhook("policy", Matching([rule], tests), [], "/validate")

    def _of_pods(self, everywhere: list[Json]) -> Iterator[Json]:
        workloads, enforces = self._workloads, self._policy.spec.mode == "enforce"
        held = "true" if self._outage.all_wait_because else workloads.suspect_pod
        yield self._open(
            "pods-open", workloads.other_pods(held if enforces else "false"), everywhere
        )
        if enforces:
            closed = self._webhook("pods", workloads.pods(held), self._judged(), "/validate")
            yield closed | {"failurePolicy": "Fail"}

    def _judged(self) -> list[Json]:
        spec = self._policy.spec.scope
        excluded = dict.fromkeys((*spec.exclude_namespaces, self._policy.own_namespace))
        terms = [_term("NotIn", [each for each in excluded if not matching.has_globs((each,))])]
        if not matching.has_globs(spec.include_namespaces):
            terms.append(_term("In", list(spec.include_namespaces)))
        return terms

    def _twins(
        self, name: str, match: Matching, terms: list[Json], path: str = "/validate"
    ) -> Iterator[Json]:
        if self._policy.spec.mode != "enforce":
            yield self._webhook(name, match, terms, path)
            return
        if not self._outage.all_wait_because:
            tests = {**match.conditions, "not-suspect": f"!({match.suspect})"}
            yield self._open(f"{name}-open", Matching(match.rules, tests), terms, path)
            match = Matching(match.rules, {**match.conditions, "suspect": str(match.suspect)})
        yield self._webhook(name, match, terms, path) | {"failurePolicy": "Fail"}

    def _open(self, name: str, match: Matching, terms: list[Json], path: str = "/validate") -> Json:
        seconds = min(_QUICK_SECONDS, self._settings.timeout_seconds)
        return self._webhook(name, match, terms, path) | {"timeoutSeconds": seconds}

    def _webhook(self, name: str, match: Matching, terms: list[Json], path: str) -> Json:
        service = {
            "name": resource.NAME,
            "namespace": self._policy.own_namespace,
            "port": self._settings.port,
            "path": path,
        }
        webhook = {
            "name": f"{name}.{resource.GROUP}",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": self._settings.timeout_seconds,
            "clientConfig": {"service": service},
            "rules": [{**each, "scope": "*"} for each in msgspec.to_builtins(match.rules)],
            "matchPolicy": "Equivalent",
            "namespaceSelector": {"matchExpressions": terms} if terms else {},
            "objectSelector": {},
        }
        conditions = [
            {"name": key, "expression": cel.filled(text, self._values)}
            for key, text in match.conditions.items()
        ]
        # The API server stores no empty list.
        return {**webhook, "matchConditions": conditions} if conditions else webhook


def _term(operator: str, names: list[str]) -> Json:
    return {"key": NAMESPACE_LABEL, "operator": operator, "values": names}
