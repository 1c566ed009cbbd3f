"""A policy's scope and its `match` entries in CEL. Each mirrors a function of the engine."""

from msgspec import UNSET

from webhook.core.kube.callers import CONTROLLER_USERS
from webhook.core.kube.cel import all_of, any_of, literal, matches, tolerates
from webhook.core.kube.tolerations import KUBERNETES_TAINT_PREFIX
from webhook.core.model.objects import REQUIRED, LabelSelector
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import MatchSpec
from webhook.core.scheduling.devices import DeviceNodes
from webhook.core.scheduling.targeting import PLATFORM_LABELS

IS_POD = 'request.kind.kind == "Pod"'
_GROUPS = "request.userInfo.?groups.orValue([])"


def pod_spec(of: str) -> str:
    return (
        f'{IS_POD} ? dyn({of}).spec : request.kind.kind == "CronJob" ? '
        f"dyn({of}).spec.jobTemplate.spec.template.spec : dyn({of}).spec.template.spec"
    )


def match_conditions(policy: Policy) -> dict[str, str]:
    scope = policy.spec.scope
    excluded = (*scope.exclude_namespaces, policy.own_namespace)
    exempt = (*sorted(CONTROLLER_USERS), *scope.trusted_users)
    mirror = all_of(
        IS_POD,
        f'"system:nodes" in {_GROUPS}',
        'request.userInfo.username == "system:node:" + dyn(object).spec.?nodeName.orValue("")',
        'object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()',
    )
    return {
        "a-judged-namespace": all_of(
            matches("request.namespace", scope.include_namespaces),
            f"!({matches('request.namespace', excluded)})",
        ),
        "not-an-exempt-caller": f"!({matches('request.userInfo.username', exempt)})",
        "not-a-mirror-pod": f"!{mirror}",
        "changes-the-template": (
            f'request.operation != "UPDATE" || ({IS_POD} ? '
            "dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations : "
            'request.kind.kind == "CronJob" ? dyn(object).spec.jobTemplate.spec.template != '
            "dyn(oldObject).spec.jobTemplate.spec.template : "
            "dyn(object).spec.template != dyn(oldObject).spec.template)"
        ),
    }


def names_a_node(pod: str) -> str:
    """On an update, a Pod's `nodeName` is a fact and not a wish."""
    return f'({pod}.?nodeName.orValue("") != "" && !({IS_POD} && request.operation == "UPDATE"))'


def in_scope(pod: str, policy: Policy, tolerates_a_guard: str) -> str:
    on_device = f"!{_off_device(pod, policy.devices)}"
    if policy.spec.scope.workloads == "may-land":
        return on_device
    return all_of(
        on_device, any_of(names_a_node(pod), _targets(pod, policy.devices), tolerates_a_guard)
    )


def _terms(pod: str) -> str:
    return f"{pod}.?affinity.?nodeAffinity.?{REQUIRED}.?nodeSelectorTerms.orValue([])"


def _off_device(pod: str, devices: DeviceNodes) -> str:
    selector, absent = f"{pod}.?nodeSelector", literal(devices.absent_labels)
    by_selector = [f"{selector}[?{literal(key)}].hasValue()" for key in devices.absent_labels]
    by_selector += [
        f"{selector}[?{literal(key)}].orValue({literal(value)}) != {literal(value)}"
        for key, value in devices.labels.items()
    ]
    no_device_meets = any_of(
        f'e.key in {absent} && e.operator in ["In", "Exists", "Gt", "Lt"]',
        *(f"e.key == {literal(key)} && !{_meets(value)}" for key, value in devices.labels.items()),
    )
    by_affinity = (
        f"size({_terms(pod)}) > 0 && {_terms(pod)}.all(term, "
        f"term.?matchExpressions.orValue([]).exists(e, {no_device_meets}))"
    )
    by_taint = [
        f"!has({pod}.runtimeClassName) && "
        f"!{pod}.?tolerations.orValue([]).exists(t, {tolerates(each)})"
        for each in devices.taints
        if each.effect != "PreferNoSchedule" and not each.key.startswith(KUBERNETES_TAINT_PREFIX)
    ]
    return all_of(
        f"!{names_a_node(pod)}",
        f'{pod}.?schedulerName.orValue("") in ["", "default-scheduler"]',
        any_of(*by_selector, by_affinity, *by_taint),
    )


def _meets(value: str) -> str:
    """Whether a label with this value meets the requirement `e`."""
    among = f"{literal(value)} in e.?values.orValue([])"
    number = value.lstrip("+-")
    comparisons = (
        f'e.operator == "{name}" && e.values[0].matches("^[+-]?[0-9]{{1,18}}$") '
        f"&& {int(value)} {sign} int(e.values[0])"
        for name, sign in (("Gt", ">"), ("Lt", "<"))
        if number.isascii() and number.isdecimal()
    )
    return any_of(
        'e.operator == "Exists"',
        f'e.operator == "In" && {among}',
        f'e.operator == "NotIn" && !({among})',
        *comparisons,
    )


def _targets(pod: str, devices: DeviceNodes) -> str:
    platforms, known = literal(sorted(PLATFORM_LABELS)), literal(list(devices.labels))
    ours = '{}.matches("^([^/]*[.])?cisco[.]vk/")'
    selector = f"{pod}.nodeSelector"
    by_key = any_of(
        *(
            f"k == {literal(key)} && {selector}[k] == {literal(v)}"
            for key, v in devices.labels.items()
        ),
        f'!(k in {known}) && (k == "platform" && {selector}[k] in {platforms} '
        f"|| {ours.format('k')})",
    )
    by_requirement = any_of(
        *(f"e.key == {literal(key)} && {_meets(value)}" for key, value in devices.labels.items()),
        f'!(e.key in {known}) && (e.key == "platform" && e.?values.orValue([]).exists(v, v in '
        f"{platforms}) || {ours.format('e.key')})",
    )
    by_taint = any_of(*map(tolerates, devices.taints))
    return any_of(
        f"has({selector}) && {selector}.exists(k, {by_key})",
        f"{_terms(pod)}.exists(term, term.?matchExpressions.orValue([]).exists(e, "
        f'e.operator in ["In", "Exists", "Gt", "Lt"] && {by_requirement}))',
        f'{pod}.?tolerations.orValue([]).exists(t, t.?key.orValue("") != "" && {by_taint})',
    )


def matching(match: MatchSpec) -> str:
    subjects = (
        ("request.namespace", match.namespaces),
        ("request.kind.kind", match.kinds),
        ("request.userInfo.username", match.users),
    )
    tests = [matches(subject, patterns) for subject, patterns in subjects if patterns is not UNSET]
    if match.groups is not UNSET:
        tests.append(f"{_GROUPS}.exists(g, {matches('g', match.groups)})")
    if match.names is not UNSET:
        names = '[object.metadata.?name.orValue(""), object.metadata.?generateName.orValue("")]'
        tests.append(f'{names}.exists(n, n != "" && {matches("n", match.names)})')
    if match.namespace_selector is not UNSET:
        tests.append(_selects(match.namespace_selector))
    return all_of(*tests)


def _selects(selector: LabelSelector) -> str:
    def among(key: str, values: tuple[str, ...] | None) -> str:
        label = f"namespaceObject.metadata.?labels[?{literal(key)}]"
        within = "true" if values is None else f"{label}.value() in {literal(values)}"
        return all_of(f"{label}.hasValue()", within)

    tests = [among(key, (value,)) for key, value in selector.match_labels.items()]
    for each in selector.match_expressions:
        test = among(each.key, each.values if each.operator in ("In", "NotIn") else None)
        tests.append(test if each.operator in ("In", "Exists") else f"!({test})")
    return all_of(*tests)
