"""Which writes wait while every replica is down.

Each expression is true for all that its rules could refuse, and may be true for more.
"""

from webhook.core.cvk.contract import DRAINABLE_OWNER, MAINTENANCE_TAINT
from webhook.core.cvk.label import DRAIN_SAFE, INJECTED, WITHDRAWN
from webhook.core.kube import cel, limits
from webhook.core.kube.cel import NODE_TERMS, TOLERATIONS, all_of, any_of, literal
from webhook.core.kube.kinds import DEPLOYMENT, DRAINABLE_KINDS
from webhook.core.kube.workload import PORTABLE_VOLUMES, ROLLBACK_TO
from webhook.core.model.findings import Action
from webhook.core.model.objects import HOSTNAME_LABEL
from webhook.core.model.paths import Steps
from webhook.core.policy.cel import custom_kinds, scope
from webhook.core.policy.compiled import Policy
from webhook.core.rules import guard_toleration
from webhook.core.rules.base import OVERRIDE
from webhook.core.scheduling.targeting import HOST_KEYS

_NOT_BLANK = literal(r"[^\pZ\pC]")
_VOLUMES = "pod.?volumes.orValue([])"
_SPREAD = "pod.?topologySpreadConstraints.orValue([])"


def _annotation(of: str, key: str) -> str:
    return f'{of}.metadata.?annotations[?"{key}"]'


def _label(of: str) -> str:
    def label_at(steps: Steps) -> str:
        return f'{cel.field(of, steps)}.?metadata.?labels[?"{DRAIN_SAFE}"].orValue("false")'

    return cel.by_kind(label_at, cel.WITH_A_TEMPLATE)


def _twins() -> list[str]:
    """With each rule's default settings, which must be its strictest, and with every guard."""
    tests = []
    for each in Policy().rules.values():
        if each.rule.cel and each.action is Action.DENY:
            settings = {key: scope.data(value) for key, value in each.as_policy().items()}
            if each.rule is guard_toleration.RULE:
                settings["taints"] = "<<guardTaints>>"
            tests.append(f"size({cel.filled(each.rule.cel.offences, settings)}) > 0")
    return tests


# These come first. Going through such a list could cost more than the API server allows.
_PAST_A_LIMIT = any_of(
    f"size({TOLERATIONS}) > {limits.TOLERATIONS}",
    f"size({_VOLUMES}) > {limits.VOLUMES}",
    f"size({NODE_TERMS}) > {limits.NODE_TERMS}",
)
_BREAKS_PLACEMENT = any_of(
    *_twins(),
    f"{TOLERATIONS}.exists(t, <<guardTaints>>.exists(taint, {cel.MAY_COMPARE}))",
)
# A class can add a toleration.
_HAS_A_CLASS = 'pod.?runtimeClassName.orValue("") != ""'

_OWNERS = "object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))"
_IS_DRAINABLE_KIND = any_of(
    f'request.kind.kind == "{DEPLOYMENT.name}"',
    f"request.kind.kind in {literal(sorted(DRAINABLE_KINDS))} && size({_OWNERS}) == 0",
    *(
        f'request.kind.kind == "{kind}" && {_OWNERS}.exists(o, '
        f'o.apiVersion == "{owner.api_version}" && o.kind == "{owner.name}")'
        for kind, owner in DRAINABLE_OWNER.items()
    ),
)
# Those of `contract.blockers` that no placement rule finds, whatever the guards are.
_BLOCKS_A_DRAIN = any_of(
    f"!{_IS_DRAINABLE_KIND}",
    "has(pod.schedulingGroup)",
    f"[{scope.data(MAINTENANCE_TAINT)}].exists(taint, "
    f"{TOLERATIONS}.exists(t, {cel.TOLERATES} || {cel.MAY_COMPARE}))",
    f"{_VOLUMES}.exists(v, {all_of(*(f'!has(v.{each})' for each in sorted(PORTABLE_VOLUMES)))})",
)
_CONTRADICTS_ITS_LABEL = (
    f'[{_label("object")}].exists(claim, claim != "false"'
    f' && (claim != "true" || {_BLOCKS_A_DRAIN}))'
)
# Only there can `drain-claim` refuse.
_IS_THE_AUTHORS = f"size({_OWNERS}) == 0"

_HAD_OUR_LABEL = all_of(
    cel.IS_UPDATE,
    f"request.kind.kind in {literal(sorted(DRAINABLE_KINDS))}",
    any_of(*(f"{_annotation(each, INJECTED)}.hasValue()" for each in ("object", "oldObject"))),
    f'{_label("oldObject")} == "true"',
)
_LACKS_THE_LABEL = f'{_label("object")} != "true"'
# For each term, the lists of hosts that it must be among.
_HOSTS_BY_TERM = (
    f"{NODE_TERMS}.map(term, (term.?matchExpressions.orValue([]) + term.?matchFields.orValue([]))"
    f'.filter(e, e.operator == "In" && e.key in {literal(HOST_KEYS)}).map(e, e.values))'
)
# Those of `contract.doubts`, for which we would withdraw our label.
_RAISES_A_DOUBT = any_of(
    f"{_SPREAD}.exists(c, size(c.?matchLabelKeys.orValue([])) > 0)",
    f'"{HOSTNAME_LABEL}" in pod.?nodeSelector.orValue({{}})',
    all_of(
        f"pod.?affinity != {cel.pod_spec('oldObject', DRAINABLE_KINDS.values())}.?affinity",
        f"[{_HOSTS_BY_TERM}].exists(terms, size(terms) > 0 && terms.all(t, size(t) > 0) && ("
        "terms.exists(t, size(t) > 1) || terms.all(t, t[0].all(v, v == terms[0][0][0]))))",
    ),
)

ROLLS_BACK = all_of(
    f'request.kind.kind == "{DEPLOYMENT.name}"',
    f"{_annotation('object', ROLLBACK_TO)}.hasValue()",
    any_of(
        f"!({cel.IS_UPDATE})",
        f"{_annotation('object', ROLLBACK_TO)} != {_annotation('oldObject', ROLLBACK_TO)}",
        "oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false)",
    ),
)

# These two are about the Pod spec `pod`. A new Pod has its class's tolerations already.
POD = any_of(_PAST_A_LIMIT, _BREAKS_PLACEMENT, all_of(cel.IS_UPDATE, _HAS_A_CLASS))
WORKLOAD = any_of(
    ROLLS_BACK,
    _PAST_A_LIMIT,
    _BREAKS_PLACEMENT,
    _HAS_A_CLASS,
    all_of(any_of(_IS_THE_AUTHORS, _HAD_OUR_LABEL), _CONTRADICTS_ITS_LABEL),
    all_of(_HAD_OUR_LABEL, any_of(_LACKS_THE_LABEL, _RAISES_A_DOUBT)),
)

# No custom kind can be drained, so any claim but "false" is untrue.
_CLAIM = f'{custom_kinds.template("object")}.?metadata.?labels[?"{DRAIN_SAFE}"].orValue("false")'
CUSTOM_WORKLOAD = any_of(
    all_of(_IS_THE_AUTHORS, f'{_CLAIM} != "false"'),
    cel.with_pod(
        custom_kinds.pod_spec("object"), any_of(_PAST_A_LIMIT, _BREAKS_PLACEMENT, _HAS_A_CLASS)
    ),
)

# The open twin comes first, and may have withdrawn the label. `WORKLOAD` holds a write that only
# says so, and one that keeps the label beside a blocker.
DROPS_OUR_LABEL = all_of(
    _HAD_OUR_LABEL,
    _LACKS_THE_LABEL,
    f'{_annotation("object", INJECTED)}.orValue("") != "{WITHDRAWN}"',
)

PDB = (
    'has(object.spec.maxUnavailable) ? string(object.spec.maxUnavailable).matches("^0+%?$")'
    ' : string(object.spec.?minAvailable.orValue("100%")).matches("^0*100%$")'
)

RELOAD = "!" + all_of(
    f'{_annotation("object", OVERRIDE)}.orValue("").matches({_NOT_BLANK})',
    f"{cel.GROUPS}.exists(g, g in <<overrideGroups>>)",
)
