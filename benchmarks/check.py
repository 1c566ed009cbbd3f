"""The whole `check` command, on one file and on 10,000 manifests."""

import argparse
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
_ROOT = Path(__file__).parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--against", type=Path, help="another checkout, which takes turns with this"
    )
    checkouts = [_ROOT, *filter(None, [parser.parse_args().against])]
    _measure(checkouts, "One file", 2, str(_GOOD))
    _measure(checkouts, "One file, with a policy", 2, str(_GOOD), "--policy=policies/strict.yaml")
    for title, make in (("like good.yaml", _like_the_example), ("of the fleet", _fleet_manifests)):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(MANIFESTS // 2):
                (Path(folder) / f"{number}.yaml").write_text(make(number))
            _measure(checkouts, f"{MANIFESTS} manifests {title}", MANIFESTS, folder)


def _like_the_example(number: int) -> str:
    """A budget and its Deployment. One in ten is refused."""
    text = _GOOD.read_text().replace("sensor", f"sensor-{number}")
    return text if number % 10 else f"{text}      nodeName: sw-1\n"


def _fleet_manifests(number: int) -> str:
    """The same, but longer: with ten variables, a request and aliases."""
    top = deployment(number, **({} if number % 10 else {"nodeName": "sw-1"}))
    spec = {"maxUnavailable": 1, "selector": top["spec"]["selector"]}
    pdb = {**top, "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": spec}
    return yaml.dump_all([top, pdb], Dumper=yaml.CSafeDumper)


def _measure(checkouts: list[Path], title: str, objects: int, *arguments: str) -> None:
    seconds: dict[Path, list[float]] = {each: [] for each in checkouts}
    for checkout in checkouts * RUNS:
        started = time.monotonic()
        command = [sys.executable, "-m", "webhook", "check", *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, cwd=checkout).stdout
        seconds[checkout].append(time.monotonic() - started)
        if f"Checked {objects} objects" not in output:
            raise SystemExit(f"{title}: not every object was checked.")
    medians = (f"{statistics.median(each):.2f} s in {path}" for path, each in seconds.items())
    print(f"{title}: {', '.join(medians)}", flush=True)


if __name__ == "__main__":
    main()
