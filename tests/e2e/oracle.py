"""The real scheduler's verdict on each Node.

A scheduler extender is handed the Nodes that passed every filter. Ours notes them, and for a probe
it rejects them all, so that the probe is never bound and the cluster stays as it is.
"""

import itertools
import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.build import WILDCARD, workload
from webhook.core.snapshot.resources import RESOURCES
from webhook.core.snapshot.state import Snapshot, Source
from webhook.lab.cluster import Lab
from webhook.lab.control_plane import SCHEDULER, ControlPlane
from webhook.lab.processes import LOOPBACK, Workspace, wait_for

SENTINEL_PORT = [{"containerPort": 9, "hostPort": 9}]


class Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        meta, names = asked["Pod"]["metadata"], asked["NodeNames"]
        self.server.passed.setdefault(meta["uid"], set(names))
        answer = {"NodeNames": names}
        if meta["name"].startswith("probe"):
            answer = {
                "NodeNames": [],
                "FailedAndUnresolvableNodes": dict.fromkeys(names, "a probe"),
            }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class Oracle:
    def __init__(self, lab, passed):
        self.lab = lab
        self.api = lab.admin
        self._passed = passed
        self._numbers = itertools.count()

    def create_pod(self, manifest):
        return self.api.call(
            "POST", f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods", manifest
        )

    def add_nodes(self, nodes):
        """Returns once the scheduler knows exactly these Nodes."""
        for node in nodes:
            self.api.call("POST", "/api/v1/nodes", node)
        names = {node["metadata"]["name"] for node in nodes}
        wait_for("the scheduler's Nodes", lambda: self._sentinel() == names)

    def catch_up(self, node_name):
        """Returns once the scheduler has seen every write of a Pod so far.

        They reach it in order, so it is enough that it has seen one more, whose port it then finds taken.
        """
        marker = self._tiny("marker", nodeName=node_name)
        self.create_pod(marker)
        wait_for("the scheduler's Pods", lambda: "free ports" in self._sentinel_message(node_name))

    def verdict(self, created):
        """The Nodes that passed, and the Pod as the scheduler left it."""
        pod = wait_for("the scheduler", lambda: self._tried(created))
        return self._passed.get(created["metadata"]["uid"], set()), pod

    def snapshot(self):
        snapshot = Snapshot(Source.CLUSTER)
        for resource in RESOURCES:
            for raw in (self.api.find(resource.path) or {}).get("items", ()):
                key = raw["metadata"].get("namespace", ""), raw["metadata"]["name"]
                snapshot.put(resource.plural, key, resource.read(raw))
        return snapshot

    def clear(self, *namespaces):
        for namespace in ("default", *namespaces):
            self.api.call(
                "DELETE", f"/api/v1/namespaces/{namespace}/pods", {"gracePeriodSeconds": 0}
            )
        self.api.call("DELETE", "/api/v1/nodes")

    def _tried(self, created):
        meta = created["metadata"]
        pod = self.api.get(f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}")
        return pod if pod["status"].get("conditions") else None

    def _tiny(self, name, **spec):
        containers = [{"name": "a", "image": "a", "ports": SENTINEL_PORT}]
        meta = {"namespace": "default"}
        return workload(
            "Pod",
            f"{name}-{next(self._numbers)}",
            meta=meta,
            containers=containers,
            tolerations=[WILDCARD],
            **spec,
        )

    def _sentinel(self):
        return self.verdict(self.create_pod(self._tiny("probe", priorityClassName="polite")))[0]

    def _sentinel_message(self, node_name):
        pinned = self._tiny(
            "probe", nodeSelector={"kubernetes.io/hostname": node_name}, priorityClassName="polite"
        )
        return self.verdict(self.create_pod(pinned))[1]["status"]["conditions"][0]["message"]


@contextmanager
def running_oracle(programs):
    with closing(Workspace()) as workspace, ThreadingHTTPServer((LOOPBACK, 0), Extender) as server:
        server.passed = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        plane = ControlPlane(workspace, programs)
        plane.api_server_flags = ["--disable-admission-plugins=TaintNodesByCondition"]
        url = f"http://{LOOPBACK}:{server.server_port}"
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {
                "kubeconfig": str(plane.kubeconfig(SCHEDULER)),
                "qps": 500,
                "burst": 500,
            },
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
        }
        (workspace.folder / "scheduler.json").write_text(json.dumps(config))
        plane.start("--config=scheduler.json")
        lab = Lab(workspace, programs, plane)
        wait_for(
            "the controllers",
            lambda: lab.admin.find("/api/v1/namespaces/default/serviceaccounts/default"),
        )
        try:
            yield Oracle(lab, server.passed)
        finally:
            server.shutdown()
