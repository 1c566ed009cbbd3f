"""The whole `check` command, on one file and on 10,000 manifests."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.fleet import deployment
from webhook.lab.shipped import EXAMPLES

MANIFESTS, RUNS = 10_000, 5
_STRICT = EXAMPLES.parents[1] / "policies" / "strict.yaml"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(MANIFESTS // 2):
            top = deployment(number, **({} if number % 10 else {"nodeName": "sw-1"}))
            spec = {"maxUnavailable": 1, "selector": top["spec"]["selector"]}
            budget = {**top, "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
            (folder / f"{number}.yaml").write_text(
                yaml.dump_all([top, budget], Dumper=yaml.CSafeDumper)
            )
        _measure("One file", 2, str(EXAMPLES / "good.yaml"))
        _measure("One file, with a policy", 2, str(EXAMPLES / "good.yaml"), f"--policy={_STRICT}")
        _measure(f"{MANIFESTS} manifests in {MANIFESTS // 2} files", MANIFESTS, name)


def _measure(title: str, objects: int, *arguments: str) -> None:
    seconds = []
    for _ in range(RUNS):
        started = time.monotonic()
        command = [sys.executable, "-m", "webhook", "check", *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
        seconds.append(time.monotonic() - started)
        if f"Checked {objects} objects" not in output:
            raise SystemExit(f"{title}: not every object was checked.")
    print(f"{title}: median {statistics.median(seconds):.2f} s of {RUNS} runs", flush=True)


if __name__ == "__main__":
    main()
