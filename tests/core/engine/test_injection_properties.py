import copy

import jsonpatch
from hypothesis import given
from hypothesis import strategies as st

from tests.build import (
    ANNOTATION,
    HOSTNAME,
    LABEL,
    ON_DEVICES,
    ON_LINUX,
    SCRATCH,
    VIOLATIONS,
    admit,
    found,
    label_of,
    mutate,
    policy,
    validate,
    workload,
)

STRICT = policy(inject={"refuseOnInjected": True})
FEATURES = [
    *VIOLATIONS.values(),
    {"volumes": SCRATCH},
    {"volumes": [{"name": "config", "configMap": {"name": "config"}}]},
    {"runtimeClassName": "gvisor"},
    *({"nodeSelector": each} for each in (ON_LINUX, ON_DEVICES, {HOSTNAME: "sw-1"}, None)),
    {"image": "flash:b.tar"},
]


def maps_with(key, values):
    others = st.dictionaries(st.text("a/~01", min_size=1, max_size=3), st.just("x"), max_size=2)
    ours = st.fixed_dictionaries({}, optional={key: st.sampled_from(values)})
    return st.none() | st.builds(dict.__or__, others, ours)


@st.composite
def manifests(draw):
    features = draw(st.lists(st.sampled_from(FEATURES), max_size=2))
    manifest = workload(**{key: value for each in features for key, value in each.items()})
    labels = maps_with(LABEL, ["true", "true", "false", "maybe"])
    manifest["spec"]["template"]["metadata"] = draw(
        st.fixed_dictionaries({}, optional={"labels": labels})
    )
    annotations = maps_with(ANNOTATION, ["true", "withdrawn"])
    manifest["metadata"] |= draw(st.fixed_dictionaries({}, optional={"annotations": annotations}))
    return manifest


def without_our_keys(manifest):
    manifest = copy.deepcopy(manifest)
    for metadata, section, key in (
        (manifest["metadata"], "annotations", ANNOTATION),
        (manifest["spec"]["template"]["metadata"], "labels", LABEL),
    ):
        metadata[section] = {k: v for k, v in (metadata.get(section) or {}).items() if k != key}
    return manifest


@given(manifests(), st.none() | manifests())
def test_a_patch_applies_cleanly_touches_only_our_keys_and_is_idempotent(new, old):
    before = copy.deepcopy(new)
    patched = jsonpatch.apply_patch(new, list(mutate(new, old).patch))
    assert new == before
    assert without_our_keys(patched) == without_our_keys(new)
    assert mutate(patched, old).patch == ()


@given(manifests())
def test_a_label_that_we_add_passes_the_strictest_validation(new):
    _, stored = admit(new)
    if label_of(new) is None and label_of(stored) == "true":
        assert set(found(validate(stored, policy=STRICT))) <= {("device-unsupported", "warn")}
    else:
        assert label_of(stored) in (label_of(new), None)


@given(manifests(), st.none() | manifests())
def test_a_patch_never_turns_an_admission_into_a_refusal(new, old):
    assert admit(new, old)[0].allowed >= validate(new, old).allowed


@given(manifests(), st.none() | manifests())
def test_replacing_with_the_same_file_again_gives_the_same_answer_and_no_rollout(new, old):
    first, stored = admit(new, old)
    second, stored_again = admit(new, stored if first.allowed else old)
    assert second.allowed == first.allowed
    assert stored_again["spec"]["template"] == stored["spec"]["template"]
