"""`cvk-guard explain`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from webhook.cli.common import (
    BAD_INPUT,
    REFUSED,
    Kubeconfig,
    echo_json,
    kubeconfig_option,
    output_option,
    policy_option,
    state_option,
)
from webhook.cli.output.results import Result
from webhook.core.engine import explain as engine
from webhook.core.engine.explain import Explanation, NodeVerdict, Replicas
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.workload import has_template
from webhook.core.model.errors import FieldError, InputError, MissingStateError
from webhook.core.model.findings import Action
from webhook.core.model.text import counted, did_you_mean, quoted, shown, some_of
from webhook.core.model.workload import WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.rules import unschedulable
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot
from webhook.core.snapshot.stored import Stored, stored_in
from webhook.manifests.checker import ManifestChecker
from webhook.manifests.objects import Manifest, read_strictly
from webhook.manifests.policy_file import load_policy
from webhook.manifests.state import snapshot_of
from webhook.report import table

_WITHOUT_A_CLUSTER = "Or give the Nodes and Pods with --state."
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
    help="The namespace of TYPE/NAME, and of manifests that name none.  [default: the context's]",
)
@policy_option
@kubeconfig_option
@output_option
def explain(
    target: str,
    state_paths: tuple[str, ...],
    namespace: str | None,
    policy_file: str | None,
    kubeconfig: Kubeconfig,
    output: str,
) -> None:
    """Show each Node with every reason against it, for a manifest or for what is in the cluster.

    For example: `cvk-guard explain web.yaml`, or `cvk-guard explain deploy/web -n edge`. The exit
    status is 1 if a workload, or one of its replicas, fits nowhere.
    """
    now = datetime.now(UTC)
    type_name, _, name = target.partition("/")
    kind = _KINDS_BY_NAME.get(type_name.partition(".")[0].lower())
    is_live = kind is not None and bool(name) and not Path(target).exists()
    is_mistyped = name and not (is_live or Path(type_name or "/").exists())
    if is_mistyped and (hint := did_you_mean(type_name, _KINDS_BY_NAME)):
        raise InputError(f"{quoted(type_name)} is neither a folder nor a type of workload.{hint}")
    if re.fullmatch(r"[a-z0-9][a-z0-9-]*", target) and not Path(target).exists():
        raise InputError(
            f"There is no file {target}. For a workload in the cluster, give its type too, "
            f"as in deploy/{target}."
        )
    if state_paths:
        policy, namespace = load_policy(policy_file), namespace or "default"
    else:
        from webhook.cli.installed import choose_policy

        chosen = choose_policy(kubeconfig, policy_file, hint=_WITHOUT_A_CLUSTER)
        policy, namespace = chosen.policy, namespace or chosen.namespace
    manifests = [] if is_live else _workload_manifests(target, policy)
    if state_paths:
        snapshot = snapshot_of(
            read_strictly(state_paths), namespace, policy, now, as_stored=is_live
        )
    else:
        from webhook.cli.live import read_cluster

        snapshot = read_cluster(kubeconfig, keeps_whole=is_live)
        if snapshot.forbidden.intersection(NODES_AND_PODS):
            stored = (kind, name) if kind and is_live else None
            _by_dry_runs(
                kubeconfig, ManifestChecker(policy, now, namespace), stored, manifests, output
            )
            return

    results = []
    try:
        if kind and is_live:
            live = _stored(snapshot, kind, namespace, name)
            results.append(engine.explain(live.workload, namespace, policy, snapshot, now, live))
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
    if any(each.stays_pending for each in results):
        raise SystemExit(REFUSED)


def _by_dry_runs(
    kubeconfig: Kubeconfig,
    checker: ManifestChecker,
    stored: tuple[WorkloadKind, str] | None,
    manifests: list[Manifest],
    output: str,
) -> None:
    from webhook.cli.live import by_dry_runs
    from webhook.cli.self_service import SelfService

    async def ask(service: SelfService) -> list[Result]:
        if stored:
            return [await service.explained(stored[0], checker.namespace, stored[1])]
        return await service.manifests(checker.judge_all(manifests)[0], with_placement=True)

    report = by_dry_runs(kubeconfig, checker.policy, "why each single Node is ruled out", ask)
    report.echo(output, Action.DENY)
    if report.errors:
        raise SystemExit(BAD_INPUT)
    rules = [each.rule for result in report.results for each in result.decision.findings]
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


def _stored(snapshot: Snapshot, kind: WorkloadKind, namespace: str, name: str) -> Stored:
    plural = kind.plural
    snapshot.require(plural)
    snapshot.require_whole_object(plural, (namespace, name))
    stored = stored_in(snapshot, plural, (namespace, name))
    if stored is None:
        names = (each for where, each in snapshot.records[plural] if where == namespace)
        hint = did_you_mean(name, names)
        raise InputError(f"Namespace {quoted(namespace)} has no {kind.name} {quoted(name)}.{hint}")
    return stored


# Past this many Nodes, those with the same verdict share a row.
_ROWS = 20
_NAMES = 3


def as_text(result: Explanation) -> str:
    head = f"{shown(f'{result.kind} {result.namespace}/{result.name}')}: {result.summary}"
    return "\n\n".join(
        filter(None, (head, "\n".join(_table(result.nodes)), "\n".join(_notes(result))))
    )


def _table(nodes: list[NodeVerdict]) -> Iterator[str]:
    groups: dict[tuple[object, ...], list[NodeVerdict]] = {}
    for node in nodes:
        key = (node.preempts, *node.reasons) if len(nodes) > _ROWS else (node.name,)
        groups.setdefault(key, []).append(node)
    ordered = sorted(groups.values(), key=lambda group: (not group[0].feasible, -len(group)))
    rows = [("NODE", "FITS", "WHY NOT")]
    for group in ordered[:_ROWS]:
        node = group[0]
        fits = "yes" if node.feasible else "no" if node.preempts is None else "by preemption"
        first, *rest = node.reasons or [""]
        rows += [
            (_names([each.name for each in group]), fits, first),
            *(("", "", each) for each in rest),
        ]
    yield from table(rows)
    if left_out := sum(map(len, ordered[_ROWS:])):
        yield f"{counted(left_out, 'more Node')} with other reasons; -o json has every one."


def _notes(result: Explanation) -> Iterator[str]:
    if freed := [(node.preempts, node.name) for node in result.nodes if node.preempts is not None]:
        pods, name = min(freed)
        yield f"Preemption would make room, by evicting {counted(pods, 'Pod')} from {shown(name)}."
    if result.replicas:
        yield _replicas(result.replicas, preempts=bool(freed))
        if result.replicas.fit and result.replicas.why_not:
            yield f"Replica {result.replicas.fit + 1} does not fit: {result.replicas.why_not}"
    for each in result.relaxations:
        yield f"It would fit on {counted(each.nodes, 'Node')} with one change: {each.change}."
    if result.favoured:
        yield f"Hint: its soft preferences favour {_names(result.favoured)}."
    for hint in result.hints:
        yield f"Hint: {hint}"
    for what in result.not_modelled:
        yield f"Not modelled: {what}."
    for finding in result.findings:
        # Where nothing fits, the table has said all that this finding would.
        if finding.rule != unschedulable.RULE.id or result.schedulable:
            yield f"[{finding.rule}] {finding.message}\n    Fix: {finding.fix}"
    for entry in result.unchecked:
        yield f"[{entry.rule}] is unchecked: {entry.reason}."


def _replicas(replicas: Replicas, *, preempts: bool) -> str:
    of = (
        f"the first {replicas.tried} of {replicas.wanted}"
        if replicas.tried < replicas.wanted
        else replicas.wanted
    )
    zones = ", ".join(
        f"{pods} in {shown(zone) or 'no zone'}" for zone, pods in replicas.zones.items()
    )
    where = f": {zones}" if any(replicas.zones) else ""
    how = " without preemption" if preempts else ""
    return f"Replicas that fit{how}: {replicas.fit} of {of}{where}."


def _names(names: list[str]) -> str:
    return some_of(list(map(shown, names)), _NAMES)
