"""`cvk-guard check`."""

from datetime import UTC, datetime

import click

from webhook import engine
from webhook.cli.common import fail_on_option, output_option, policy_option
from webhook.cli.report import Report, Result
from webhook.manifest.objects import read_manifests
from webhook.manifest.policy_file import load_policy
from webhook.manifest.state import JUDGED_KINDS, creation_of, snapshot_of
from webhook.model.errors import InputError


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
@fail_on_option
@output_option
def check(
    paths: tuple[str, ...], policy_file: str | None, namespace: str, fail_on: str, output: str
) -> None:
    """Judge manifests as the webhook would judge their creation. No cluster is needed.

    A PATH is a YAML or JSON file, a folder, or - for standard input. Budgets, autoscalers, Nodes,
    Namespaces and RuntimeClasses among the manifests stand in for the cluster.
    """
    policy = load_policy(policy_file)
    reading = read_manifests(paths)
    for line in (*reading.warnings, *reading.errors):
        click.echo(line, err=True)
    if not reading.manifests and not reading.errors:
        raise InputError(f"No Kubernetes object was found in {', '.join(paths)}.")

    now = datetime.now(UTC)
    snapshot = snapshot_of(reading.manifests, namespace, policy, now, JUDGED_KINDS)
    results = []
    for manifest in reading.manifests:
        if (manifest.group, manifest.kind) in JUDGED_KINDS:
            request = creation_of(manifest, namespace)
            results.append(Result(request, engine.admit(request, policy, snapshot, now), manifest))
    skipped = len(reading.manifests) - len(results) + reading.other_documents
    Report(results, reading.errors, skipped).finish(output, fail_on)
