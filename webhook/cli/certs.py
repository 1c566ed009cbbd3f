"""`cvk-guard certs`."""

from datetime import timedelta
from pathlib import Path

import click

from webhook.cli.common import echo_json, output_option


@click.group()
def certs() -> None:
    """Make certificates for `serve --cert-dir`."""


@certs.command()
@click.option(
    "--dir", "folder", type=click.Path(path_type=Path), required=True, help="Where to write."
)
@click.option(
    "--host",
    "hosts",
    metavar="NAME",
    multiple=True,
    required=True,
    help="A DNS name or IP address that clients dial. Several may follow.",
)
@click.argument("more_hosts", metavar="[NAME]...", nargs=-1)
@click.option(
    "--days",
    type=click.IntRange(1, 3650),
    default=365,
    show_default=True,
    help="How long the certificate is valid.",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@output_option
def generate(
    folder: Path,
    hosts: tuple[str, ...],
    more_hosts: tuple[str, ...],
    days: int,
    force: bool,
    output: str,
) -> None:
    """Write ca.crt, tls.crt and tls.key. In a cluster, the host is cvk-guard.cvk-guard.svc."""
    from webhook.tls import folder as certificate_folder

    names = [*hosts, *more_hosts]
    paths = certificate_folder.generate(folder, names, timedelta(days=days), force=force)
    if output == "json":
        echo_json({"files": [str(path) for path in paths], "hosts": names})
    else:
        click.echo("\n".join(map(str, paths)))
