from collections import Counter

from tests.build import DEFAULT, cluster
from tests.e2e.random_placement import RUNTIME_CLASS, Dice
from webhook.core.cvk.replacement import cvk_exclusions
from webhook.core.kube.kinds import POD
from webhook.core.kube.workload import read_workload
from webhook.core.scheduling import scheduler
from webhook.core.scheduling.placement_case import PlacementCase


def test_the_shortcut_never_finds_a_node_that_the_full_model_rules_out():
    seen = Counter()
    for seed in range(300):
        dice = Dice(seed, is_current=True)
        residents = [dice.resident(f"resident-{n}") for n in range(dice.randint(0, 4))]
        nodes = [{**dice.node(name), "kind": "Node"} for name in dice.names]
        for node in nodes:
            node["status"]["conditions"] = [{"type": "Ready", "status": str(dice.chance(0.8))}]
        state = cluster(
            *nodes,
            *residents,
            {**RUNTIME_CLASS, "kind": "RuntimeClass"},
            {"kind": "Namespace", "metadata": {"name": "edge"}},
        )
        for number in range(10):
            probe = read_workload(POD, dice.probe(f"probe-{number}", may_preempt=False))
            question = PlacementCase(probe, "edge", state, DEFAULT.devices)
            by_cvk = scheduler.remaining(question.view, cvk_exclusions(question.pod, question.view))
            assert not question.surely_feasible & ~question.feasible, (seed, number)
            assert not question.surely_spare & ~(question.feasible & by_cvk), (seed, number)
            seen["spare"] += bool(question.surely_spare)
    assert seen["spare"] > 100
