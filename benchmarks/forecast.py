"""The whole `forecast` command on simulated devices that answer in 200 ms, 5% of them dead."""

import argparse
import json
import resource
import subprocess
import sys
import time
from contextlib import closing
from typing import Any

from benchmarks.fleet import NAMESPACES, Fleet
from benchmarks.loaded import loaded_control_plane
from webhook.devices.iosxe_replies import CONFIGURATION
from webhook.lab import cvk
from webhook.lab.processes import Workspace
from webhook.lab.restconf import SimulatedDevice, Simulator

NAMESPACE = "team-0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    count = parser.parse_args().devices
    # Each simulated device listens on a port of its own.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * count + 1024), most_files))
    with (
        closing(Workspace()) as workspace,
        closing(Simulator(workspace.folder / "tls")) as switches,
    ):
        plane = loaded_control_plane(workspace, Fleet(count, replicas=3))
        admin = plane.client()
        cvk.install_crds(admin)
        teams = [f"team-{number}" for number in range(NAMESPACES)]
        admin.call("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", cvk.fleet_policy(*teams))
        for team in teams:
            account = {"metadata": {"name": "default"}}
            admin.call("POST", f"/api/v1/namespaces/{team}/serviceaccounts", account)
        for number in range(count):
            # A dead device takes the connection and never answers, which costs the whole timeout.
            faults = {} if number % 20 else {CONFIGURATION: "hang"}
            port = switches.add(SimulatedDevice(delay_seconds=0.2, faults=faults)).port
            name = f"sw-{number}"
            cvk.add_credentials(admin, NAMESPACE, switches.ca_pem, name)
            device = cvk.cisco_device(name, port, f"zone-{number % 10}", name)
            device["metadata"]["labels"]["hundred"] = str(number // 100)
            cvk.add_device(admin, NAMESPACE, device)
        kubeconfig = f"--kubeconfig={plane.kubeconfig()}"
        for workloads in ("BlockIfRunning", "Drain"):
            flags = f"--device-namespace={NAMESPACE}", f"--workloads={workloads}"
            report, seconds = _forecast(kubeconfig, *flags)
            unread = report["summary"]["unknown"] + sum(
                each["verdict"] == "blocked" and "device" in (e["rule"] for e in each["unchecked"])
                for each in report["devices"]
            )
            if (len(report["devices"]), unread) != (count, len(range(0, count, 20))):
                raise SystemExit(f"{unread} of {len(report['devices'])} devices were not read.")
            print(
                f"{workloads}: {count} devices, {unread} of them dead, in {seconds:.1f} s",
                report["outcomes"],
            )
        report, seconds = _forecast(
            kubeconfig, "--selector=hundred=0", "--workloads=Drain", "--max-unavailable=2"
        )
        campaign = report["campaign"]
        print(
            f"A campaign of {len(campaign['order'])} of them, with no device read: "
            f"{campaign['outcome']}, safe for {campaign['safeConcurrency']} at once, "
            f"in {seconds:.1f} s"
        )


def _forecast(*flags: str) -> tuple[Any, float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "webhook", "forecast", *flags, "-o", "json"]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    return json.loads(result.stdout), time.monotonic() - started


if __name__ == "__main__":
    main()
