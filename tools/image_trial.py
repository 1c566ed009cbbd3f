"""Run a built image against the lab, with its own entry point and the chart's arguments."""

import json
import subprocess
import sys
from pathlib import Path

from webhook.lab import install, shipped
from webhook.lab.cluster import running_lab
from webhook.lab.processes import LOOPBACK, free_ports
from webhook.lab.programs import find_programs
from webhook.lab.server import Server

_ACCOUNT_FOLDER = "run/secrets/kubernetes.io/serviceaccount"
_STATE = """
import os
print("uid", os.getuid())
print("read-only" if os.statvfs("/tmp").f_flag & os.ST_RDONLY else "writable")
"""
# In a mount namespace of its own, so that nothing stays mounted.
_MOUNTS = (
    'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && '
    'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec "$@"'
)


def main(container: str, *buildah: str) -> None:
    def ask(*command: str) -> str:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    root = ask(*buildah, "mount", container)
    config = json.loads(ask(*buildah, "inspect", container))["OCIv1"]["config"]
    with running_lab(find_programs()) as lab:
        lab.run("kubectl", "apply", "-f", str(shipped.INSTALL))
        account = Path(root, _ACCOUNT_FOLDER)
        account.mkdir(parents=True)
        (account / "token").write_text(install.account_token(lab))
        (account / "ca.crt").write_text(lab.control_plane.ca_file.read_text())
        inside = [
            *("unshare", "--mount", "sh", "-c", _MOUNTS),
            *(root, "chroot", f"--userspec={config['User']}", root, "env", "-i", *config["Env"]),
            f"KUBERNETES_SERVICE_HOST={LOOPBACK}",
            f"KUBERNETES_SERVICE_PORT={lab.control_plane.port}",
        ]
        state = ask(*inside, "python", "-c", _STATE)
        print(state)
        if state.split() != ["uid", "65532", "read-only"]:
            sys.exit("The image does not run as intended.")

        host, port = install.service_alias(lab)
        [health_port] = free_ports(1)
        listen = [f"--host={host}", f"--port={port}", f"--health-port={health_port}"]
        command = [*inside, *config["Entrypoint"], *install.shipped_arguments(lab), *listen]
        server = Server(lab.workspace.start("image", command), host, port, health_port)
        server.wait_until_ready()
        install.wait_until_enforcing(lab)
        print(server.child.log.read_text(), end="")
    print("The image made its certificates, labelled one Deployment and refused another.")


if __name__ == "__main__":
    main(*sys.argv[1:])
