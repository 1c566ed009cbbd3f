"""Options and exit statuses that mean the same in every command."""

import re
from collections.abc import Callable
from typing import Any

import click

REFUSED = 1
BAD_INPUT = 2

policy_option = click.option(
    "--policy",
    "policy_file",
    metavar="FILE",
    help="The policy file. Without one, the default policy applies.",
)
kubeconfig_option = click.option(
    "--kubeconfig", metavar="FILE", help="The cluster to use, if not the one that kubectl would."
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


def note_default_policy(policy_file: str | None) -> None:
    if policy_file is None:
        click.echo(
            "The default policy applies, and not one that is installed. See --policy.", err=True
        )
