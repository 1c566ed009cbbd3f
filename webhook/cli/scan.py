"""`cvk-guard scan`."""

from datetime import UTC, datetime

import click

from webhook.cli.common import (
    Kubeconfig,
    cvk_namespace_option,
    fail_on_option,
    kubeconfig_option,
    namespace_name,
    output_option,
    policy_option,
)
from webhook.cli.output.results import Report, Result
from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.scan import scan as scan_snapshot
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError


@click.command(short_help="Check what already runs in a cluster.")
@policy_option
@cvk_namespace_option
@kubeconfig_option
@click.option(
    "-n", "--namespace", type=namespace_name, metavar="NAME", help="Report on this namespace only."
)
@fail_on_option
@output_option
def scan(
    policy_file: str | None,
    cvk_namespace: str | None,
    kubeconfig: Kubeconfig,
    namespace: str | None,
    fail_on: str,
    output: str,
) -> None:
    """Check each workload in a cluster as if it were created now. This only reads.

    It also reports the upgrades that each workload blocks, its Pods on devices, device Nodes that
    contradict the policy, and exceptions that are expired or unused.
    """
    from webhook.cli.installed import choose_policy
    from webhook.cli.live import by_dry_runs, read_for_a_scan, unlisted_for_a_scan, with_cluster
    from webhook.cli.self_service import is_needed

    policy = choose_policy(kubeconfig, policy_file, cvk_namespace=cvk_namespace).policy
    snapshot, custom = with_cluster(kubeconfig, lambda api: read_for_a_scan(api, policy))
    if namespace and is_needed(snapshot):
        left_out = "problems with Nodes or with exceptions"
        by_dry_runs(kubeconfig, policy, left_out, lambda each: each.namespace(namespace)).finish(
            output, fail_on
        )
        return
    if (
        namespace
        and ResourceKind.NAMESPACES not in snapshot.missing
        and snapshot.labels_of(namespace) is None
    ):
        raise click.BadParameter(f"the cluster has no {namespace}.", param_hint="--namespace")
    errors = unlisted_for_a_scan(snapshot, custom)
    for error in errors:
        click.echo(error, err=True)
    if is_needed(snapshot):
        click.echo("With `edit` in one namespace, give it with -n.", err=True)
    results = [
        Result(each.request, each.decision, pods_on_devices=each.pods_on_devices)
        for each in scan_snapshot(Judge(policy, snapshot, datetime.now(UTC)), namespace, custom)
    ]
    report = Report(results, list(map(InputError, errors)), lists_clean_ones=bool(namespace))
    report.finish(output, fail_on)
