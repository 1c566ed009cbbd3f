"""cvk-guard as shipped beside OPA and an empty handler: interleaved, on one core, over TLS."""

import argparse
import json
import os
import re
import statistics
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from benchmarks import plot
from benchmarks.contenders import Contender, Stage, contender_of
from benchmarks.fleet import Fleet, deployment
from benchmarks.load import Load, keep_a_core_free, megabytes, run_wrk, save
from benchmarks.loaded import loaded_control_plane
from benchmarks.reviews import CASES, VARIANTS, clean_pod, review_of
from webhook.core.model.objects import Json
from webhook.lab.processes import Workspace

GUARD, EXCEPTIONS = "cvk-guard", "cvk-guard, 1,000 exceptions"
OPA, OPA_LOGGING, FLOOR = "OPA", "OPA, decision log on", "Empty aiohttp handler"
_SHARED = ("scheduler-name", "node-name", "guard-toleration", "required-pod-affinity")
_MATCHES = {
    "Clean Pod": (GUARD, EXCEPTIONS, OPA, FLOOR),
    "Clean Deployment": (GUARD, OPA),
    "Refusal": (GUARD, EXCEPTIONS, OPA_LOGGING),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=4, help="of each run")
    parser.add_argument("--plot", type=Path, help="write an SVG here")
    options = parser.parse_args()
    core, fleet = keep_a_core_free(), Fleet(100)
    with closing(Workspace()) as workspace:
        stage = Stage(workspace, loaded_control_plane(workspace, fleet), core)
        starts = []
        for _ in range(options.runs):
            server, seconds = stage.guard()
            starts.append(seconds)
            server.child.kill()
        print(f"Start to ready with 100 Nodes: {statistics.median(starts):.2f} s", flush=True)
        guard, _ = stage.guard()
        contenders = {
            GUARD: contender_of(guard),
            EXCEPTIONS: contender_of(stage.guard(f"--policy={_many_exceptions(workspace)}")[0]),
            OPA: stage.opa(logs_decisions=False),
            OPA_LOGGING: stage.opa(logs_decisions=True),
            FLOOR: stage.floor(),
        }
        files = {}
        for case, make in CASES.items():
            bodies = [review_of(make(number, fleet)) for number in range(VARIANTS)]
            _require_same_verdicts(stage, case, contenders, bodies[:400])
            files[case] = save(bodies, workspace.folder / f"{case}.jsonl")
        medians = _race(contenders, files, options.runs, options.seconds)
        for case, (_, *others) in _MATCHES.items():
            ours = medians[case, GUARD].per_second
            ratios = (f"{ours / medians[case, name].per_second:.2f} x {name}" for name in others)
            print(f"{case}: {'; '.join(ratios)}")
        _beside_waiting_deployments(stage, contenders[GUARD], fleet)
        print(f"Peak memory: {megabytes(guard.child.process.pid, 'VmHWM'):.0f} MB")
        lost = re.findall(
            r"^cvk_guard_(\w+_dropped_total\S*) ([1-9].*)", guard.get("/metrics")[1], re.M
        )
        print(f"Records and spans lost: {lost or 'none'}")
    if options.plot:
        rates = {key: load.per_second for key, load in medians.items() if key[1] != EXCEPTIONS}
        options.plot.write_text(plot.bars(rates, GUARD, "Reviews per second, on one core"))


def _race(
    contenders: dict[str, Contender], files: dict[str, Path], runs: int, seconds: int
) -> dict[tuple[str, str], Load]:
    loads: dict[tuple[str, str], list[Load]] = defaultdict(list)
    for _ in range(runs):
        for case, names in _MATCHES.items():
            for name in names:
                each = contenders[name]
                loads[case, name].append(run_wrk(each.port, each.path, files[case], seconds))
                # Logs grow by tens of megabytes a second, and writing them back would add noise.
                for log in (each.child.output, each.child.log):
                    os.truncate(log, 0)
    medians = {}
    for (case, name), each_run in loads.items():
        rates = [load.per_second for load in each_run]
        p99 = statistics.median(load.p99_ms for load in each_run)
        median = Load(statistics.median(rates), p99, sum(load.errors for load in each_run))
        medians[case, name] = median
        print(
            f"{case:17} {name:28} {median.per_second:6.0f}/s ({min(rates):.0f} to "
            f"{max(rates):.0f}), p99 {p99:5.1f} ms, {median.errors} errors"
        )
    return medians


def _beside_waiting_deployments(stage: Stage, guard: Contender, fleet: Fleet) -> None:
    """A Deployment with no PDB waits 100 ms for one. Clean Pods are timed one at a time."""
    pods = [review_of(clean_pod(number, fleet)) for number in range(500)]
    lonely = review_of(deployment(fleet.workloads + 1))
    times: dict[int, list[float]] = defaultdict(list)
    for waiting in (0, 4) * 5:
        done = threading.Event()
        with ThreadPoolExecutor() as pool:
            for _ in range(waiting):
                bodies = (lonely for _ in iter(done.is_set, True))
                pool.submit(list, stage.answers(guard, bodies))
            moments = [time.perf_counter() for _ in stage.answers(guard, pods)]
            done.set()
        times[waiting] += [1000 * (end - start) for start, end in pairwise(moments)]
    for waiting, each in times.items():
        print(f"A clean Pod while {waiting} Deployments wait: {statistics.median(each):.2f} ms")


def _require_same_verdicts(
    stage: Stage, case: str, contenders: dict[str, Contender], bodies: list[bytes]
) -> None:
    def verdict(answer: Json) -> tuple[bool, list[str]]:
        said = answer.get("status", {}).get("message", "")
        return answer["allowed"], [rule for rule in _SHARED if f"[{rule}]" in said]

    ours = list(stage.answers(contenders[GUARD], bodies))
    for answer in ours:
        is_clean = answer["allowed"] and not answer.get("warnings")
        if answer["allowed"] if case == "Refusal" else not is_clean:
            raise SystemExit(f"{case}: that is not the expected answer: {answer}")
    for name in set(_MATCHES[case]) - {GUARD, FLOOR}:
        if list(map(verdict, stage.answers(contenders[name], bodies))) != list(map(verdict, ours)):
            raise SystemExit(f"{case}: {name} gives other verdicts.")


def _many_exceptions(workspace: Workspace) -> Path:
    """On the rules and in the namespaces that the refusals have, a fifth of them by glob."""
    exceptions = [
        {
            "name": f"exception-{number}",
            "rules": [_SHARED[number % 4]],
            "match": {
                "namespaces": [f"team-{number // 4 % 20}"],
                "names": [f"legacy-{number}" + "-*" * (number % 5 == 0)],
            },
            "reason": "Benchmark.",
            "expires": "2999-01-01",
        }
        for number in range(1000)
    ]
    file = workspace.folder / "exceptions.json"
    file.write_text(json.dumps({"spec": {"exceptions": exceptions}}))
    return file


if __name__ == "__main__":
    main()
