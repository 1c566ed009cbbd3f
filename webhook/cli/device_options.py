"""Which devices may be asked. The chart sets the variables, so `kubectl exec` has them too."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from webhook.adapters.devices.access import Access
from webhook.cli.common import namespace_name

F = TypeVar("F", bound=Callable[..., Any])


_OPTIONS: dict[str, dict[str, Any]] = {
    "device-namespace": {
        "help": "Ask the devices of this namespace, with their own Secrets. Repeatable.",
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
        "help": "Where CVK is installed: its manager is trusted, and that namespace is not judged.",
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
