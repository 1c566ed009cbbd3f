"""The product must work from an installed package, with no checkout in reach."""

import json
import os
import subprocess
import sys
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.build import EXAMPLES, ROOT, workload
from tests.server.client import ask
from webhook.lab.processes import LOOPBACK, free_ports
from webhook.lab.server import Server


def run(*command, **keys):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **keys)


def link_dependencies(package, site, extras=()):
    """Only those that it declares, so that one it forgets is missed. They are compiled already."""
    for wanted in map(Requirement, package.requires or ()):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": e}) for e in ("", *extras)):
            found = metadata.distribution(wanted.name)
            tops = {file.parts[0] for file in found.files} - {"..", "__pycache__"}
            for name in tops - {each.name for each in site.iterdir()}:
                (site / name).symlink_to(found.locate_file(name))
            link_dependencies(found, site, wanted.extras)


@pytest.mark.usefixtures("programs")
def test_a_wheel_runs_check_serve_and_demo_outside_the_checkout(tmp_path, workspace):
    built = run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    venv.create(tmp_path / "venv", symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install")
    installed = run(*pip, "--no-deps", *tmp_path.glob("*.whl"))
    assert installed.returncode == 0, installed.stderr
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    [ours] = metadata.distributions(name="cvk-guard", path=[str(site)])
    link_dependencies(ours, site)
    command = str(tmp_path / "venv/bin/cvk-guard")
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": ""}}

    manifest = (EXAMPLES / "node-name.yaml").read_text()
    checked = run(command, "check", "-", "-o", "json", input=manifest, **outside)
    assert json.loads(checked.stdout)["summary"]["refused"] == 1

    run(command, "certs", "generate", "--dir", tmp_path, "--host", LOOPBACK, check=True, **outside)
    port, health = free_ports(2)
    flags = [f"--cert-dir={tmp_path}", "--no-cluster", f"--port={port}", f"--health-port={health}"]
    server = Server(workspace.start("wheel", [command, "serve", *flags]), LOOPBACK, port, health)
    assert not ask(server.wait_until_ready(), tmp_path / "ca.crt", workload(nodeName="a"))[
        "allowed"
    ]

    demo = run(command, "demo", **outside)
    assert (demo.returncode, "denied the request" in demo.stdout) == (0, True), demo.stderr
