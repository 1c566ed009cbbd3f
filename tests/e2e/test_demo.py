import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.command import COMMAND, cvk_guard_process
from webhook.core.rules.base import FenceCase
from webhook.core.rules.registry import RULES
from webhook.lab.processes import ProgramsUnavailableError, wait_for
from webhook.lab.programs import installed


def processes_in(folder):
    """The lab's children run in its folder, or name it."""
    listed = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True)
    found = [line for line in listed.stdout.splitlines() if str(folder) in line]
    return found + [
        link for link in Path("/proc").glob("[0-9]*/cwd") if str(folder) in target_of(link)
    ]


def target_of(link):
    try:
        return os.readlink(link)
    except OSError:
        return ""


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("stop", "status", "wait_for_line"),
    [
        (signal.SIGINT, 0, "the audit records"),
        (signal.SIGINT, 130, "Installing the chart"),
        (signal.SIGKILL, -9, "Installing the chart"),
    ],
    ids=["ctrl-c-when-kept", "ctrl-c-while-starting", "killed"],
)
def test_the_demo_leaves_nothing_behind(tmp_path, stop, status, wait_for_line):
    with subprocess.Popen(
        [*COMMAND, "demo", "--keep", "--all-rules"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        output = ""
        while wait_for_line not in output:
            line = demo.stdout.readline()
            assert line, output
            output += line
        assert len(processes_in(tmp_path)) >= 4
        os.killpg(demo.pid, stop)
        output += demo.stdout.read()
    assert (demo.returncode, "Traceback" in output) == (status, False)
    wait_for("the lab to go", lambda: not processes_in(tmp_path) and not list(tmp_path.iterdir()))
    if status == 0:
        assert all(f"[{rule}]" in output for rule in RULES.keys() - {"pdb-overlap"})
        assert "The campaign stalls." in output
        assert "export KUBECONFIG=" in output


def test_with_no_programs_the_demo_says_so_and_runs_check(tmp_path):
    result = cvk_guard_process(
        "demo", env={"CVK_GUARD_KUBE_BIN": str(tmp_path), "HOME": str(tmp_path)}
    )
    assert result.returncode == 0
    assert "holds no program named etcd" in result.stderr
    silent = {rule for rule in RULES if f"[{rule}]" not in result.stdout}
    # These need a cluster.
    assert silent <= {"namespace-not-drained", *(e for e in RULES if RULES[e].case is FenceCase)}


@pytest.mark.usefixtures("programs")
def test_programs_are_installed_with_no_conda(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    etcd = installed(tmp_path / "prefix", ["etcd=3.4.16"]) / "bin" / "etcd"
    assert b"3.4.16" in subprocess.run([etcd, "--version"], capture_output=True).stdout
    with pytest.raises(ProgramsUnavailableError, match=r"etcd.*0\.0\.0"):
        installed(tmp_path / "prefix", ["etcd=0.0.0"])
