"""What one object can cost: every field that we read is grown, alone and in pairs.

Each measurement has a process of its own, under a cap on memory and time. The exit status is 1 if
one misses a goal.
"""

import argparse
import gc
import logging
import multiprocessing
import os
import re
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from benchmarks.fleet import Fleet, deployment
from benchmarks.growth import DEEP, FIELDS, Field
from benchmarks.load import megabytes
from webhook.audit.chain import Chain
from webhook.audit.writing.capture import decision_record
from webhook.cluster.cache import ResourceSink
from webhook.core import engine
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan
from webhook.core.forecast.fleet import all_devices
from webhook.core.kube.bounded_json import decode_object
from webhook.core.kube.kinds import DEPLOYMENT
from webhook.core.model.objects import Json
from webhook.core.model.request import Phase
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import PolicySpec
from webhook.core.rules.custom import CustomRuleSpec
from webhook.core.snapshot.resources import RESOURCES
from webhook.core.snapshot.stored import read_stored
from webhook.lab.cvk import cisco_device
from webhook.lab.nodes import device_node
from webhook.server.http import wire

T = TypeVar("T")

MOST_MILLISECONDS, MOST_MEGABYTES, MOST_GROWTH = 250, 40, 15
# What the API server takes in a request, and what etcd stores.
SENT_BYTES, STORED_BYTES = 3 * 2**20, 3 * 2**19
_CAP_BYTES, _CAP_SECONDS = 2 * 2**30, 20
_JUDGED = ("Pod", "Deployment", "PodDisruptionBudget", "HorizontalPodAutoscaler")
_NAMESPACE = "team-0"
_QUADRATIC = "podSpec.containers.all(c, c.?env.orValue([]).all(e, e in c.env))"

_POLICY = Policy(PolicySpec(custom_rules=(CustomRuleSpec("custom-a", _QUADRATIC, "Never."),)))
_SNAPSHOT = Fleet(100).snapshot()
_NEIGHBOUR = read_stored(DEPLOYMENT, _NAMESPACE, deployment(0), ())
_NODES = {pod.node for pod in _SNAPSHOT.pods_of(_NAMESPACE, _NEIGHBOUR.workload)}
_DEVICES = [each for each in all_devices(_SNAPSHOT, _POLICY.devices) if each.node in _NODES]
_RESOURCES = {each.kind: each for each in RESOURCES}


@dataclass(frozen=True)
class Case:
    kind: str
    # `create`, `update`, or `stored`.
    way: str
    # By index in FIELDS.
    sizes: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        grown = " and ".join(f"{FIELDS[index].name} {size:,}" for index, size in self.sizes)
        return f"{self.way} {self.kind}: {grown}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-pairs", action="store_true")
    arguments = parser.parse_args()
    logging.disable()
    _measure(Case("Deployment", "create", ()), _bodies(Case("Deployment", "create", ())))
    gc.freeze()
    gc.set_threshold(20_000)
    costs: dict[Case, tuple[float, float]] = {}
    growth = []
    for tenth, at_limit, *larger in _alone():
        costs |= {each: _cost(each) for each in (tenth, at_limit, *larger)}
        growth.append((costs[at_limit][0] / costs[tenth][0], at_limit))
    for case in () if arguments.no_pairs else _pairs():
        costs[case] = _cost(case)
    print(f"{len(costs)} cases of {len(FIELDS)} fields. The worst:")
    goals = (
        ("ms of CPU", MOST_MILLISECONDS, [(cost[0], case) for case, cost in costs.items()]),
        ("MB", MOST_MEGABYTES, [(cost[1], case) for case, cost in costs.items()]),
        ("times the CPU of a tenth of the size", MOST_GROWTH, growth),
    )
    misses = 0
    for unit, goal, results in goals:
        results.sort(key=lambda each: -each[0])
        over = sum(value > goal for value, _ in results)
        misses += over
        for value, case in results[: max(3, min(over, 25))]:
            print(f"{value:7.1f} {unit} (goal {goal}): {case}")
    raise SystemExit(f"{misses} missed their goal." if misses else 0)


def _ways(kind: str) -> tuple[str, ...]:
    return ("create", "update", "stored") if kind in _JUDGED else ("stored",)


def _alone() -> Iterator[list[Case]]:
    for index, field in enumerate(FIELDS):
        for kind in field.kinds:
            for way in _ways(kind):
                sizes = field.limit // 10, field.limit, 10 * field.limit, _most(field, way, 1)
                yield [Case(kind, way, ((index, min(size, sizes[-1])),)) for size in sizes]


def _pairs() -> Iterator[Case]:
    for pair in combinations(range(len(FIELDS)), 2):
        first, second = (FIELDS[index] for index in pair)
        # A Deployment meets every rule that a Pod does, and a stored Pod has more indexes.
        for kind in (each for each in first.kinds if each in second.kinds):
            ways = {"Pod": ("stored",), "Deployment": ("create", "update")}.get(kind, _ways(kind))
            for way in ways:
                yield Case(kind, way, tuple((n, FIELDS[n].limit) for n in pair))
                yield Case(kind, way, tuple((n, _most(FIELDS[n], way, 2)) for n in pair))


@cache
def _most(field: Field, way: str, sharing: int) -> int:
    """The API server's own limit. An update has an old object, which must have been stored."""
    room = (SENT_BYTES if way == "create" else STORED_BYTES) // sharing
    if field.most is not None:
        return field.most
    guess = room * 1000 // len(_encode(field.make(1000)))
    # Later entries have longer names.
    return guess * room // len(_encode(field.make(guess)))


def _cost(case: Case) -> tuple[float, float]:
    """Built in another process, so that the measured one has no freed memory to reuse."""
    bodies = _in_a_process(_bodies, case)
    # The least of several tries, for a result that is close enough to a goal for noise to matter.
    tries = [_in_a_process(_measure, case, bodies)]
    while len(tries) < 3 and min(tries)[0] > 0.7 * MOST_MILLISECONDS:
        tries.append(_in_a_process(_measure, case, bodies))
    return min(tries)


def _in_a_process(work: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _cap) as pool:
        return pool.submit(work, *arguments).result()


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_CAP_SECONDS, _CAP_SECONDS))


def _bodies(case: Case) -> list[bytes]:
    """The object, and a review: of itself, or for a stored one, of a neighbour."""
    manifest = _plain(case.kind, is_bound=case.way != "create")
    for index, size in case.sizes:
        FIELDS[index].grow(manifest, size)
    text = _encode(manifest)
    if case.way == "stored":
        return [text, _review("Deployment", _encode(deployment(1)), None)]
    if case.way == "create":
        return [text, _review(case.kind, text, None)]
    holder = manifest["spec"].get("template", manifest)["spec"]
    holder["tolerations"] = [*holder.get("tolerations", ()), {"key": "old"}]
    return [text, _review(case.kind, text, _encode(manifest))]


def _plain(kind: str, *, is_bound: bool) -> Json:
    top = deployment(0)
    template = top["spec"]["template"]
    del template["spec"]["topologySpreadConstraints"], template["spec"]["containers"][0]["env"]
    target = {"kind": "Deployment", "name": top["metadata"]["name"]}
    node = {"nodeName": "sw-0"} if is_bound else {}
    by_kind: dict[str, Json] = {
        "Deployment": top,
        "Pod": {**template, "spec": template["spec"] | node},
        "PodDisruptionBudget": {"spec": {"maxUnavailable": 0, "selector": {}}},
        "HorizontalPodAutoscaler": {"spec": {"scaleTargetRef": target}},
        "Node": device_node("grown", "zone-0"),
        "CiscoDevice": cisco_device("grown", 443),
    }
    manifest = by_kind.get(kind, {})
    manifest.setdefault("metadata", {}).update(name="grown", namespace=_NAMESPACE)
    return {**manifest, "kind": kind}


def _encode(manifest: object) -> bytes:
    def nested(found: re.Match[bytes]) -> bytes:
        return b'{"a":' * int(found[1]) + b"{}" + b"}" * int(found[1])

    return re.sub(f'"{DEEP}([0-9]+)"'.encode(), nested, msgspec.json.encode(manifest))


def _review(kind: str, new: bytes, old: bytes | None) -> bytes:
    request = {
        "uid": "benchmark",
        "kind": {"group": _RESOURCES[kind].group, "kind": kind},
        "operation": "UPDATE" if old else "CREATE",
        "namespace": _NAMESPACE if b'"grown"' in new else "team-1",
        "object": msgspec.Raw(new),
        "oldObject": old and msgspec.Raw(old),
    }
    head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    return msgspec.json.encode({**head, "request": request})


def _measure(case: Case, bodies: list[bytes]) -> tuple[float, float]:
    """The longest that the event loop would be held at a time, and the growth of its memory."""
    stored, review = bodies
    watched = _RESOURCES[case.kind]
    sink = ResourceSink(_SNAPSHOT, watched, keeps_whole=False)
    key = _NAMESPACE if watched.is_namespaced else "", "grown"
    steps: list[Callable[[], object]] = [lambda: _answer(review, Phase.VALIDATE)]
    if case.way == "stored":
        steps.insert(0, lambda: sink.put(key, *decode_object(stored)))
        # The background scan checks each device in a step of its own, and then the workloads.
        judge = Judge(_POLICY, _SNAPSHOT, datetime.now(UTC))
        steps += [partial(judge.drain_of, each) for each in _DEVICES]
        steps += [lambda: list(scan(judge, _NAMESPACE)), _dry_run]
        steps.append(lambda: sink.remove(key))
    elif case.kind == "Deployment":
        steps.append(lambda: _answer(review, Phase.MUTATE))
    Path("/proc/self/clear_refs").write_text("5")
    before, longest = megabytes(os.getpid(), "VmHWM"), 0.0
    for step in steps:
        started = time.thread_time()
        step()
        longest = max(longest, time.thread_time() - started)
    return 1000 * longest, megabytes(os.getpid(), "VmHWM") - before


def _dry_run() -> None:
    """An owner asks what stands against a workload that runs."""
    Judge(_POLICY, _SNAPSHOT, datetime.now(UTC), holds_up_reviews=True).judge(_NEIGHBOUR)


def _answer(body: bytes, phase: Phase) -> None:
    request, now = wire.read_request(body, phase), datetime.now(UTC)
    decision = engine.review(request, _POLICY, _SNAPSHOT, now)
    if crashes := [fault.crash for fault in decision.faults if fault.crash]:
        raise crashes[0]
    Chain().line_for(decision_record(request, decision, _POLICY, _SNAPSHOT, now))
    wire.write_response(request, decision, decision_id="", is_logged=True, warn_of_unchecked=True)


if __name__ == "__main__":
    main()
