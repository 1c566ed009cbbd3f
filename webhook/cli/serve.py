"""`cvk-guard serve`."""

from pathlib import Path
from typing import Any

import click


@click.command(short_help="Run the admission webhook.")
@click.option("--host", default="127.0.0.1")
@click.option("--port", default=8443)
@click.option("--health-port", default=8080)
@click.option("--cert-dir", type=click.Path(path_type=Path), required=True)
@click.option("--policy")
@click.option("--no-cluster", is_flag=True, expose_value=False)
@click.option("--own-namespace", default="cvk-guard")
def serve(**options: Any) -> None:
    """Run the admission webhook. Audit records are JSON lines on standard output."""
    import uvloop

    from webhook.server import run

    uvloop.run(run.serve(run.Options(**options)))
