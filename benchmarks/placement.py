"""What the three scheduling rules add to a Deployment review, in the engine, on a large fleet."""

import gc
import statistics
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from benchmarks.fleet import Fleet, deployment
from webhook.core import engine
from webhook.core.model.decision import Decision
from webhook.core.model.objects import HOSTNAME_LABEL, ZONE_LABEL, Json
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import PolicySpec
from webhook.core.rules.registry import RULES
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.snapshot.state import Snapshot

REVIEWS = 200
PLACEMENT_RULES = [rule.id for rule in RULES.values() if rule.case is PlacementCase]


def _spread(number: int, key: str, replicas: int = 15) -> Json:
    manifest = deployment(number)
    constraint = manifest["spec"]["template"]["spec"]["topologySpreadConstraints"][0]
    constraint |= {"topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    manifest["spec"]["replicas"] = replicas
    return manifest


def _needing(number: int, memory: str, **more: object) -> Json:
    containers = [{"name": "main", "resources": {"requests": {"memory": memory}}}]
    return deployment(number, containers=containers, **more)


def _spread_over_all(number: int) -> Json:
    manifest = _spread(number, ZONE_LABEL)
    manifest["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["labelSelector"] = {
        "matchLabels": {"app.kubernetes.io/part-of": "edge"}
    }
    return manifest


CASES: dict[str, Callable[[int], Json]] = {
    "Fits, 15 replicas": deployment,
    "Fits, hard zone spread": lambda n: _spread(n, ZONE_LABEL),
    "Fits, hard hostname spread": lambda n: _spread(n, HOSTNAME_LABEL),
    "Fits, pinned to one device": lambda n: deployment(n, nodeSelector={HOSTNAME_LABEL: f"sw-{n}"}),
    "Fits by preemption": lambda n: _needing(n, "2000Mi", priority=10),
    "No fit: memory": lambda n: _needing(n, "2000Mi"),
    "No fit: mistyped label key": lambda n: deployment(n, nodeSelector={"provder": "x"}),
    "No fit: mistyped hostname": lambda n: deployment(n, nodeSelector={HOSTNAME_LABEL: f"sw{n}"}),
    "Hard spread, 500 replicas": lambda n: _spread(n, ZONE_LABEL, 500),
    "Hard spread over 7,500 other Pods": _spread_over_all,
}


def main() -> None:
    snapshot = Fleet(5000).snapshot()
    gc.freeze()
    without = Policy(PolicySpec(rules={rule: {"action": "ignore"} for rule in PLACEMENT_RULES}))
    shipped = Policy()

    everything: list[float] = []
    print("| Case | Median, ms | Worst, ms | Outcome |\n|---|---|---|---|")
    for name, case in CASES.items():
        added, outcomes = [], Counter[str]()
        for manifest in map(case, range(REVIEWS)):
            base, _ = _timed(manifest, without, snapshot)
            whole, decision = _timed(manifest, shipped, snapshot)
            added.append(whole - base)
            outcomes[_outcome(decision)] += 1
        everything += added
        figures = f"{statistics.median(added):.2f} | {max(added):.1f}"
        print(f"| {name} | {figures} | {', '.join(outcomes)} |")
    print(f"| All together | {statistics.median(everything):.2f} | {max(everything):.1f} | |")


def _timed(manifest: Json, policy: Policy, snapshot: Snapshot) -> tuple[float, Decision]:
    namespace = manifest["metadata"]["namespace"]
    request = Request(group="apps", kind="Deployment", namespace=namespace, object=manifest)
    started = time.perf_counter()
    decision = engine.review(request, policy, snapshot, datetime.now(UTC))
    elapsed = time.perf_counter() - started
    if decision.faults:
        raise SystemExit(f"The review failed: {decision}")
    return elapsed * 1000, decision


def _outcome(decision: Decision) -> str:
    found = [f"`{each.rule}`" for each in decision.findings if each.rule in PLACEMENT_RULES]
    unchecked = ["unchecked"] if decision.unchecked else []
    return " and ".join(found + unchecked) or "clean"


if __name__ == "__main__":
    main()
