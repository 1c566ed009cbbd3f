"""Options and output that mean the same in every command."""

import json

import click
import msgspec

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
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(["deny", "warn"]),
    default="deny",
    show_default=True,
    help="The mildest action that gives exit status 1.",
)
output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The format of the result.",
)


def echo_json(result: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(result), indent=2))
