"""The lab: a control plane, its Nodes, and a user who is no admin."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from webhook.lab import nodes
from webhook.lab.client import Client
from webhook.lab.control_plane import ADMIN, OWNER, ControlPlane
from webhook.lab.kubelet import Kubelet
from webhook.lab.processes import LabError, Workspace, clean_environment, wait_for
from webhook.lab.programs import Programs

_RBAC = "/apis/rbac.authorization.k8s.io/v1"


@dataclass(frozen=True)
class Lab:
    workspace: Workspace
    programs: Programs
    control_plane: ControlPlane

    @property
    def admin(self) -> Client:
        return self.control_plane.client(ADMIN)

    def run(
        self,
        program: str,
        *arguments: str,
        user: str = ADMIN,
        stdin: str = "",
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl or helm against the lab, and never against the user's own cluster."""
        home = self.workspace.folder
        environment = {
            **clean_environment(),
            "HOME": str(home),
            "KUBECONFIG": str(self.control_plane.kubeconfig(user)),
            **{f"HELM_{name}_HOME": str(home / "helm") for name in ("CACHE", "CONFIG", "DATA")},
        }
        result = subprocess.run(
            [self.programs.path(program), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            env=environment,
        )
        if check and result.returncode:
            raise LabError(f"{program} {' '.join(arguments)} failed:\n{result.stderr}")
        return result

    def add_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        """A namespace in which the application owner holds the built-in `edit` role."""
        self.admin.call(
            "POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}
        )
        binding = {
            "metadata": {"name": OWNER},
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "User", "name": OWNER}],
        }
        self.admin.call("POST", f"{_RBAC}/namespaces/{name}/rolebindings", binding)
        account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        wait_for("the default ServiceAccount", lambda: self.admin.find(account))


@contextmanager
def running_lab(programs: Programs) -> Iterator[Lab]:
    with ExitStack() as stack:
        workspace = Workspace()
        stack.callback(workspace.close)
        lab = Lab(workspace, programs, ControlPlane(workspace, programs))
        children = lab.control_plane.start()
        nodes.add_usual_nodes(lab.admin)
        kubelet = Kubelet(lab.admin)
        kubelet.start()
        stack.callback(kubelet.stop)
        # `edit` is empty until the controller manager has aggregated it.
        edit = f"{_RBAC}/clusterroles/edit"
        wait_for("the controllers", lambda: "'pods'" in str(lab.admin.get(edit)), *children)
        yield lab
