"""Policy edits that are valid and likely not meant."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.build import MANAGER, policy, validate, workload
from webhook.manifests.policy_file import parse_policy

ELSEWHERE = MANAGER.replace("cvk-system", "cvk-lab")
# A scope, and the defaults that it drops.
SCOPES = [
    ({"excludeNamespaces": ["storage"]}, ["cvk-system", "kube-system"]),
    ({"excludeNamespaces": ["kube-*"]}, ["cvk-system"]),
    ({"excludeNamespaces": [], "includeNamespaces": ["edge-*"]}, []),
    ({"excludeNamespaces": ["cvk-system"], "extraExcludeNamespaces": ["kube-system"]}, []),
    ({"extraExcludeNamespaces": ["storage"], "extraTrustedUsers": ["operator"]}, []),
    ({"trustedUsers": ["operator"]}, [MANAGER]),
    ({"trustedUsers": [ELSEWHERE], "excludeNamespaces": ["cvk-lab"]}, ["kube-system"]),
]


def warnings(cvk_namespace=None, **spec):
    return parse_policy(json.dumps({"spec": spec}), "p", "cvk-guard", cvk_namespace)[1]


@pytest.mark.parametrize(("scope", "dropped"), SCOPES)
def test_a_dropped_default_is_named(scope, dropped):
    assert [each.split('"')[1] for each in warnings(scope=scope)] == dropped


def test_with_cvk_elsewhere_its_defaults_are_not_missed():
    assert (
        warnings("cvk-lab", scope={"trustedUsers": [], "excludeNamespaces": ["kube-system"]}) == []
    )


def test_the_extra_keys_keep_the_defaults():
    under = policy(scope={"extraExcludeNamespaces": ["storage"], "extraTrustedUsers": ["operator"]})
    bad = workload(nodeName="sw-1")
    assert all(
        validate(bad, policy=under, namespace=each).allowed for each in ("storage", "kube-system")
    )
    assert all(validate(bad, policy=under, user=each).allowed for each in ("operator", MANAGER))
    assert not validate(bad, policy=under).allowed


def test_dropping_the_default_scheduler_is_named():
    [warning] = warnings(rules={"direct-binding": {"schedulerUsers": ["packer"]}})
    assert 'drops "system:kube-scheduler"' in warning


@pytest.mark.parametrize(
    ("days", "match", "said"),
    [
        (400, {"names": ["a"]}, None),
        (400, {}, "has no match"),
        (800, {"names": ["a"]}, "two years"),
    ],
)
def test_a_broad_or_long_exception_is_warned_of(days, match, said):
    expires = str(datetime.now(UTC).date() + timedelta(days))
    exception = {
        "name": "x",
        "rules": ["node-name"],
        "reason": "r",
        "expires": expires,
        "match": match,
    }
    assert [said in each for each in warnings(exceptions=[exception])] == ([True] if said else [])
