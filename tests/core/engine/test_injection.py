import pytest

from tests.build import (
    ANNOTATION,
    KINDS,
    LABEL,
    MANAGER,
    ON_LINUX,
    SCRATCH,
    admit,
    annotation_of,
    cvk_worker,
    found,
    label_of,
    labelled_by_us,
    mutate,
    owned_by,
    policy,
    workload,
)
from webhook.core.kube.patch import pointer

LABEL_POINTER = "/spec/template/metadata/labels/operations.cisco.vk~1drain-safe"
CLAIM = {LABEL: "true"}


def state(new, old=None, **keys):
    decision, stored = admit(new, old, **keys)
    assert decision.allowed
    return label_of(stored), annotation_of(stored)


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_patch_holds_our_two_keys_and_nothing_else(dry_run):
    assert mutate(workload(), dry_run=dry_run).patch == (
        {"op": "add", "path": LABEL_POINTER, "value": "true"},
        {"op": "add", "path": "/metadata/annotations", "value": {ANNOTATION: "true"}},
    )


def test_a_pointer_escapes_the_tilde_before_the_slash():
    assert pointer(("labels", "a~/b")) == "/labels/a~0~1b"


@pytest.mark.parametrize("metadata", [None, {}, {"labels": None}, {"annotations": {"a": "b"}}])
def test_missing_parents_are_made_and_siblings_kept(metadata):
    manifest = workload(meta={"annotations": {"team": "edge"}})
    manifest["spec"]["template"]["metadata"] = metadata
    _, stored = admit(manifest)
    assert stored["spec"]["template"]["metadata"] == {**(metadata or {}), "labels": CLAIM}
    assert stored["metadata"]["annotations"] == {"team": "edge", ANNOTATION: "true"}
    assert stored["spec"]["selector"] == manifest["spec"]["selector"]


@pytest.mark.parametrize("kind", KINDS)
def test_only_deployments_and_replica_sets_are_patched(kind):
    assert bool(mutate(workload(kind)).patch) is (kind in ("Deployment", "ReplicaSet"))


def selecting(selector):
    manifest = workload()
    manifest["spec"]["selector"].update(selector)
    return manifest


@pytest.mark.parametrize(
    "manifest",
    [
        workload("ReplicaSet", meta=owned_by("Deployment")),
        cvk_worker(),
        workload(labels={"app.kubernetes.io/name": "cisco-vk-network"}),
        workload(nodeSelector=ON_LINUX),
        workload(labels=CLAIM),
        workload(labels={LABEL: "false"}),
        selecting({"matchExpressions": [{"key": LABEL, "operator": "DoesNotExist"}]}),
        labelled_by_us(),
    ],
)
def test_never_patched(manifest):
    assert mutate(manifest).patch == ()


@pytest.mark.parametrize(
    "keys",
    [
        {"user": MANAGER},
        {"policy": policy(mode="observe")},
        {"policy": policy(inject={"drainSafe": False})},
    ],
)
def test_nothing_is_patched_for_a_trusted_caller_or_when_switched_off(keys):
    assert mutate(workload(), **keys).patch == ()


def test_a_selector_that_names_the_label_is_given_as_the_reason():
    manifest = selecting({"matchExpressions": [{"key": LABEL, "operator": "DoesNotExist"}]})
    assert [finding.path for finding in admit(manifest)[0].findings] == ["spec.selector"]


def test_an_unlabelled_workload_is_labelled_only_when_its_template_changes():
    scaled = workload()
    scaled["spec"]["replicas"] = 5
    assert state(scaled, workload()) == (None, None)
    assert state(workload(image="flash:b.tar"), workload()) == ("true", "true")


@pytest.mark.parametrize("pod", [{}, {"nodeSelector": ON_LINUX}, {"volumes": SCRATCH}])
def test_an_update_that_merely_drops_our_label_gets_it_back(pod):
    assert state(workload(**pod), labelled_by_us(**pod)) == ("true", "true")


def test_false_opts_out_and_the_annotation_goes():
    opted_out = workload(labels={LABEL: "false"}, meta=labelled_by_us()["metadata"])
    assert state(opted_out, labelled_by_us()) == ("false", None)


def test_an_author_takes_over_the_claim_by_removing_the_annotation():
    taken = workload(labels=CLAIM, image="flash:b.tar")
    assert state(taken, labelled_by_us()) == ("true", None)
    assert not admit(workload(labels=CLAIM, volumes=SCRATCH), taken)[0].allowed


@pytest.mark.parametrize(
    "new",
    [
        labelled_by_us(volumes=SCRATCH),
        workload(volumes=SCRATCH),
        workload(labels=CLAIM, volumes=SCRATCH),
    ],
    ids=["merged", "replaced", "replaced-with-label"],
)
def test_an_update_that_cannot_be_drained_loses_our_label_and_is_warned(new):
    decision, stored = admit(new, labelled_by_us())
    assert (label_of(stored), annotation_of(stored)) == (None, "withdrawn")
    assert found(decision) == [("drain-blocker", "warn")]
    assert "is withdrawn by this change" in decision.findings[0].message
    assert state(new, stored)[0] is None


def test_a_withdrawn_label_comes_back_when_the_cause_is_gone():
    meta = {"annotations": {ANNOTATION: "withdrawn"}}
    assert state(workload(meta=meta), workload(meta=meta, volumes=SCRATCH)) == ("true", "true")


def test_moving_off_the_devices_gives_up_the_label_quietly():
    decision, stored = admit(labelled_by_us(nodeSelector=ON_LINUX), labelled_by_us())
    assert (decision.findings, label_of(stored)) == ((), None)


def test_a_label_that_turns_out_to_be_the_only_change_is_taken_back_on_reinvocation():
    assert state(labelled_by_us(), workload()) == (None, None)


def test_switching_injection_off_starts_no_rollout_and_leaves_no_false_label():
    off = policy(inject={"drainSafe": False})
    assert state(workload(), labelled_by_us(), policy=off) == ("true", "true")
    assert state(labelled_by_us(volumes=SCRATCH), labelled_by_us(), policy=off) == (
        None,
        "withdrawn",
    )


@pytest.mark.parametrize(
    ("skipped", "manager", "label"),
    [
        (None, "Terraform", None),
        (None, "pulumi-kubernetes", "true"),
        (["pulumi-*"], "pulumi-kubernetes", None),
        (["pulumi-*"], "Terraform", "true"),
        ([], "Terraform", "true"),
    ],
)
def test_the_policy_names_the_field_managers_that_get_no_label(skipped, manager, label):
    its_policy = policy(inject={"skipFieldManagers": skipped})
    decision, stored = admit(workload(), policy=its_policy, field_managers=(manager,))
    assert label_of(stored) == label
    assert any(manager in each.message for each in decision.findings) is (label is None)
