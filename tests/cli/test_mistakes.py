"""Ordinary mistakes end in a message and status 2. `cvk_guard` itself fails on any traceback."""

import json
import socket

import click
import pytest

from tests.build import EXAMPLES
from tests.command import cvk_guard, cvk_guard_process
from webhook.cli.main import main
from webhook.lab.processes import free_ports

GOOD = EXAMPLES / "good.yaml"
NEEDS_A_CLUSTER = [
    ["scan"],
    ["forecast"],
    ["devices"],
    ["explain", GOOD],
    ["check", GOOD, "--cluster"],
    ["audit", "list"],
    ["audit", "verify"],
]


def run(tmp_path, *arguments):
    run_it = cvk_guard_process if arguments[0] == "serve" else cvk_guard
    result = run_it(*arguments, cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.mark.parametrize("command", NEEDS_A_CLUSTER, ids=lambda each: each[0])
def test_no_cluster_and_one_that_does_not_answer(tmp_path, command):
    assert "No cluster is configured" in run(tmp_path, *command)
    config = {
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    }
    (tmp_path / "config").write_text(json.dumps(config))
    assert "Cannot use the cluster" in run(tmp_path, *command, "--kubeconfig=config")


@pytest.mark.parametrize(
    "command",
    [
        "forecast --state {}",
        "policy validate {}",
        "policy test {}",
        "policy export-vap --policy {}",
        "audit list --from {}",
        "audit verify --from - --public-key {}",
        "audit import --from - --audit-db sqlite:///{}/",
        "serve --no-cluster --cert-dir . --audit-key {}",
        "serve --no-cluster --cert-dir . --audit-db sqlite:///{}/",
    ],
)
def test_a_wrong_path_or_a_folder(tmp_path, command):
    (tmp_path / "folder").mkdir()
    for path in ("absent/a", "folder"):
        assert run(tmp_path, *command.format(path).split()).strip()


def test_a_port_in_use(tmp_path):
    cvk_guard_process("certs", "generate", "--dir", tmp_path, "--host", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = (f"--port={taken.getsockname()[1]}", f"--health-port={free_ports(1)[0]}")
        assert "already in use" in run(tmp_path, "serve", "--no-cluster", "--cert-dir=.", *flags)


def every_command(group=main):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from every_command(command) if isinstance(command, click.Group) else [command]


def test_every_command_and_option_has_help():
    for command in every_command():
        options = [
            each for each in command.params if isinstance(each, click.Option) and not each.hidden
        ]
        assert command.help, command.name
        assert [each.name for each in options if not each.help] == [], command.name


def test_a_mistyped_type_of_workload_is_named():
    result = cvk_guard_process("explain", "deplyo/web")
    assert (result.returncode, 'Did you mean "deploy"?' in result.stderr) == (2, True)


def test_a_bare_name_is_told_to_give_its_type():
    result = cvk_guard_process("explain", "web")
    assert (result.returncode, "as in deploy/web." in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("metadata", "warns"), [({"name": "prod"}, True), ({"name": "cvk-guard"}, False), (None, False)]
)
def test_validate_warns_of_a_name_that_the_cluster_would_not_take(tmp_path, metadata, warns):
    (file := tmp_path / "policy.json").write_text(json.dumps({"metadata": metadata, "spec": {}}))
    result = cvk_guard("policy", "validate", file)
    assert (result.returncode, "must be named cvk-guard" in result.stderr) == (0, warns)
