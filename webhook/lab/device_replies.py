"""What a simulated IOS-XE device says of its apps. The replies follow Cisco's YANG models."""

import json
from dataclasses import dataclass
from typing import Any

from webhook.lab.client import Json

CONFIGURATION_TREE = "Cisco-IOS-XE-app-hosting-cfg:app-hosting-cfg-data"
OPERATIONAL_TREE = "Cisco-IOS-XE-app-hosting-oper:app-hosting-oper-data"

# In every app's environment and in every faulty reply, to show that it reaches no output.
PLANTED_SECRET = "planted-secret-7f3a"


@dataclass(frozen=True)
class SimulatedApp:
    id: str
    # None for an app that is only configured.
    state: str | None = "RUNNING"
    is_configured: bool = True
    options: tuple[str, ...] = ()


def app_of(
    uid: str, pod: str = "edge/probe", container: str = "main", index: int = 0, **keys: Any
) -> SimulatedApp:
    """The app that CVK would make of one container."""
    namespace, name = pod.split("/")
    labels = {"pod.name": name, "pod.namespace": namespace, "pod.uid": uid}
    labels["container.name"] = container
    options = tuple(f"--label io.kubernetes.{key}={value}" for key, value in labels.items())
    keys = {"id": f"cvk{index:04}_{uid.replace('-', '')}", "options": options, **keys}
    return SimulatedApp(**keys)


def replies_for(apps: list[SimulatedApp], iox_enabled: bool) -> dict[str, str]:
    trees = {
        CONFIGURATION_TREE: _configuration(apps),
        OPERATIONAL_TREE: _operational(apps, iox_enabled),
    }
    return {key: json.dumps({key: tree}) for key, tree in trees.items()}


def _lines(app: SimulatedApp) -> list[str]:
    return [*app.options, "--hostname=main", f"-e TOKEN='{PLANTED_SECRET}'"]


def _configuration(apps: list[SimulatedApp]) -> Json:
    entries = []
    for app in apps:
        lines = [{"line-index": n, "line-run-opts": text} for n, text in enumerate(_lines(app), 1)]
        # A device promises no order.
        entry = {"application-name": app.id, "start": False, "run-optss": {"run-opts": lines[::-1]}}
        if app.is_configured:
            entries.append(entry)
    return {"apps": {"app": entries}} if entries else {}


def _operational(apps: list[SimulatedApp], iox_enabled: bool) -> Json:
    entries = [
        {"name": app.id, "details": {"state": app.state, "docker-run-opts": " ".join(_lines(app))}}
        for app in apps
        if app.state is not None and iox_enabled
    ]
    used = len(entries)
    cpu = {"quota": 25, "available": 23, "quota-unit": "7400"}
    resources = {
        "name": "global",
        "cpu": [{"name": "system CPU", **cpu, "available-unit": str(max(0, 7400 - 500 * used))}],
        "memory": [{"name": "memory", "quota": 2048, "available": max(0, 2048 - 128 * used)}],
        "storage-device": [
            {"name": "bootflash", "quota": 1000, "available": 1000},
            {"name": "IOx persist-disk", "quota": 10000, "available": max(0, 10000 - 512 * used)},
        ],
    }
    tree = {"app-resources": [resources], "app-globals": {"iox-enabled": iox_enabled}}
    return {"app": entries, **tree} if entries else tree
