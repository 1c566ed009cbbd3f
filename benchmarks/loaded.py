"""A real API server that holds a fleet. No controller runs, so the fleet stays as it is."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice

from benchmarks.fleet import Fleet
from webhook.core.model.objects import Json
from webhook.lab.control_plane import ControlPlane
from webhook.lab.processes import LOOPBACK, Workspace, wait_for
from webhook.lab.programs import find_programs


def loaded_control_plane(workspace: Workspace, fleet: Fleet) -> ControlPlane:
    plane = ControlPlane(workspace, find_programs())
    etcd = plane.start_etcd()
    wait_for("etcd", lambda: put(plane.etcd_port, []), etcd)
    objects = fleet.objects()
    while batch := list(islice(objects, 128)):
        put(plane.etcd_port, batch)
    plane.restart_api_server(etcd, timeout=600)
    # The API server fills its own cache in the background, and that time is not ours.
    wait_for("the API server's cache", lambda: _has_cached_pods(plane), timeout=600)
    return plane


def _has_cached_pods(plane: ControlPlane) -> bool:
    with plane.client().open("GET", "/metrics") as response:
        lines = response.read().decode().splitlines()
    return any("watch_cache_initializations_total" in line and '"pods"' in line for line in lines)


def put(port: int, objects: list[Json]) -> bool:
    """Straight into etcd: creating 150,000 Pods through the API would take many minutes."""
    puts = [
        {"requestPut": {"key": _base64(_etcd_key(each)), "value": _base64(json.dumps(each))}}
        for each in objects
    ]
    with closing(HTTPConnection(LOOPBACK, port, timeout=60)) as link:
        link.request("POST", "/v3/kv/txn", json.dumps({"success": puts}))
        return link.getresponse().status == 200


def _etcd_key(manifest: Json) -> str:
    plural = "minions" if manifest["kind"] == "Node" else f"{manifest['kind'].lower()}s"
    metadata = manifest["metadata"]
    return "/".join(
        filter(None, ("/registry", plural, metadata.get("namespace"), metadata["name"]))
    )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
