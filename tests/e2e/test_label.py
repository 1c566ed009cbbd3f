import pytest

from tests.build import (
    EXAMPLES,
    LABEL,
    ON_LINUX,
    SCRATCH,
    annotation_of,
    label_of,
    workload,
)

WAYS = {
    "client-side": ("apply",),
    "server-side": ("apply", "--server-side"),
    "replace": ("replace",),
}


def write(ns, way, manifest, **keys):
    verb, *flags = WAYS[way]
    return ns.send(verb, manifest, flags=flags, **keys)


def test_a_deployment_gets_the_label_one_replica_set_and_labelled_pods(ns):
    assert ns.kubectl("apply", "-f", str(EXAMPLES / "good.yaml")).stderr == ""
    assert annotation_of(ns.rolled_out("sensor")) == "true"
    assert len(ns.replica_sets()) == 1
    pods = ns.running("sensor", 2)
    assert [(label_of(pod), pod["spec"]["nodeName"][:3]) for pod in pods] == [("true", "sw-")] * 2


def test_a_bare_replica_set_gets_the_label(ns):
    ns.apply(workload("ReplicaSet"))
    assert label_of(ns.running()[0]) == "true"


def test_a_dry_run_shows_the_label_and_stores_nothing(ns):
    assert LABEL in ns.apply(workload(), flags=["--dry-run=server", "-o=json"]).stdout
    assert ns.kubectl("get", "deployments", "-o=name").stdout == ""


@pytest.mark.parametrize("first", ["client-side", "server-side"])
def test_applying_again_in_any_way_starts_no_rollout_and_raises_no_conflict(ns, first):
    write(ns, first, workload())
    template = ns.rolled_out()["spec"]["template"]
    assert ns.send("diff", workload(), flags=WAYS[first][1:]).stdout == ""
    for way in (first, "server-side", "replace", "server-side", "client-side"):
        write(ns, way, workload())
        assert ns.deployment()["spec"]["template"] == template
    assert ns.send("diff", workload()).stdout == ""
    ns.kubectl("scale", "deployment/web", "--replicas=3")
    assert annotation_of(ns.rolled_out()) == "true"
    assert len(ns.replica_sets()) == 1


def test_undo_goes_back_to_the_old_replica_set(ns):
    for image in ("flash:1.tar", "flash:2.tar"):
        ns.apply(workload(image=image))
        ns.rolled_out()
    ns.kubectl("rollout", "undo", "deployment/web")
    template = ns.rolled_out()["spec"]["template"]
    assert template["spec"]["containers"][0]["image"] == "flash:1.tar"
    assert (template["metadata"]["labels"][LABEL], len(ns.replica_sets())) == ("true", 2)


@pytest.mark.usefixtures("guard")
def test_an_old_deployment_is_labelled_at_its_next_rollout_and_undo_keeps_it(before_install):
    ns = before_install["old-clean"]
    for way in WAYS:
        write(ns, way, workload())
    assert (label_of(ns.rolled_out()), len(ns.replica_sets())) == (None, 1)
    ns.apply(workload(image="flash:2.tar"))
    assert (label_of(ns.rolled_out()), len(ns.replica_sets())) == ("true", 2)
    ns.kubectl("rollout", "undo", "deployment/web")
    assert (label_of(ns.rolled_out()), len(ns.replica_sets())) == ("true", 3)


CHANGES = {
    "undrainable": (workload(volumes=SCRATCH), None),
    "undrainable-with-label": (workload(volumes=SCRATCH, labels={LABEL: "true"}), None),
    "off-device": (workload(nodeSelector=ON_LINUX), None),
    "opted-out": (workload(labels={LABEL: "false"}), "false"),
    "claimed": (workload(labels={LABEL: "true"}, image="flash:2.tar"), "true"),
    "refused": (workload(nodeName="sw-1"), "true"),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("change", CHANGES)
def test_any_file_gives_the_same_answer_twice(ns, change, way):
    write(ns, "client-side" if way == "replace" else way, workload())
    ns.rolled_out()
    manifest, label = CHANGES[change]
    first = write(ns, way, manifest, check=False)
    stored = ns.rolled_out()
    second = write(ns, way, manifest, check=False)
    assert first.returncode == second.returncode == int(change == "refused")
    assert label_of(stored) == label
    assert ns.deployment()["spec"]["template"] == stored["spec"]["template"]
    assert ("is withdrawn by this change" in first.stderr) is (
        (change != "off-device" and not label) or change == "refused"
    )


def test_removing_the_annotation_takes_over_the_claim(ns):
    ns.apply(workload())
    ns.kubectl("annotate", "deployment/web", "cvk-guard.io/injected-")
    assert "[drain-claim]" in ns.refusal(workload(volumes=SCRATCH))
