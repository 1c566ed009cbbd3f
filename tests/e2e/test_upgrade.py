"""The last release, taken from git, is upgraded by the changelog's steps under forbidden writes."""

import json
import os
import re
import subprocess
import threading
from contextlib import closing, contextmanager

import pytest

from tests.build import ROOT, workload
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.proxy import Proxy
from tests.e2e.release import CORE, LAST_GOOD, POLICY, Release
from webhook.lab import install
from webhook.lab.processes import wait_for

RELEASED = "4ef0c6b"
EDITED = "spec:\n  rules:\n    scheduler-name: {allowed: [ours]}\n"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASED, "webhook", "manifests"], cwd=ROOT, capture_output=True)  # fmt: skip
    if archive.returncode:
        pytest.skip("This needs the project's history.")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@contextmanager
def forbidden_writes(ns):
    answers, is_over = [], threading.Event()

    def write():
        while not is_over.wait(0.01):
            answers.append(ns.dry_run_error(workload(nodeName="sw-1")))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        is_over.set()
        writer.join()
    assert answers
    assert [each for each in answers if "[node-name]" not in each] == []


def run_step(lab, number, programs):
    """One of the changelog's blocks of commands."""
    step = re.findall(r"```sh\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)[number]
    environment = {"PATH": f"{os.path.dirname(programs.path('kubectl'))}:/usr/bin:/bin", "KUBECONFIG": str(lab.control_plane.kubeconfig())}  # fmt: skip
    subprocess.run(["sh", "-ec", step], cwd=ROOT, env=environment | {"HOME": str(lab.workspace.folder)}, check=True)  # fmt: skip


@pytest.mark.parametrize("way", ["helm", "install.yaml"])
def test_nothing_gets_in_and_all_carries_over(programs, released, monkeypatch, way):
    with clean_lab(programs) as lab:
        release, ns = Release(lab), Namespace(lab)

        def apply_manifest(root):
            text = (root / "manifests/install.yaml").read_text()
            lab.run(
                "kubectl", "apply", "-f", "-", stdin=re.sub(r"\b443\b", str(release.port), text)
            )

        if way == "helm":
            port = f"--set=service.port={release.port}"
            lab.run("helm", "install", "cvk-guard", str(released / "manifests/chart"), "-n", "cvk-guard", "--create-namespace", port)  # fmt: skip
        else:
            apply_manifest(released)
        with closing(Proxy(install.service_address(lab))) as release.proxy:
            with monkeypatch.context() as patched:
                environment = install.shipped_environment(lab) | {"PYTHONPATH": str(released), "PYTHONSAFEPATH": "1"}  # fmt: skip
                patched.setattr(install, "shipped_environment", lambda _: environment)
                [old] = release.start(1, "--shutdown-delay=0.5s", registers=False)
            install.wait_until_enforcing(lab)
            lab.admin.call("PATCH", f"{CORE}/configmaps/cvk-guard-policy?fieldManager=kubectl-edit", {"data": {"policy.yaml": EDITED}})  # fmt: skip
            wait_for("the edit", lambda: lab.admin.get(LAST_GOOD)["data"]["policy.yaml"] == EDITED)
            with pytest.raises(Exception, match="node-name"):
                ns.create(workload(nodeName="sw-1"))
            certificates = release.secret()

            with forbidden_writes(ns):
                run_step(lab, 0, programs)
                if way == "helm":
                    release.helm("upgrade", "--reset-then-reuse-values")
                else:
                    apply_manifest(ROOT)
                release.start(1, registers=False)
                assert release.stop(old) == 0
                run_step(lab, 1, programs)

            assert lab.admin.get(POLICY)["spec"] == {"rules": {"scheduler-name": {"allowed": ["ours"]}}}  # fmt: skip
            assert ns.dry_run_error(workload(schedulerName="ours")) == ""
            assert release.secret() == certificates
            flags = "--kubeconfig", lab.control_plane.kubeconfig(), "-ojson"
            decisions = json.loads(cvk_guard("audit", "list", *flags).stdout)["decisions"]
            assert [each["allowed"] for each in decisions if each["kind"] == "Deployment"] == [
                False
            ]
            assert json.loads(cvk_guard("audit", "verify", *flags).stdout)["ok"]
            release.kill_all()
