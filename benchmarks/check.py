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
_GOOD = EXAMPLES / "good.yaml"
_STRICT = EXAMPLES.parents[1] / "policies" / "strict.yaml"


def main() -> None:
    _measure("One file", 2, str(_GOOD))
    _measure("One file, with a policy", 2, str(_GOOD), f"--policy={_STRICT}")
    for title, make in (("like good.yaml", _like_the_example), ("of the fleet", _of_the_fleet)):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(MANIFESTS // 2):
                (Path(folder) / f"{number}.yaml").write_text(make(number))
            _measure(f"{MANIFESTS} manifests {title}", MANIFESTS, folder)


def _like_the_example(number: int) -> str:
    """A budget and its Deployment. One in ten is refused."""
    text = _GOOD.read_text().replace("sensor", f"sensor-{number}")
    return text if number % 10 else f"{text}      nodeName: sw-1\n"


def _of_the_fleet(number: int) -> str:
    """The same, but longer: with ten variables, a request and aliases."""
    top = deployment(number, **({} if number % 10 else {"nodeName": "sw-1"}))
    spec = {"maxUnavailable": 1, "selector": top["spec"]["selector"]}
    pdb = {**top, "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
    return yaml.dump_all([top, pdb], Dumper=yaml.CSafeDumper)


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
