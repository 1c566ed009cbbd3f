"""A dry-run Pod create through the real API server: bare, under the export, and the webhook."""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPSConnection

from benchmarks.fleet import Fleet
from benchmarks.reviews import clean_pod
from webhook.core.model.objects import ZONE_LABEL, Json
from webhook.lab.client import Client, RefusedError
from webhook.lab.cluster import running_lab
from webhook.lab.install import install
from webhook.lab.processes import LOOPBACK, wait_for
from webhook.lab.programs import find_programs

ROUNDS, CREATES = 5, 300
BARE, EXPORTED, WEBHOOK = "no-policy", "exported-policies", "webhook"


def main() -> None:
    with running_lab(find_programs()) as lab:
        for namespace in (BARE, EXPORTED, WEBHOOK):
            lab.add_namespace(namespace)
        # Each way has a namespace of its own, so that the three can take turns.
        install(lab, {"policy": {"scope": {"includeNamespaces": ["default", WEBHOOK]}}})
        command = [sys.executable, "-m", "webhook", "policy", "export-vap", "-o", "json"]
        exported = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        for each in exported["items"]:
            if each["kind"].endswith("Binding"):
                selector = {"matchLabels": {"kubernetes.io/metadata.name": EXPORTED}}
                each["spec"]["matchResources"] = {"namespaceSelector": selector}
        lab.run("kubectl", "apply", "-f", "-", stdin=json.dumps(exported))
        wait_for("both", lambda: all(_refuses(lab.admin, each) for each in (EXPORTED, WEBHOOK)))
        if _refuses(lab.admin, BARE):
            raise SystemExit("The namespace with no policy is being judged.")
        times: dict[str, list[float]] = defaultdict(list)
        for turn in range(ROUNDS):
            for namespace in (BARE, EXPORTED, WEBHOOK):
                times[namespace] += _milliseconds(lab.admin, namespace, turn * CREATES)
    for namespace, each_create in times.items():
        median, p99 = statistics.median(each_create), statistics.quantiles(each_create, n=100)[98]
        print(f"Through the API server, {namespace}: median {median:.2f} ms, p99 {p99:.1f} ms")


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


def _milliseconds(client: Client, namespace: str, first: int) -> list[float]:
    headers = {"Authorization": f"Bearer {client.token}", "Content-Type": "application/json"}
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
