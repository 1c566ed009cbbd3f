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
POLICY = f"{CORE}/configmaps/cvk-guard-policy"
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

    def start(self, count=1, *flags):
        """Start replicas at the same moment, and wait until the Service reaches them all."""
        started = [install.start_replica(self.lab, *flags) for _ in range(count)]
        self.proxy.replicas += started
        for replica in started:
            wait_for("a replica", lambda each=replica: self.proxy.routes_to(each), replica.child)
        return started

    def stop(self, replica):
        replica.child.process.send_signal(signal.SIGTERM)
        status = replica.child.process.wait(60)
        self.proxy.replicas.remove(replica)
        return status

    def kill_all(self):
        while self.proxy.replicas:
            self.proxy.replicas.pop().child.kill()

    def set_policy(self, text):
        self.lab.admin.call("PATCH", POLICY, {"data": {"policy.yaml": text}})

    def secret(self):
        data = (self.lab.admin.find(SECRET) or {}).get("data", {})
        return {name: base64.b64decode(text) for name, text in data.items()}

    def bundles(self):
        return {
            base64.b64decode(webhook["clientConfig"].get("caBundle", ""))
            for path in install.CONFIGURATIONS
            for webhook in self.lab.admin.get(path)["webhooks"]
        }


@contextmanager
def helm_release(programs, values=None, always=()):
    with clean_lab(programs) as lab:
        release = Release(lab, always)
        release.helm("install", values=values)
        with closing(Proxy(install.service_address(lab))) as release.proxy:
            yield release
