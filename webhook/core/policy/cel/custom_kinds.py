"""The Pod template of a custom kind, in CEL."""

from collections.abc import Iterable

from webhook.core.kube import cel
from webhook.core.kube.kinds import KINDS
from webhook.core.model.objects import REQUIRED
from webhook.core.model.workload import WorkloadKind

IS_BUILT_IN = f"request.kind.group in {cel.literal(sorted({group for group, _ in KINDS}))}"


def template_of_o(kinds: Iterable[list[WorkloadKind]]) -> str:
    """For the placeholder `<<customTemplate>>`."""
    choices = []
    for rows in kinds:
        for row in rows:
            way = "dyn(o)" + "".join(f'[?"{step}"]' for step in row.template)
            choices.append(
                f'request.kind.group == "{row.group}" && request.kind.kind == "{row.name}"'
                f" && {way}.?spec.hasValue() ? {way}.value() : "
            )
    return f"({''.join(choices)}dyn({{}}))"


def template(of: str) -> str:
    return f"[{of}].map(o, <<customTemplate>>)[0]"


def _unless_null(of: str, *keys: str) -> str:
    """Entries of a map literal."""
    return ", ".join(f'?"{k}": optional.ofNonZeroValue(dyn({of}.?{k}.orValue(null)))' for k in keys)


def _each(items: str, *keys: str) -> str:
    listed = f"optional.ofNonZeroValue(dyn({items}.orValue(null))).orValue(dyn([]))"
    return f"dyn({listed}.map(i, {{{_unless_null('i', *keys)}}}))"


# A CRD with no schema for its template keeps nulls, on which a condition would fail and so refuse.
_TERMS = f"s.?affinity.?nodeAffinity.?{REQUIRED}.?nodeSelectorTerms"
_WITHOUT_NULLS = (
    "dyn({"
    + _unless_null("s", "nodeName", "schedulerName", "nodeSelector", "runtimeClassName", "volumes")
    + f', "tolerations": {_each("s.?tolerations", "key", "operator", "value", "effect")}'
    + f', "affinity": dyn({{"nodeAffinity": dyn({{"{REQUIRED}": {{"nodeSelectorTerms": '
    + _each(_TERMS, "matchExpressions", "matchFields")
    + "}})"
    + "".join(
        f', "{side}": dyn({{{_unless_null(f"s.?affinity.?{side}", REQUIRED)}}})'
        for side in ("podAffinity", "podAntiAffinity")
    )
    + "})})"
)


def pod_spec(of: str) -> str:
    return f"[{template(of)}.?spec.orValue(dyn({{}}))].map(s, {_WITHOUT_NULLS})[0]"


CHANGES_THE_TEMPLATE = f"!({cel.IS_UPDATE}) || {template('object')} != {template('oldObject')}"
