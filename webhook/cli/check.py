"""`cvk-guard check`."""

from datetime import UTC, datetime

import click

from webhook import engine
from webhook.cli.common import BAD_INPUT, REFUSED, echo_json, output_option, policy_option
from webhook.cli.report import Result, as_json, as_text
from webhook.kube.workload import KINDS
from webhook.manifest.objects import Manifest, read_manifests
from webhook.manifest.policy_file import load_policy
from webhook.manifest.state import snapshot_of
from webhook.model.errors import InputError
from webhook.model.findings import Action
from webhook.model.request import Request


@click.command(short_help="Judge manifests as the webhook would.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@policy_option
@click.option(
    "-n",
    "--namespace",
    default="default",
    show_default=True,
    help="The namespace of manifests that name none.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["deny", "warn"]),
    default="deny",
    show_default=True,
    help="The mildest action that gives exit status 1.",
)
@output_option
def check(
    paths: tuple[str, ...], policy_file: str | None, namespace: str, fail_on: str, output: str
) -> None:
    """Judge manifests as the webhook would judge their creation. No cluster is needed.

    A PATH is a YAML or JSON file, a folder, or - for standard input. Nodes and Namespaces among
    the manifests stand in for the cluster.
    """
    policy = load_policy(policy_file)
    reading = read_manifests(paths)
    for line in (*reading.warnings, *reading.errors):
        click.echo(line, err=True)
    if not reading.manifests and not reading.errors:
        raise InputError(f"No Kubernetes object was found in {', '.join(paths)}.")

    snapshot, now = snapshot_of(reading.manifests), datetime.now(UTC)
    results = []
    for manifest in reading.manifests:
        if (manifest.group, manifest.kind) in KINDS:
            request = _creation(manifest, namespace)
            results.append(Result(manifest, request, engine.admit(request, policy, snapshot, now)))
    if output == "json":
        echo_json(as_json(results, reading))
    elif reading.manifests:
        click.echo(as_text(results, reading))

    if reading.errors:
        raise SystemExit(BAD_INPUT)
    threshold = Action(fail_on)
    if any(not threshold.exceeds(each.action) for r in results for each in r.decision.findings):
        raise SystemExit(REFUSED)


def _creation(manifest: Manifest, default_namespace: str) -> Request:
    return Request(
        group=manifest.group,
        kind=manifest.kind,
        namespace=manifest.metadata("namespace") or default_namespace,
        name=manifest.metadata("name"),
        object=manifest.body,
    )
