"""Running a kubeconfig's credential plugin, as kubectl does."""

import asyncio
import base64
import json
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from webhook.cluster.kubeconfig import Context, KubeconfigError
from webhook.core.model.objects import Json, Record
from webhook.core.model.paths import value_at
from webhook.core.model.text import shown

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_KEYS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class _Variable(Record, frozen=True):
    name: str
    value: str


class _Plugin(Record, frozen=True):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always"] | None = None


class Credential(Record, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Reply(Record, frozen=True):
    status: Credential


async def run_plugin(context: Context) -> Credential:
    """It shares our standard error, and a terminal's input, so that it can ask for a login."""
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        raise KubeconfigError(f"exec is not valid: {shown(str(error))}") from None
    is_interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise KubeconfigError("exec.interactiveMode is Always, and there is no terminal")

    spec: Json = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    asked = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    named = f"exec.command {shown(plugin.command)}"
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(asked, default=str)},
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = f". {shown(plugin.install_hint)}" if plugin.install_hint else ""
        raise KubeconfigError(f"{named} cannot be run: {error.strerror}{hint}") from None
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise KubeconfigError(f"{named} failed with exit status {process.returncode}")
    try:
        credential = msgspec.json.decode(output, type=_Reply).status
    except msgspec.MsgspecError:
        raise KubeconfigError(f"{named} printed no ExecCredential") from None
    if not (
        credential.token or (credential.client_certificate_data and credential.client_key_data)
    ):
        raise KubeconfigError(f"{named} gave neither a token nor a certificate with its key")
    return credential


def _cluster_info(cluster: Json) -> Json:
    info: dict[str, Any] = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if file := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(Path(file).read_bytes()).decode()
    for each in cluster.get("extensions", ()):
        if value_at(each, ("name",)) == _EXTENSION:
            info["config"] = each.get("extension")
    return info
