"""`cvk-guard explain`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from webhook.adapters.manifests.checker import ManifestChecker
from webhook.adapters.manifests.objects import Manifest, read_strictly
from webhook.adapters.manifests.policy_file import load_policy
from webhook.adapters.manifests.state import snapshot_of
from webhook.cli.common import (
    BAD_INPUT,
    REFUSED,
    kubeconfig_option,
    output_option,
    policy_option,
    state_option,
)
from webhook.cli.output.explanation import as_text
from webhook.cli.output.formats import echo_json
from webhook.cli.output.report import Result
from webhook.core.engine import explain as engine
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.workload import has_template
from webhook.core.model.cluster import Pod
from webhook.core.model.errors import FieldError, InputError, MissingStateError
from webhook.core.model.findings import Action
from webhook.core.model.workload import Workload, WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.rules import unschedulable
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot, as_workload
from webhook.core.util.text import did_you_mean, quoted

_KINDS_BY_NAME = {
    name: kind
    for kind in KINDS.values()
    for name in (kind.name.lower(), kind.plural, kind.short_name)
    if name
}


@click.command(short_help="Show where a workload can run, and why not.")
@click.argument("target", metavar="FILE|TYPE/NAME")
@state_option
@click.option(
    "-n",
    "--namespace",
    default="default",
    show_default=True,
    help="Of TYPE/NAME, and of manifests that name none.",
)
@policy_option
@kubeconfig_option
@output_option
def explain(
    target: str,
    state_paths: tuple[str, ...],
    namespace: str,
    policy_file: str | None,
    kubeconfig: str | None,
    output: str,
) -> None:
    """Show each Node with every reason against it, for a manifest or for what is in the cluster.

    For example: `cvk-guard explain web.yaml`, or `cvk-guard explain deploy/web -n edge`. The exit
    status is 1 if a workload fits nowhere.
    """
    policy, now = load_policy(policy_file), datetime.now(UTC)
    type_name, _, name = target.partition("/")
    kind = _KINDS_BY_NAME.get(type_name.partition(".")[0].lower())
    is_live = kind is not None and bool(name) and not Path(target).exists()
    is_mistyped = name and not (is_live or Path(type_name or "/").exists())
    if is_mistyped and (hint := did_you_mean(type_name, _KINDS_BY_NAME)):
        raise InputError(f"{quoted(type_name)} is neither a folder nor a type of workload.{hint}")
    manifests = [] if is_live else _workload_manifests(target, policy)
    if state_paths:
        snapshot = snapshot_of(read_strictly(state_paths), namespace, policy, now)
    else:
        from webhook.cli.live import read_cluster

        snapshot = read_cluster(kubeconfig, hint="Or give the Nodes and Pods with --state.")
        if snapshot.forbidden.intersection(NODES_AND_PODS):
            stored = (kind, name) if kind and is_live else None
            _by_dry_runs(
                kubeconfig, ManifestChecker(policy, now, namespace), stored, manifests, output
            )
            return

    results = []
    try:
        if kind and is_live:
            workload = _live_workload(snapshot, kind, namespace, name)
            results.append(engine.explain(workload, namespace, policy, snapshot, now))
        for manifest in manifests:
            try:
                workload = manifest.workload(policy)
                its_namespace = manifest.metadata("namespace") or namespace
                results.append(engine.explain(workload, its_namespace, policy, snapshot, now))
            except FieldError as error:
                raise manifest.error_at(error) from None
    except MissingStateError as error:
        raise InputError(f"Cannot explain {target}: {error}.") from None

    if output == "json":
        echo_json({"results": results})
    else:
        click.echo("\n\n".join(map(as_text, results)))
    if not all(result.schedulable for result in results):
        raise SystemExit(REFUSED)


def _by_dry_runs(
    kubeconfig: str | None,
    checker: ManifestChecker,
    stored: tuple[WorkloadKind, str] | None,
    manifests: list[Manifest],
    output: str,
) -> None:
    from webhook.cli.live import by_dry_runs
    from webhook.cli.self_service import SelfService

    async def ask(service: SelfService) -> list[Result]:
        if stored:
            return [await service.stored(stored[0], checker.namespace, stored[1])]
        return await service.manifests(checker.judge_all(manifests)[0])

    report = by_dry_runs(kubeconfig, checker.policy, "each Node's own reasons", ask)
    report.echo(output, Action.DENY)
    if report.errors:
        raise SystemExit(BAD_INPUT)
    rules = (each.rule for result in report.results for each in result.decision.findings)
    if unschedulable.RULE.id in rules:
        raise SystemExit(REFUSED)


def _workload_manifests(path: str, policy: Policy) -> list[Manifest]:
    manifests = [
        each
        for each in read_strictly((path,))
        if (kind := each.workload_kind(policy))
        and (not kind.is_custom or has_template(kind, each.body))
    ]
    if not manifests:
        raise InputError(f"No Pod or workload was found in {path}.")
    return manifests


def _live_workload(snapshot: Snapshot, kind: WorkloadKind, namespace: str, name: str) -> Workload:
    plural = kind.plural
    snapshot.require(plural)
    snapshot.require_whole_object(plural, (namespace, name))
    record: Workload | Pod | None = snapshot.records[plural].get((namespace, name))
    if record is None:
        names = (each for where, each in snapshot.records[plural] if where == namespace)
        hint = did_you_mean(name, names)
        raise InputError(f"Namespace {quoted(namespace)} has no {kind.name} {quoted(name)}.{hint}")
    return as_workload(record) if isinstance(record, Pod) else record
