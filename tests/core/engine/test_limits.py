import json
import tracemalloc
from fractions import Fraction
from math import ceil

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import oversized
from tests.build import (
    ANNOTATION,
    DEFAULT,
    KINDS,
    LABEL,
    MANAGER,
    NODES,
    NOW,
    ON_DEVICES,
    ON_LINUX,
    WILDCARD,
    WORKER,
    budget,
    cluster,
    device,
    found,
    node_affinity,
    policy,
    review_body,
    sized,
    validate,
    workload,
)
from tests.command import cvk_guard
from tests.drains import app, switches
from tests.records import Log
from webhook.audit.reading import lines
from webhook.core import engine
from webhook.core.engine.stored.judge import Judge
from webhook.core.kube.bounded_json import decode_object
from webhook.core.kube.quantities import thousandths
from webhook.core.model.request import Phase
from webhook.core.snapshot.stored import stored_in
from webhook.server.http import wire

REFUSED, WARNED = [("unreadable", "deny")], [("unreadable", "warn")]
ABSENT = {"key": "a", "operator": "DoesNotExist"}


def sent(new, old=None, *, policy=DEFAULT, phase=Phase.VALIDATE, **fields):
    body = msgspec.json.encode(review_body(new, old, **fields))
    return engine.review(wire.read_request(body, phase), policy, NODES, NOW)


def ports(count):
    return [{"name": "a", "ports": [{"hostPort": n + 1} for n in range(count)]}]


def spread(count):
    return [{"topologyKey": f"k{n}", "maxSkew": 1} for n in range(count)]


AT_SIZE = {
    "labels": (256, lambda n: {"labels": oversized.keys(n - 1)}),
    "nodeSelector": (256, lambda n: {"nodeSelector": oversized.keys(n)}),
    "tolerations": (1000, lambda n: {"tolerations": [{"key": "a"}] * n}),
    "volumes": (1000, lambda n: {"volumes": [{"name": "a", "secret": {}}] * n}),
    "containers": (256, lambda n: {"containers": [{"name": "a"}] * n}),
    "initContainers": (100, lambda n: {"initContainers": [{"resources": {"limits": oversized.keys(n, "1")}}]}),
    "overhead": (100, lambda n: {"overhead": oversized.keys(n, "1")}),
    "spec.containers": (1000, lambda n: {"containers": ports(n)}),
    "nodeAffinity": (256, lambda n: {"affinity": node_affinity(*[[("a", "Exists")]] * n)}),
    "affinity.nodeAffinity": (10_000, lambda n: {"affinity": node_affinity([("a", "In", *"b" * n)])}),
    "podAntiAffinity": (100, lambda n: {"affinity": oversized.repelling(n)}),
    "topologySpreadConstraints": (100, lambda n: {"topologySpreadConstraints": spread(n)}),
}  # fmt: skip


@pytest.mark.parametrize("field", AT_SIZE)
def test_each_limit_is_exact_on_every_kind(field):
    limit, make = AT_SIZE[field]
    for kind in KINDS:
        assert REFUSED[0] not in found(sent(workload(kind, **make(limit))))
        [finding] = sent(workload(kind, **make(limit + 1))).findings
        assert (finding.rule, finding.action, finding.path.endswith(field)) == (*REFUSED[0], True)
        assert f"{limit + 1:,}" in finding.message


@pytest.mark.parametrize("make", [oversized.wildcards, oversized.with_env])
@pytest.mark.parametrize("count", [1001, 30_000])
def test_modes_exemptions_and_the_off_device_proof_hold_past_a_limit(make, count):
    count = 30_000 if make is oversized.with_env else count
    heavy = make(count)
    assert found(sent(heavy)) == REFUSED
    assert found(sent(heavy, policy=policy(mode="warn"))) == WARNED
    assert found(sent(heavy, namespace="kube-system")) == []
    assert found(sent(heavy, userInfo={"username": MANAGER})) == []
    assert found(sent(make(count, nodeSelector=ON_LINUX))) == []
    assert sent(make(count, "Deployment"), phase=Phase.MUTATE).patch == ()


@pytest.mark.parametrize("scope", [{"deviceNodes": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}, {"workloads": "targets-device"}])  # fmt: skip
def test_what_was_not_parsed_proves_nothing(scope):
    assert found(sent(oversized.wildcards(30_000), policy=policy(scope=scope))) == REFUSED


@pytest.mark.parametrize("count", [1001, 30_000])
def test_the_update_rule_past_a_limit(count):
    def heavy(tolerations=count, **pod):
        return workload(tolerations=[{"key": f"k{n}"} for n in range(tolerations)], **pod)

    old = heavy()
    assert found(sent(old, old)) == []
    assert sent(sized(5, old), old).allowed
    bumped = sent(heavy(image="flash:b.tar"), old)
    assert (found(bumped), "unschedulable" in str(bumped.unchecked)) == (WARNED, True)
    assert found(sent(heavy(nodeName="sw-1"), old))[:2] == [*WARNED, ("node-name", "deny")]
    assert found(sent(heavy(count + 1), old)) == REFUSED
    swapped = heavy()
    swapped["spec"]["template"]["spec"]["tolerations"][-1] = WILDCARD
    assert found(sent(swapped, old)) == REFUSED
    assert found(sent(heavy(), heavy(nodeSelector=ON_LINUX))) == REFUSED
    assert sent(heavy(3), old).allowed


def test_a_running_pod_cannot_hide_a_new_toleration_among_thousands():
    old, new = (workload("Pod", nodeName="sw-1", tolerations=[{"key": "a"}] * 30_000) for _ in "ab")
    new["spec"]["tolerations"].append(WILDCARD)
    assert (found(sent(old, old)), found(sent(new, old))) == ([], REFUSED)


def test_an_old_object_with_thousands_of_variables_keeps_our_label_and_gets_a_new_image():
    ours = {"labels": {LABEL: "true"}, "meta": {"annotations": {ANNOTATION: "true"}}}
    old = oversized.with_env(30_000, "Deployment", **ours)
    new = oversized.with_env(30_000, "Deployment", "flash:b.tar")
    assert sent(new, old, phase=Phase.MUTATE).adds_label
    assert (
        found(sent(oversized.with_env(30_000, "Deployment", "flash:b.tar", **ours), old)) == WARNED
    )


def test_a_budget_past_a_limit():
    wide = {"matchExpressions": [ABSENT] * 1001}
    old = budget(selects=wide, maxUnavailable=1)
    assert found(sent(old)) == found(sent(budget(selects=wide, maxUnavailable=0), old)) == REFUSED
    assert found(sent(old, old)) == []


def test_check_has_the_same_limits(tmp_path):
    manifests = oversized.with_env(30_000), oversized.selector_by_terms(4500)
    (tmp_path / "a.json").write_text("".join(map(json.dumps, manifests)))
    result = cvk_guard("check", tmp_path, "-o", "json")
    paths = [[f["path"] for f in each["findings"]] for each in json.loads(result.stdout)["results"]]
    assert (result.returncode, paths[0], len(paths[1])) == (1, ["spec.containers"], 2)


def test_findings_are_capped_with_the_new_ones_first():
    kept = [{"key": "cisco.vk/device-maintenance", "operator": "Exists"}] * 900
    decision = validate(workload(tolerations=[*kept, WILDCARD]), workload(tolerations=kept))
    guard = [each for each in decision.findings if each.rule == "guard-toleration"]
    assert (len(guard), sum(each.count for each in guard)) == (101, 901)
    assert [each.path for each in guard if each.action == "deny"] == [
        "spec.template.spec.tolerations[900]"
    ]


@pytest.mark.parametrize("selector", [lambda _: {}, lambda n: {"matchExpressions": [{**ABSENT, "key": f"k{n}"}]}])  # fmt: skip
def test_a_thousand_deployments_under_a_thousand_budgets(selector):
    claimed = [workload(name=f"app-{n}", labels={LABEL: "true"}) for n in range(1000)]
    budgets = [budget(f"pdb-{n}", selector(n), maxUnavailable=int(n != 999)) for n in range(1000)]
    state, log = cluster(device(), device("sw-2"), *claimed, *budgets), Log()
    for arriving in (claimed[0], budget("new", {}, maxUnavailable=0)):
        decision = log.add(arriving, state=state)
        assert ("pdb-never-evicts", "deny") in found(decision)
        assert "more than 100000 steps" in str(decision.unchecked)
        assert (len(decision.findings) < 310, len(log.lines[-1]) <= 256 * 1024) == (True, True)
    other = validate(claimed[0], snapshot=state, namespace="other")
    assert (found(other), other.unchecked) == ([("pdb-missing", "warn")], ())


@pytest.mark.parametrize(
    ("expression", "is_evaluated"),
    [
        ("podSpec.containers[0].env.all(e, e in podSpec.containers[0].env)", False),
        ("podSpec.containers.all(c, c.env.all(e, e in c.env))", False),
        ("[podSpec.containers[0].env].all(l, l.all(e, e in l))", False),
        ("podSpec.containers[0].env.all(e, object == object)", False),
        ("podSpec.containers.all(c, c.env.all(e, e.name != 'podSpec' && c.name != ''))", True),
        ("podSpec.containers[0].env.all(e, e.name != request.namespace)", True),
    ],
)
def test_a_cel_loop_that_reads_a_long_list_again_is_not_run(expression, is_evaluated):
    custom = policy(customRules=[{"id": "custom-a", "expression": expression, "message": "No."}])
    assert validate(oversized.with_env(50), policy=custom).allowed
    decision = validate(oversized.with_env(6000), policy=custom)
    assert decision.allowed is is_evaluated
    assert is_evaluated or "those lists are too long" in decision.findings[0].message


def test_the_quadratic_rule_on_6000_tolerations_never_runs():
    expression = "podSpec.tolerations.all(t, t in podSpec.tolerations)"
    custom = policy(customRules=[{"id": "custom-a", "expression": expression, "message": "No."}])
    many = workload("Pod", tolerations=[{"key": f"k{n}"} for n in range(6000)])
    assert (found(sent(many, policy=custom)), sent(many, policy=custom).evaluated) == (REFUSED, ())


def test_a_record_has_a_hard_limit_whatever_is_long():
    log, long = Log(), "\U0001f600" * 300_000
    log.add(oversized.wildcards(1000), uid=long, user=long, groups=(long,) * 3, name=long)
    record = json.loads(log.lines[-1])
    assert (len(log.lines[-1]) <= 256 * 1024, record["allowed"]) == (True, False)
    assert (record["findings"][0]["count"], record["leftOut"]) == (1000, ["details", "object"])


def test_the_audit_commands_skip_and_count_an_overlong_line(tmp_path):
    log = Log()
    for _ in range(2):
        log.add(workload(nodeName="sw-1"))
    log.lines.insert(-1, b'{"type":"decision","version":1,"x":"%b"}\n' % (b"x" * 2 * lines.MAX_LINE_BYTES))  # fmt: skip
    path = log.save(tmp_path / "log")
    listed = cvk_guard("audit", "list", "--from", path, "-o", "json")
    result = json.loads(listed.stdout)
    assert (listed.returncode, len(result["decisions"]), result["skipped"]) == (0, 2, 1)
    assert "1 of them had more than the limit of 32 MiB" in listed.stderr


@given(st.from_regex(r"[0-9]{1,120}(\.[0-9]{0,120})?", fullmatch=True), st.sampled_from([("", 1), ("Ki", 1024), ("n", Fraction(1, 10**9)), ("e-0110", Fraction(1, 10**110)), ("E", 10**18)]))  # fmt: skip
def test_a_quantity_of_any_length(number, unit):
    exact = min(ceil(Fraction(number) * unit[1] * 1000), (2**63 - 1) * 1000)
    assert thousandths({"a": number + unit[0]}, "") == {"a": exact}


@given(st.integers(150, 3000), st.text('[]{}",\\a\U0001f600', max_size=50), st.integers(1, 3))
def test_what_stands_beside_a_deep_value_is_read_exactly(depth, text, times):
    string = json.dumps(text)
    deep = ",".join([f"[{string}," * depth + '"\\ud800"' + "]" * depth] * times)
    raw = f'{{"a":{string},"metadata":{{"deep":[{deep}],"b":[{string}]}},"c":{string}}}'
    kept, excesses = decode_object(raw.encode())
    assert (kept["a"], kept["metadata"]["b"], kept["c"]) == (text, [text], text)
    assert [each.steps for each in excesses] == ([("metadata", "deep")] if depth > 195 else [])


def test_a_huge_object_is_never_parsed_whole():
    body = msgspec.json.encode(review_body(oversized.with_env(235_000)))
    tracemalloc.start()
    wire.read_request(body, Phase.VALIDATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(body)


def test_another_namespaces_terms_count_towards_what_a_dry_run_may_take():
    terms = oversized.repelling(100, topologyKey="none", namespaceSelector={})
    pods = [workload("Pod", f"p{n}", affinity=terms, nodeName="worker-1") for n in range(9)]
    theirs = cluster(*pods, namespace="other").records["pods"].items()
    ours = [each for name in "abcdefgh" for each in app(name, 1, 2, 3, 4, 5, 6)]

    def gives_up(*others, holds_up_reviews=True):
        state = cluster(*switches(*"aaaaaaa"), WORKER, *ours)
        for key, pod in others:
            state.put("pods", key, pod)
        judge = Judge(DEFAULT, state, NOW, holds_up_reviews=holds_up_reviews)
        decision = judge.judge(stored_in(state, "deployments", ("edge", "a"))).decision
        return any("too many devices for a dry run" in e.reason for e in decision.unchecked)

    assert (gives_up(), gives_up(*theirs)) == (False, True)
    assert not gives_up(*theirs, holds_up_reviews=False)


def test_many_pods_with_terms_that_reach_everywhere_put_only_their_own_node_in_doubt():
    terms = oversized.repelling(100, topologyKey="none", namespaceSelector={})
    pods = [workload("Pod", f"p{n}", affinity=terms, nodeName="worker-1") for n in range(100)]
    state = cluster(device(), WORKER, *pods, namespace="other")
    assert validate(workload("Pod", nodeSelector=ON_DEVICES), snapshot=state).unchecked == ()
    there = workload("Pod", nodeSelector={"kubernetes.io/hostname": "ip-10-0-0-1"})
    [doubt] = validate(there, snapshot=state).unchecked
    assert doubt.reason == 'a Pod on Node "worker-1" cannot be read in full'
