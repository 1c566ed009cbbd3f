"""What a PolicyException covers, in each state and under each policy."""

from datetime import timedelta

import pytest

from tests.build import (
    APPROVAL,
    DEFAULT,
    GUARD,
    NOW,
    binding,
    cluster,
    device,
    found,
    policy,
    policy_exception,
    request,
    validate,
    workload,
)
from tests.fleet import action, running, switch
from webhook.core.engine import messages
from webhook.core.engine.stored.exceptions import survey
from webhook.core.model.errors import InputError
from webhook.core.model.findings import Action
from webhook.core.snapshot.stored import CustomObjects

PINNED = workload(nodeName="sw-1")


def approved(*rules, decision=None, **keys):
    return policy_exception(
        *rules or ["node-name"], status={"decision": APPROVAL | (decision or {})}, **keys
    )


def pinning(*stored, manifest=PINNED, **keys):
    decision = validate(manifest, snapshot=cluster(device(), *stored), **keys)
    return next(each for each in decision.findings if each.rule == "node-name")


def test_an_approved_request_is_an_exception_like_any_other():
    finding = pinning(approved())
    assert (finding.action, finding.exception, finding.exception_reason) == (
        "audit",
        "edge/web",
        "One uplink.",
    )
    assert pinning(approved(), now=NOW + timedelta(days=50)).action == "warn"


@pytest.mark.parametrize(
    ("stored", "keys", "said"),
    [
        (policy_exception("node-name"), {}, "needs approval"),
        (approved(generation=2), {}, "needs approval"),
        (approved(decision={"result": "Denied", "reason": "Use a label."}), {}, "denied by pat: Use a label."),
        (approved(), {"now": NOW + timedelta(days=51)}, "expired on 2027-03-01"),
        (approved(expires="2027-04-10"), {}, "more than 90 days"),
        (approved(expires="2027-04-10"), {"now": NOW + timedelta(days=30)}, "more than 90 days"),
        (approved(), {"policy": policy(exceptionRequests={"maxDays": 7})}, "more than 7 days"),
        (approved(), {"policy": policy(exceptionRequests={"rules": []})}, "cannot be asked for"),
        (approved("node-name", "fenced-device"), {}, "fenced-device cannot be asked for"),
        (approved("node-name", "node-nmae"), {}, 'Did you mean "node-name"'),
        (approved(), {"namespace": "shop"}, "guard taints."),
        (approved(), {"manifest": workload(name="web-2", nodeName="sw-1")}, "guard taints."),
        (approved(), {"manifest": workload("Job", nodeName="sw-1")}, "guard taints."),
        (approved(match={"name": ["web"]}), {}, "guard taints."),
        (approved(match={"names": []}), {}, "guard taints."),
        (approved(match={"names": None}), {}, "guard taints."),
        (approved(match={"namespaces": ["*"]}), {"namespace": "shop"}, "guard taints."),
    ],
)  # fmt: skip
def test_anything_less_covers_nothing(stored, keys, said):
    finding = pinning(stored, **keys)
    assert (finding.action, finding.exception, said in finding.message) == ("deny", None, True)


def test_a_malformed_request_does_not_affect_its_neighbour():
    assert pinning(approved(name="a", expires="soon"), approved()).exception == "edge/web"


def test_no_request_covers_the_fence_or_a_reload():
    wide = [
        approved(rule, name=rule, match={})
        for rule in ("fenced-device", "direct-binding", "live-workload")
    ]
    state = cluster(device("sw-1", GUARD), switch(), *running().values(), *wide)
    assert {"fenced-device", "direct-binding"} == {
        e.rule for e in validate(binding("sw-1"), snapshot=state).with_action(Action.DENY)
    }
    assert found(validate(action(), snapshot=state)) == [("live-workload", "deny")]
    with pytest.raises(InputError, match="exceptionRequests"):
        policy(exceptionRequests={"rules": ["fenced-device"]})


@pytest.mark.parametrize(
    ("arriving", "stored", "wanted"),
    [
        (policy_exception("node-name"), [], [("exception-pending", "warn")]),
        (approved(), [], [("exception-pending", "warn")]),
        (policy_exception("node-name"), [approved()], []),
        (policy_exception("node-name", expires="2027-03-02"), [approved()], [("exception-pending", "warn")]),
        (policy_exception("node-name", expires="2027-03-01T00:00:00Z"), [approved()], []),
        (policy_exception("node-name", expires="2026-01-01"), [], [("exception-pending", "warn")]),
        (policy_exception("live-workload"), [], [("exception-invalid", "deny")]),
        (policy_exception("node-name", reason=" "), [], [("exception-invalid", "deny")]),
        (policy_exception("node-name"), [policy_exception("a", name=f"a{n}") for n in range(20)], [("exception-invalid", "deny")]),
        (policy_exception("node-name"), [approved(name=f"a{n}") for n in range(20)], [("exception-pending", "warn")]),
    ],
)  # fmt: skip
def test_the_answer_to_a_request(arriving, stored, wanted):
    assert found(validate(arriving, snapshot=cluster(*stored))) == wanted


def test_a_refusal_says_how_to_ask_only_where_that_can_work():
    def last_line_but_one(manifest, **terms):
        under = policy(exceptionRequests={"contact": "#platform", **terms})
        return messages.refusal(request(manifest), validate(manifest, policy=under)).splitlines()[
            -2
        ]

    assert last_line_but_one(PINNED).startswith("To ask for an exception (contact: #platform): ")
    assert last_line_but_one(PINNED, rules=["scheduler-name"]) == "For help, contact #platform"


def test_a_rule_that_kept_quiet_behind_another_is_asked_for_too():
    strict = policy(rules={"drain-blocker": {"action": "deny"}})
    decision = validate(workload(schedulerName="other"), policy=strict)
    assert (found(decision), decision.asking.rules) == (
        [("scheduler-name", "deny")],
        ("scheduler-name", "drain-blocker"),
    )


def test_the_list_says_what_each_lets_in():
    idle = approved(name="idle", match={"names": ["gone"]}, expires="2027-01-12")
    waiting = policy_exception("scheduler-name", name="waiting", match={"names": ["oth*"]})
    state = cluster(
        device(), PINNED, workload(name="other", schedulerName="a"), approved(), idle, waiting
    )
    listed = survey(DEFAULT, state, CustomObjects(), NOW, None)
    assert [(e.name, e.state, e.workloads, e.unused, e.expires_soon) for e in listed] == [
        ("idle", "Approved", [], True, True),
        ("waiting", "Pending", ["Deployment edge/other"], False, False),
        ("web", "Approved", ["Deployment edge/web"], False, False),
    ]


OLD = {"name": "old", "rules": ["node-name"], "reason": "A trial.", "expires": "2027-01-01", "match": {"namespaces": ["edge"]}}  # fmt: skip


@pytest.mark.parametrize(
    ("stored", "own", "state"),
    [
        ([approved(decision={"result": "Denied"})], [], "Denied"),
        ([approved(expires="2027-01-09")], [], "Expired"),
        ([], [OLD], "Expired"),
    ],
)
def test_the_list_says_what_still_runs_once_an_exception_is_over(stored, own, state):
    snapshot = cluster(device(), PINNED, workload(name="clean"), *stored)
    [each] = survey(policy(exceptions=own), snapshot, CustomObjects(), NOW, None)
    assert (each.state, each.workloads) == (state, ["Deployment edge/web"])


@pytest.mark.parametrize(("stored", "is_told"), [([], True), ([policy_exception("scheduler-name")], True), ([policy_exception("node-name")], False)])  # fmt: skip
def test_an_owner_who_has_asked_is_not_told_to_ask(stored, is_told):
    decision = validate(PINNED, snapshot=cluster(device(), *stored))
    assert ("To ask for" in messages.refusal(request(PINNED), decision)) is is_told
