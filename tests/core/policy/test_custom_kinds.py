"""Custom resources that hold a Pod template."""

import msgspec
import pytest

from tests.build import (
    DEFAULT,
    NOW,
    ON_LINUX,
    VIOLATIONS,
    found,
    mutate,
    owned_by,
    policy,
    request,
    validate,
    workload,
)
from tests.custom_kinds import PLACES, WORKER_KIND, WORKER_PLACE, custom_workload
from webhook.audit.replay import Replayer
from webhook.audit.writing.capture import decision_record
from webhook.core.model.errors import InputError
from webhook.core.snapshot.state import Snapshot

OWN = policy(workloadKinds=[WORKER_KIND])
OPERATOR = "system:serviceaccount:argo:controller"


@pytest.mark.parametrize("place", [*PLACES, WORKER_PLACE], ids=lambda each: each[1])
@pytest.mark.parametrize("rule", VIOLATIONS)
def test_each_kind_is_judged_at_its_template(place, rule):
    bad = custom_workload(place, **VIOLATIONS[rule])
    refusal = validate(bad, policy=OWN).findings[0]
    assert (refusal.rule, refusal.action) == (rule, "deny")
    assert refusal.path.startswith(f"{place[2]}.spec.")
    assert validate(custom_workload(place, image="b", **VIOLATIONS[rule]), bad, policy=OWN).allowed
    assert validate(custom_workload(place, nodeSelector=ON_LINUX), policy=OWN).scope == "off-device"
    assert mutate(custom_workload(place), policy=OWN).patch == ()


def test_a_kind_is_advised_as_the_built_in_one_that_it_is_like():
    advice = {
        place[1]: [rule for rule, _ in found(validate(custom_workload(place)))] for place in PLACES
    }
    assert advice["Rollout"] == advice["CloneSet"] == ["drain-blocker"]
    assert advice["DaemonSet"] == ["daemonset-on-devices"]
    assert advice["ScaledJob"] == advice["BroadcastJob"] == []


def test_no_template_is_unchecked_unless_it_is_borrowed():
    empty = {**custom_workload(), "spec": {"template": {"spec": {"containers": None}}}}
    assert validate(empty).unchecked[0].reason == "there is no Pod template at spec.template"
    empty["spec"]["workloadRef"] = {"kind": "Deployment", "name": "web"}
    assert (validate(empty).scope, validate(empty).unchecked) == ("not-judged", ())


@pytest.mark.parametrize(
    ("user", "api_version", "is_excepted"),
    [
        (OPERATOR, "argoproj.io/v1alpha1", True),
        (OPERATOR, "example.com/v1", False),
        ("dev", "argoproj.io/v1alpha1", False),
        ("system:serviceaccount:edge:default", "argoproj.io/v1alpha1", False),
    ],
)
def test_an_exception_covers_what_the_operator_makes_of_it(user, api_version, is_excepted):
    match = {"kinds": ["Rollout"], "names": ["o"]}
    exception = {
        "name": "x",
        "rules": ["node-name"],
        "match": match,
        "reason": "r",
        "expires": "2027-06-01",
    }
    under = policy(exceptions=[exception])
    assert validate(custom_workload(name="o", nodeName="sw-1"), policy=under).allowed
    made = workload("ReplicaSet", "o-6d4f", nodeName="sw-1", meta=owned_by("Rollout", api_version))
    assert validate(made, policy=under, user=user).allowed == is_excepted


def test_the_record_keeps_nothing_beside_the_template_and_replays():
    job = custom_workload(PLACES[1], nodeName="sw-1")
    job["spec"]["triggers"] = [{"metadata": {"host": "amqp://user:hunter2@queue"}}]
    record = decision_record(request(job), validate(job), DEFAULT, Snapshot(), NOW)
    assert b"hunter2" not in msgspec.json.encode(record)
    assert Replayer(lambda _: None, DEFAULT, NOW).replay(record).findings == record.findings


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"group": "apps"}, "must be an API group"),
        ({"kind": "Pod"}, "cannot be Pod"),
        ({"templatePath": 'spec"]'}, "must be a path"),
        ({"resource": "Workers"}, "must be a plural"),
    ],
)
def test_a_bad_entry_names_its_key(change, cause):
    with pytest.raises(InputError, match=f"workloadKinds.0..{next(iter(change))} {cause}"):
        policy(workloadKinds=[WORKER_KIND | change])
