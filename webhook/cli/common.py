"""The options, exit statuses and output that mean the same in every command."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar

import click
import msgspec

from webhook.devices.access import Access

REFUSED = 1
BAD_INPUT = 2

policy_option = click.option(
    "--policy",
    "policy_file",
    metavar="FILE",
    help="The policy file.  [default: the cluster's if one is read, or the default policy]",
)
state_option = click.option(
    "--state",
    "state_paths",
    metavar="PATH",
    multiple=True,
    help="Manifests, or `kubectl get -o yaml` output, to use in place of the cluster. Repeatable.",
)
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["deny", "warn"]),
    default="deny",
    show_default=True,
    help="The mildest action that gives exit status 1.",
)


def formats_option(*others: str) -> Callable[[Any], Any]:
    return click.option(
        "-o",
        "--output",
        type=click.Choice(["text", "json", *others]),
        default="text",
        show_default=True,
        help="The format of the result.",
    )


output_option = formats_option()


def namespace_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{1,63}", text):
        raise ValueError(f"{text!r} is not the name of a namespace.")
    return text


@dataclass(frozen=True)
class Kubeconfig:
    file: str | None = None
    context: str | None = None


def kubeconfig_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `kubeconfig` that holds both flags."""

    @click.option(
        "--kubeconfig",
        metavar="FILE",
        help="The cluster to use, if not the one that kubectl would.",
    )
    @click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    @wraps(command)
    def run(kubeconfig: str | None, context: str | None, **keys: Any) -> Any:
        return command(kubeconfig=Kubeconfig(kubeconfig, context), **keys)

    return run


def echo_json(result: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(result), indent=2))


F = TypeVar("F", bound=Callable[..., Any])


_OPTIONS: dict[str, dict[str, Any]] = {
    "device-namespace": {
        "help": "Read the devices of this namespace, with their own Secrets. Repeatable.",
        "multiple": True,
        "metavar": "NAME",
        "type": namespace_name,
    },
    "device-allow-plain-http": {"help": "Also ask devices that have no TLS.", "is_flag": True},
    "device-allow-unverified-tls": {
        "help": "Also ask devices that set insecureSkipVerify.",
        "is_flag": True,
    },
    "cvk-namespace": {
        "help": "Where CVK is installed. Its manager is trusted, and that namespace is left out.",
        "metavar": "NAME",
        "type": namespace_name,
    },
}


def _option(name: str) -> Callable[[F], F]:
    variable = "CVK_GUARD_" + name.replace("-", "_").upper()
    return click.option(f"--{name}", envvar=variable, show_envvar=True, **_OPTIONS[name])


def cvk_namespace_option(command: F) -> F:
    return _option("cvk-namespace")(command)


def device_options(command: F) -> F:
    for name in reversed(_OPTIONS):
        command = _option(name)(command)
    return command


def take_access(flags: dict[str, Any]) -> Access:
    """Removes the flags above from `flags`."""
    namespaces, *rest = (flags.pop(name.replace("-", "_")) for name in _OPTIONS)
    return Access(frozenset(namespaces), *rest)
