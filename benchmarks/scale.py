"""Memory, load time and review time of a real `serve`, behind a real API server, at two sizes."""

import argparse
import json
import ssl
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path

from benchmarks.fleet import REPLICAS, Fleet, deployment
from benchmarks.load import megabytes
from benchmarks.loaded import loaded_control_plane
from webhook.core.model.objects import Json
from webhook.lab.processes import LOOPBACK, Workspace, wait_for
from webhook.lab.server import Server, start_server
from webhook.tls import folder

ROUNDS, REVIEWS_PER_ROUND = 5, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--differ", choices=["labels", "specs"], help="between any two Pods")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        sizes = arguments.nodes // 10, arguments.nodes
        fleets = [Fleet(nodes, differ=arguments.differ) for nodes in sizes]
        servers = {fleet: stack.enter_context(_serving(fleet)) for fleet in fleets}
        times: dict[Fleet, list[float]] = {fleet: [] for fleet in fleets}
        # Interleaved, so that both sizes meet the same noise.
        for start in range(0, ROUNDS * REVIEWS_PER_ROUND, REVIEWS_PER_ROUND):
            for fleet, (server, ca_file) in servers.items():
                numbers = (n % fleet.workloads for n in range(start, start + REVIEWS_PER_ROUND))
                times[fleet] += _review_times(server, ca_file, map(deployment, numbers))
        small, large = (statistics.median(times[fleet]) for fleet in fleets)
        print(f"Median review: {small:.2f} ms and {large:.2f} ms, ratio {large / small:.2f}")


@contextmanager
def _serving(fleet: Fleet) -> Iterator[tuple[Server, Path]]:
    with closing(Workspace()) as workspace:
        plane = loaded_control_plane(workspace, fleet)
        certs = workspace.folder / "certs"
        folder.generate(certs, [LOOPBACK])
        started = time.monotonic()
        flags = (
            f"--cert-dir={certs}",
            f"--kubeconfig={plane.kubeconfig()}",
            "--cache-wait=10m",
            "--scan-interval=0",
        )
        server = start_server(workspace, *flags)
        wait_for("the cache", server.is_ready, server.child, timeout=600)
        seconds = time.monotonic() - started
        pods = f'cvk_guard_cache_objects{{resource="pods"}} {fleet.workloads * REPLICAS}.0'
        if pods not in server.get("/metrics")[1]:
            raise SystemExit(f"The cache is not whole:\n{server.child.log.read_text()}")
        peak = megabytes(server.child.process.pid, "VmHWM")
        print(
            f"{fleet.nodes} Nodes, {fleet.workloads * REPLICAS} Pods, {fleet.workloads} workloads: "
            f"ready in {seconds:.1f} s, peak resident memory {peak:.0f} MB",
            flush=True,
        )
        yield server, certs / folder.CA_CERT


def _review_times(server: Server, ca_file: Path, manifests: Iterator[Json]) -> list[float]:
    """Milliseconds for each round trip, over one TLS connection."""
    context = ssl.create_default_context(cafile=ca_file)
    times = []
    with closing(HTTPSConnection(server.host, server.port, context=context)) as link:
        link.connect()
        for manifest in manifests:
            request = {
                "uid": "benchmark",
                "kind": {"group": "apps", "kind": "Deployment"},
                "operation": "CREATE",
                "namespace": manifest["metadata"]["namespace"],
                "object": manifest,
            }
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
            body = json.dumps({**review, "request": request}).encode()
            started = time.perf_counter()
            link.request("POST", "/validate", body)
            answer = link.getresponse().read()
            times.append((time.perf_counter() - started) * 1000)
            if json.loads(answer)["response"] != {"uid": "benchmark", "allowed": True}:
                raise SystemExit(f"The review was not clean: {answer.decode()}")
    return times


if __name__ == "__main__":
    main()
