"""For each kubeconfig, we are who kubectl is, or we refuse and name the key."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from tests.command import cvk_guard, cvk_guard_process
from webhook.cluster.api import ApiError
from webhook.cluster.connection import connect
from webhook.lab.control_plane import ADMIN, OWNER

PLUGIN = f"""#!{sys.executable}
import json, os, pathlib, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
if "needs-cluster" in sys.argv:
    assert asked["spec"]["cluster"]["certificate-authority-data"] and asked["spec"]["cluster"]["config"] == {{"a": 1}}
print("Open this page to log in.", file=sys.stderr)
status = {{"token": pathlib.Path(__file__).with_name("token").read_text().strip()}}
if "expired" in sys.argv:
    status["expirationTimestamp"] = "2020-01-01T00:00:00Z"
print(json.dumps({{"apiVersion": asked["apiVersion"], "kind": "ExecCredential", "status": status}}))
"""


def plugin(*arguments, **keys):
    head = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
    return {"exec": {**head, "command": "./plugin", "args": arguments, **keys}}


@pytest.fixture
def files(shared_lab, tmp_path):
    """Writes kubeconfigs beside a plugin, and a file with the owner's token."""
    plane = shared_lab.control_plane
    (tmp_path / "token").write_text(f"{plane.client(OWNER).token}\n")
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)

    def write(user, name="config", context="lab", **cluster):
        config = json.loads(plane.kubeconfig().read_text())
        extension = {"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}}
        config["clusters"][0]["cluster"] |= {"extensions": [extension], **cluster}
        text = json.dumps(user).replace("ADMIN", plane.client(ADMIN).token)
        config["users"] = [{"name": context, "user": json.loads(text)}]
        config["contexts"] = [{"name": context, "context": {"cluster": "lab", "user": context}}]
        (tmp_path / name).write_text(json.dumps(config | {"current-context": context}))
        return str(tmp_path / name)

    return write


async def who(api):
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    reply = await api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", None, body)
    return json.loads(reply)["status"]["userInfo"]


def same_as_kubectl(lab, monkeypatch, *paths):
    async def ours():
        async with connect(None) as api:
            return await who(api)

    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))
    monkeypatch.setenv("HOME", os.path.dirname(paths[-1]))
    command = [lab.programs.path("kubectl"), "auth", "whoami", "-o", "json"]
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert asyncio.run(ours()) == theirs["status"]["userInfo"]
    return theirs["status"]["userInfo"]["username"]


@pytest.mark.parametrize(
    ("user", "name"),
    [
        ({"tokenFile": "token"}, OWNER),
        ({"token": "ADMIN", "tokenFile": "token"}, OWNER),
        ({"token": "ADMIN", "as": "dev"}, "dev"),
        ({"token": "ADMIN", "as": "dev", "as-uid": "7", "as-groups": ["a"], "as-user-extra": {"x.io/y": ["z"]}}, "dev"),
        (plugin(), OWNER),
        (plugin("needs-cluster", provideClusterInfo=True), OWNER),
        ({"token": "ADMIN", **plugin()}, ADMIN),
    ],
)  # fmt: skip
def test_we_are_who_kubectl_is(shared_lab, files, monkeypatch, tmp_path, user, name):
    (tmp_path / ".netrc").write_text("default login someone password else")
    assert same_as_kubectl(shared_lab, monkeypatch, files(user)) == name


@pytest.mark.parametrize("second_context", ["lab", "other"])
def test_the_first_of_several_files_wins(shared_lab, files, monkeypatch, second_context):
    first, second = (
        files({"tokenFile": "token"}, "a"),
        files({"token": "ADMIN"}, "b", second_context),
    )
    assert same_as_kubectl(shared_lab, monkeypatch, f"{first}-absent", "", first, second) == OWNER


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"token": "ADMIN"}, {"proxy-url": "socks5://a:secret@127.0.0.1:1"}, "proxy-url is a socks5 proxy"),
        ({"token": "ADMIN", "as": "dev", "as-groups": ["a", "b"]}, {}, "as-groups has 2 entries"),
        ({"auth-provider": {"name": "gcp"}}, {}, 'auth-provider "gcp"'),
        ({"tokenFile": "absent"}, {}, "tokenFile cannot be read"),
        ({"tokenFile": "plugin"}, {}, "tokenFile gives more than one line"),
        (plugin(command="./absent", installHint="Ask IT"), {}, "No such file or directory. Ask IT"),
        (plugin(command="false"), {}, "exec.command false failed with exit status 1"),
        (plugin(interactiveMode="Always"), {}, "exec.interactiveMode"),
    ],
)  # fmt: skip
def test_what_we_cannot_do_is_refused_by_its_key(files, user, cluster, cause):
    result = cvk_guard("scan", "--kubeconfig", files(user, **cluster))
    assert (result.returncode, cause in result.stderr, "secret" in result.stderr) == (
        2,
        True,
        False,
    )


def test_a_plugins_prompt_is_shown(files):
    assert (
        "Open this page to log in."
        in cvk_guard_process("scan", "--kubeconfig", files(plugin())).stderr
    )


@pytest.mark.parametrize(
    ("user", "first"),
    [({"tokenFile": "token"}, OWNER), (plugin("expired"), OWNER), (plugin(), None)],
)
def test_a_token_is_renewed_when_it_changes_expires_or_is_refused(
    shared_lab, files, tmp_path, user, first
):
    async def name(api):
        try:
            return (await who(api))["username"]
        except ApiError:
            return None

    async def run():
        async with connect(files(user)) as api, asyncio.timeout(30):
            assert await name(api) == first
            (tmp_path / "token").write_text(shared_lab.admin.token)
            while await name(api) != ADMIN:  # noqa: ASYNC110
                await asyncio.sleep(0.2)

    if first is None:
        (tmp_path / "token").write_text("revoked")
    asyncio.run(run())
