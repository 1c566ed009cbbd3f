"""A Helm release in a lab of its own, with its replicas behind the Service's address."""

import base64
import json
import signal
from contextlib import closing, contextmanager

from tests.build import ROOT
from tests.e2e.labs import clean_lab
from tests.e2e.proxy import Proxy
from webhook.lab import install
from webhook.lab.processes import free_ports, wait_for

CHART = str(ROOT / "manifests" / "chart")
CORE = "/api/v1/namespaces/cvk-guard"
SECRET = f"{CORE}/secrets/cvk-guard-certs"
POLICY = "/apis/cvk-guard.io/v1/policies/cvk-guard"
LAST_GOOD = f"{CORE}/configmaps/cvk-guard-last-good-policy"


class Release:
    def __init__(self, lab, always=()):
        self.lab = lab
        # Flags for every install and upgrade.
        self.always = always
        # Any port but 443, which only root could listen on.
        [self.port] = free_ports(1)
        self.proxy = None

    def helm(self, verb, *flags, values=None):
        return self.lab.run(
            "helm", verb, "cvk-guard", CHART, "-n", "cvk-guard", "--create-namespace",
            f"--set=service.port={self.port}", "-f", "-", *self.always, *flags,
            stdin=json.dumps(values or {}),
        )  # fmt: skip

    def start(self, count=1, *flags, registers=True, **keys):
        """Start replicas at the same moment, and wait until the Service reaches them all."""
        started = [install.start_replica(self.lab, *flags, **keys) for _ in range(count)]
        self.proxy.replicas += started
        for replica in started:
            wait_for("a replica", lambda each=replica: self.proxy.routes_to(each), replica.child)
        if registers:
            wait_for("the webhooks", lambda: {"inject", "workloads"} <= self.webhooks().keys())
        return started

    def stop(self, replica):
        replica.child.process.send_signal(signal.SIGTERM)
        status = replica.child.process.wait(60)
        self.proxy.replicas.remove(replica)
        return status

    def kill_all(self):
        while self.proxy.replicas:
            self.proxy.replicas.pop().child.kill()

    def set_policy(self, spec):
        self.lab.admin.call("PATCH", POLICY, [{"op": "add", "path": "/spec", "value": spec}])

    def status(self, reason="InForce"):
        """The Policy's status, once it is about this generation and gives this reason."""

        def current():
            stored = self.lab.admin.find(POLICY) or {}
            status = stored.get("status")
            is_current = status and status.get("observedGeneration") == stored["metadata"]["generation"]  # fmt: skip
            return is_current and status["conditions"][0]["reason"] == reason and status

        return wait_for(f"the reason {reason}", current)

    def webhooks(self):
        configurations = map(self.lab.admin.get, install.CONFIGURATIONS)
        return {e["name"].partition(".")[0]: e for each in configurations for e in each.get("webhooks", ())}  # fmt: skip

    def secret(self):
        data = (self.lab.admin.find(SECRET) or {}).get("data", {})
        return {name: base64.b64decode(text) for name, text in data.items()}

    def bundles(self):
        clients = (each["clientConfig"] for each in self.webhooks().values())
        return {base64.b64decode(each.get("caBundle", "")) for each in clients}


@contextmanager
def helm_release(programs, values=None, always=()):
    with clean_lab(programs) as lab:
        release = Release(lab, always)
        release.helm("install", values=values)
        with closing(Proxy(install.service_address(lab))) as release.proxy:
            yield release
