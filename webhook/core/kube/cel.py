"""Writing CEL for the API server.

An expression may have placeholders such as `<<labels>>`. They are filled from a policy.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping

from webhook.core.kube.kinds import KINDS, POD
from webhook.core.model.objects import DEFAULT_SCHEDULER, REQUIRED, Json
from webhook.core.model.paths import Steps
from webhook.core.model.workload import WorkloadKind

WITH_A_TEMPLATE = [kind for kind in KINDS.values() if kind is not POD]

IS_POD = f'request.kind.kind == "{POD.name}"'
IS_UPDATE = 'request.operation == "UPDATE"'
USER, GROUPS = "request.userInfo.username", "request.userInfo.?groups.orValue([])"

# These are about the Pod spec `pod`.
TOLERATIONS = "pod.?tolerations.orValue([])"
NODE_TERMS = f"pod.?affinity.?nodeAffinity.?{REQUIRED}.?nodeSelectorTerms.orValue([])"
USES_DEFAULT_SCHEDULER = f'pod.?schedulerName.orValue("") in ["", "{DEFAULT_SCHEDULER}"]'
# On an update, a Pod's `nodeName` is a fact and not a wish.
NAMES_A_NODE = f'(pod.?nodeName.orValue("") != "" && !({IS_POD} && {IS_UPDATE}))'

# Whether the toleration `t` matches `taint`, unless it has Gt or Lt.
TOLERATES = (
    '(t.?effect.orValue("") in ["", string(taint.effect)]'
    ' && t.?key.orValue("") in ["", string(taint.key)]'
    ' && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"]'
    ' && t.?value.orValue("") == taint.?value.orValue("")))'
)
# Whether it has one of those, and so might match.
MAY_COMPARE = (
    '(t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])'
)


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def filled(expression: str, values: Mapping[str, str]) -> str:
    return re.sub(r"<<(\w+)>>", lambda found: values[found[1]], expression)


def any_of(*tests: str) -> str:
    return _joined(tests, " || ", "false")


def all_of(*tests: str) -> str:
    return _joined(tests, " && ", "true")


def _joined(tests: Iterable[str], operator: str, neutral: str) -> str:
    kept = [each for each in tests if each != neutral]
    return f"({operator.join(kept)})" if len(kept) > 1 else kept[0] if kept else neutral


def pattern_of(globs: Iterable[str]) -> str:
    """A literal for `matches`. `*` and `?` are the only wildcards, and no glob matches nothing."""
    escaped = (re.sub(r"[^\w*?:-]", lambda c: f"\\x{{{ord(c[0]):x}}}", each) for each in globs)
    choices = [each.replace("?", ".").replace("*", ".*") for each in escaped]
    return literal(f"^(?s:{'|'.join(choices)})$" if choices else "a^")


def caveat_of_taints(taints: Iterable[Json]) -> str | None:
    if any(each.get("value", "").lstrip("-").isdecimal() for each in taints):
        return "A Gt or Lt toleration is not matched with a taint whose value is a number."
    return None


def with_pod(pod_spec: str, expression: str) -> str:
    """Match conditions have no variables, so a one-item list gives the name `pod` its value."""
    return f"[{pod_spec}].map(pod, {expression})[0]"


def by_kind(
    of_template: Callable[[Steps], str], kinds: Iterable[WorkloadKind] = KINDS.values()
) -> str:
    """The expression for the request's kind, given the way to that kind's Pod template."""
    names: dict[Steps, list[str]] = {}
    for kind in kinds:
        names.setdefault(kind.template, []).append(kind.name)
    *others, usual = sorted(names, key=lambda steps: len(names[steps]))
    tests = (f"request.kind.kind in {literal(names[e])} ? {of_template(e)} : " for e in others)
    return f"({''.join(tests)}{of_template(usual)})"


def field(of: str, steps: Steps) -> str:
    return ".".join((f"dyn({of})", *map(str, steps)))


def pod_spec(of: str, kinds: Iterable[WorkloadKind] = KINDS.values()) -> str:
    return by_kind(lambda template: field(of, (*template, "spec")), kinds)


def resource_rules(kinds: Iterable[WorkloadKind]) -> list[Json]:
    """The `rules` of a webhook or a policy that is to see writes of these kinds."""
    plurals: dict[tuple[str, str], list[str]] = {}
    for kind in kinds:
        plurals.setdefault((kind.group, kind.version), []).append(kind.plural)
    return [
        {
            "apiGroups": [group],
            "apiVersions": [version],
            "operations": ["CREATE", "UPDATE"],
            "resources": names,
        }
        for (group, version), names in plurals.items()
    ]
