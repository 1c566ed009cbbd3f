import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.command import COMMAND, cvk_guard
from webhook.core.rules.base import FenceCase
from webhook.core.rules.registry import RULES
from webhook.lab.processes import wait_for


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
        [*COMMAND, "demo", "--keep"],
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
    result = cvk_guard("demo", env={"PATH": str(tmp_path), "HOME": str(tmp_path)})
    assert result.returncode == 0
    assert "Found none of micromamba, mamba, conda" in result.stderr
    assert all(f"[{rule}]" in result.stdout for rule in RULES if RULES[rule].case is not FenceCase)
