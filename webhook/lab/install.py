"""Installing cvk-guard in the lab from the shipped manifests."""

import base64
import socket

from webhook.lab import shipped
from webhook.lab.client import RefusedError
from webhook.lab.cluster import Lab
from webhook.lab.processes import LOOPBACK, free_ports, wait_for
from webhook.lab.server import Server, start_server
from webhook.tls import folder

SERVICE = "/api/v1/namespaces/cvk-guard/services/cvk-guard"
CONFIGURATIONS = tuple(
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/cvk-guard"
    for kind in ("mutating", "validating")
)


def install(lab: Lab, *arguments: str) -> Server:
    lab.run("kubectl", "apply", "-f", str(shipped.INSTALL))
    certs = lab.workspace.folder / "certs"
    folder.generate(certs, ["cvk-guard.cvk-guard.svc"], force=True)
    set_client_config(lab, "caBundle", base64.b64encode((certs / "ca.crt").read_bytes()).decode())
    server = start_server(
        lab.workspace, f"--cert-dir={certs}", *arguments, address=service_address(lab)
    )
    server.wait_until_ready()
    wait_until_enforcing(lab)
    return server


def service_address(lab: Lab) -> tuple[str, int]:
    """Where to listen so that calls to the Service arrive."""
    spec = lab.admin.get(SERVICE)["spec"]
    address = spec["clusterIP"], spec["ports"][0]["port"]
    try:
        socket.create_server(address).close()
    except OSError:
        # Port 443 needs root, and macOS has one loopback address. The name in the certificate
        # stays the same this way, which it would not with a `url`.
        address = LOOPBACK, free_ports(1)[0]
        alias = {"type": "ExternalName", "externalName": LOOPBACK}
        lab.admin.call("PATCH", SERVICE, {"spec": alias})
        set_client_config(lab, "service/port", address[1])
    return address


def set_client_config(lab: Lab, field: str, value: object) -> None:
    for path in CONFIGURATIONS:
        patch = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/{field}", "value": value}
            for index, _ in enumerate(lab.admin.get(path)["webhooks"])
        ]
        lab.admin.call("PATCH", path, patch)


def wait_until_enforcing(lab: Lab) -> None:
    """A webhook configuration takes a moment to apply, so ask until both webhooks answer."""
    wait_for("the API server to call cvk-guard", lambda: _labels(lab) and _refuses(lab))


def _labels(lab: Lab) -> bool:
    return "drain-safe" in _dry_run(lab, {})


def _refuses(lab: Lab) -> bool:
    return "[node-name]" in _dry_run(lab, {"nodeName": "sw-1"})


def _dry_run(lab: Lab, placement: dict[str, str]) -> str:
    labels = {"app": "readiness-probe"}
    pod = {
        "containers": [{"name": "main", "image": "flash:probe.tar"}],
        "nodeSelector": {"provider": "cisco-apphosting"},
        **placement,
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    deployment = {
        "metadata": {"name": "readiness-probe"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
    path = "/apis/apps/v1/namespaces/default/deployments?dryRun=All"
    try:
        return str(lab.admin.call("POST", path, deployment)["spec"]["template"])
    except RefusedError as error:
        return str(error)
