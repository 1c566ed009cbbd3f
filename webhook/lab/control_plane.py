"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler, all on loopback."""

import json
import secrets
import ssl
import threading
from http.client import HTTPSConnection
from pathlib import Path

from webhook.lab.client import Client, RefusedError
from webhook.lab.processes import LOOPBACK, Child, Workspace, free_ports, wait_for
from webhook.lab.programs import Programs
from webhook.tls import folder
from webhook.tls.issue import new_key, private_pem

ADMIN, OWNER = "admin", "app-owner"
_MANAGER, SCHEDULER = "system:kube-controller-manager", "system:kube-scheduler"

# Node lifecycle is left out: it would taint every Node, since none has a real kubelet.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,"
    "namespace,replicaset,replicationcontroller,resourcequota,serviceaccount,statefulset"
)
# Tests run kubectl from several threads.
_WRITING = threading.Lock()


class ControlPlane:
    def __init__(self, workspace: Workspace, programs: Programs) -> None:
        self._workspace = workspace
        self._programs = programs
        self.etcd_port, self._peer_port, self.port = free_ports(3)
        self._pki = workspace.folder / "pki"
        folder.generate(self._pki, [LOOPBACK])
        self.ca_file = self._pki / folder.CA_CERT
        (self._pki / "accounts.key").write_bytes(private_pem(new_key()))
        self._tokens = {user: secrets.token_hex() for user in (ADMIN, OWNER, _MANAGER, SCHEDULER)}
        rows = (
            f"{token},{user},{user}{',system:masters' if user == ADMIN else ''}\n"
            for user, token in self._tokens.items()
        )
        (self._pki / "tokens.csv").write_text("".join(rows))
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        # Loopback ClusterIPs let a local process stand behind a Service. Each lab has its own.
        self._service_range = f"127.{1 + secrets.randbelow(254)}.{secrets.randbelow(256)}.0/24"
        self._api_server: Child | None = None
        self._idle: list[HTTPSConnection] = []
        workspace.on_close.append(self._disconnect)
        # Extra flags for the API server, from its next start.
        self.api_server_flags: list[str] = []

    def start_etcd(self) -> Child:
        clients, peers = (f"http://{LOOPBACK}:{n}" for n in (self.etcd_port, self._peer_port))
        return self._run(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )

    def start(self, *scheduler_flags: str) -> list[Child]:
        etcd = self.start_etcd()
        self.restart_api_server(etcd)
        unattended = ("--secure-port=0", "--leader-elect=false")
        manager = self._run(
            "kube-controller-manager",
            *unattended,
            f"--kubeconfig={self.kubeconfig(_MANAGER)}",
            f"--controllers={_CONTROLLERS}",
            "--use-service-account-credentials",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        )
        scheduler = self._run(
            "kube-scheduler",
            *unattended,
            f"--kubeconfig={self.kubeconfig(SCHEDULER)}",
            *scheduler_flags,
        )
        return [etcd, manager, scheduler]

    def restart_api_server(self, *also_needed: Child, timeout: float = 120) -> None:
        if self._api_server is not None:
            self._api_server.kill()
        self._api_server = self._run(
            "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{self.etcd_port}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--enable-priority-and-fairness=false",
            f"--service-cluster-ip-range={self._service_range}",
            f"--tls-cert-file={self._pki / folder.TLS_CERT}",
            f"--tls-private-key-file={self._pki / folder.TLS_KEY}",
            f"--token-auth-file={self._pki / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            f"--service-account-issuer=https://{LOOPBACK}:{self.port}",
            f"--service-account-key-file={self._pki / 'accounts.key'}",
            f"--service-account-signing-key-file={self._pki / 'accounts.key'}",
            *self.api_server_flags,
        )
        wait_for("the API server", self._is_ready, self._api_server, *also_needed, timeout=timeout)

    def client(self, user: str = ADMIN) -> Client:
        return Client(self.port, self._tls, self._tokens[user], self._idle)

    def _disconnect(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def add_user(self, user: str, token: str) -> None:
        """Remember a token that the API server has issued, such as a ServiceAccount's."""
        self._tokens[user] = token

    def kubeconfig(self, user: str = ADMIN, namespace: str = "default") -> Path:
        path = self._workspace.folder / f"{user.replace(':', '-')}.kubeconfig"
        cluster = {
            "server": f"https://{LOOPBACK}:{self.port}",
            "certificate-authority": str(self.ca_file),
        }
        context = {"cluster": "lab", "user": user, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self._tokens[user]}}],
            "contexts": [{"name": "lab", "context": context}],
            "current-context": "lab",
        }
        with _WRITING:
            folder.write_atomically(path, json.dumps(config).encode())
        return path

    def _run(self, program: str, *arguments: str) -> Child:
        return self._workspace.start(program, [self._programs.path(program), *arguments])

    def _is_ready(self) -> bool:
        try:
            with self.client().open("GET", "/readyz"):
                return True
        except (RefusedError, ssl.SSLError):
            return False
