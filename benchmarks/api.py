"""A dry-run Pod create through the real API server: bare, under the export, and the webhook."""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPSConnection

from benchmarks.fleet import Fleet
from benchmarks.reviews import clean_pod
from webhook.core.model.objects import ZONE_LABEL, Json
from webhook.lab.client import Client, RefusedError
from webhook.lab.cluster import Lab, running_lab
from webhook.lab.install import CONFIGURATIONS, install
from webhook.lab.processes import LOOPBACK, wait_for
from webhook.lab.programs import find_programs

ROUNDS, CREATES = 5, 200
# After each switch the API server compiles the conditions, and the replica records the change.
SETTLE_SECONDS = 3
PLAIN, EXPORTED = "plain", "exported-policies"
_CONTROLLER = {"Impersonate-User": "system:serviceaccount:kube-system:replicaset-controller"}


def main() -> None:
    times: dict[str, list[float]] = defaultdict(list)
    with running_lab(find_programs()) as lab:
        admin = lab.admin
        for namespace in (PLAIN, EXPORTED):
            lab.add_namespace(namespace)
        install(lab)
        _apply_the_export(lab)
        shipped = admin.get(CONFIGURATIONS[1])["webhooks"]
        for first in range(0, ROUNDS * CREATES, CREATES):
            time.sleep(SETTLE_SECONDS)
            times["the webhook"] += _milliseconds(admin, PLAIN, first)
            times["the webhook, as a controller"] += _milliseconds(admin, PLAIN, first, _CONTROLLER)
            with _with_no_webhook(admin):
                time.sleep(SETTLE_SECONDS)
                times["nothing"] += _milliseconds(admin, PLAIN, first)
                times["nothing, as a controller"] += _milliseconds(admin, PLAIN, first, _CONTROLLER)
                times["the export"] += _milliseconds(admin, EXPORTED, first)
                with _with_no_conditions(admin, shipped):
                    times["the webhook with no conditions"] += _milliseconds(admin, PLAIN, first)
    for name, each_create in times.items():
        median, p99 = statistics.median(each_create), statistics.quantiles(each_create, n=100)[98]
        bare = statistics.median(times["nothing" + "".join(name.partition(",")[1:])])
        print(f"Judged by {name}: median {median:.2f} ms, {median / bare:.2f} x, p99 {p99:.1f} ms")


def _apply_the_export(lab: Lab) -> None:
    command = [sys.executable, "-m", "webhook", "policy", "export-vap", "-o", "json"]
    exported = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for each in exported["items"]:
        if each["kind"].endswith("Binding"):
            selector = {"matchLabels": {"kubernetes.io/metadata.name": EXPORTED}}
            each["spec"]["matchResources"] = {"namespaceSelector": selector}
    lab.run("kubectl", "apply", "-f", "-", stdin=json.dumps(exported))


@contextmanager
def _with_no_webhook(admin: Client) -> Iterator[None]:
    saved = {path: admin.get(path) for path in CONFIGURATIONS}
    for path in saved:
        admin.call("DELETE", path)
    wait_for("the export alone", lambda: _refuses(admin, EXPORTED) and not _refuses(admin, PLAIN))
    yield
    for path, each in saved.items():
        del each["metadata"]["resourceVersion"]
        admin.call("POST", path.rpartition("/")[0], each)
    wait_for("the webhook", lambda: _refuses(admin, PLAIN))


@contextmanager
def _with_no_conditions(admin: Client, shipped: list[Json]) -> Iterator[None]:
    """What the call itself costs. Such a registration could not tell which writes to hold."""
    [for_pods] = [each for each in shipped if each["name"].startswith("pods-open.")]
    collection = CONFIGURATIONS[1].rpartition("/")[0]
    webhooks = [{**for_pods, "matchConditions": []}]
    admin.call("POST", collection, {"metadata": {"name": "bare"}, "webhooks": webhooks})
    wait_for("the bare webhook", lambda: _refuses(admin, PLAIN))
    yield
    admin.call("DELETE", f"{collection}/bare")


def _pod(number: int, **placement: object) -> Json:
    pod = clean_pod(number, Fleet(1), nodeSelector={ZONE_LABEL: "west-a"}, **placement)
    return {**pod, "metadata": {"name": pod["metadata"]["name"]}}


def _path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods?dryRun=All"


def _refuses(client: Client, namespace: str) -> bool:
    try:
        client.call("POST", _path(namespace), _pod(0, nodeName="sw-1"))
    except RefusedError as error:
        return "[node-name]" in str(error)
    return False


def _milliseconds(
    client: Client, namespace: str, first: int, caller: Json | None = None
) -> list[float]:
    headers = {"Authorization": f"Bearer {client.token}", "Content-Type": "application/json"}
    headers |= caller or {}
    times = []
    with closing(HTTPSConnection(LOOPBACK, client.port, context=client.tls)) as link:
        link.connect()
        for number in range(first, first + CREATES):
            body, started = json.dumps(_pod(number)).encode(), time.perf_counter()
            link.request("POST", _path(namespace), body, headers)
            response = link.getresponse()
            answer = response.read()
            times.append((time.perf_counter() - started) * 1000)
            if response.status != 201 or response.getheader("Warning"):
                raise SystemExit(f"The create was not clean: {answer.decode()}")
    return times


if __name__ == "__main__":
    main()
