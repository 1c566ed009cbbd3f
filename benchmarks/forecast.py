"""The whole `forecast` command on simulated devices that answer in 200 ms, 5% of them dead."""

import argparse
import json
import resource
import subprocess
import sys
import time
from contextlib import closing

from benchmarks.fleet import Fleet
from benchmarks.loaded import loaded_control_plane
from webhook.adapters.devices.iosxe_replies import CONFIGURATION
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
        admin.call("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", cvk.fleet_policy())
        for number in range(count):
            # A dead device takes the connection and never answers, which costs the whole timeout.
            faults = {} if number % 20 else {CONFIGURATION: "hang"}
            port = switches.add(SimulatedDevice(delay_seconds=0.2, faults=faults)).port
            name = f"sw-{number}"
            cvk.add_credentials(admin, NAMESPACE, switches.ca_pem, name)
            cvk.add_device(admin, NAMESPACE, cvk.cisco_device(name, port, secret=name))
        for workloads in ("BlockIfRunning", "Drain"):
            flags = [f"--kubeconfig={plane.kubeconfig()}", f"--device-namespace={NAMESPACE}"]
            command = [sys.executable, "-m", "webhook", "forecast", *flags, "-o", "json"]
            started = time.monotonic()
            result = subprocess.run([*command, f"--workloads={workloads}"], stdout=subprocess.PIPE)
            seconds = time.monotonic() - started
            devices = json.loads(result.stdout)["devices"]
            unread = sum(bool(each["unchecked"]) for each in devices)
            if (len(devices), unread) != (count, len(range(0, count, 20))):
                raise SystemExit(f"{unread} of {len(devices)} devices were not read.")
            print(f"{workloads}: {count} devices, {unread} of them dead, in {seconds:.1f} s")


if __name__ == "__main__":
    main()
