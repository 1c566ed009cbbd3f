"""`cvk-guard check`."""

import gc
from datetime import UTC, datetime
from functools import partial
from itertools import filterfalse

import click

from webhook.cli.common import (
    Kubeconfig,
    fail_on_option,
    formats_option,
    kubeconfig_option,
    policy_option,
)
from webhook.cli.output.results import Report, Result
from webhook.core.kube.workload import template_within
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError
from webhook.core.model.paths import format_path
from webhook.core.model.text import printable
from webhook.core.snapshot.resources import RESOURCES
from webhook.core.snapshot.state import Snapshot
from webhook.manifests.checker import ManifestChecker
from webhook.manifests.kustomize import patches_among
from webhook.manifests.objects import (
    Loaded,
    Manifest,
    files_in,
    read_files,
    read_texts,
)
from webhook.manifests.policy_file import load_policy
from webhook.manifests.source import STDIN, is_excluded

# A rule that needs one of these is unchecked.
_CAN_DO_WITHOUT = (ResourceKind.LIMIT_RANGES, ResourceKind.QUOTAS, ResourceKind.SERVICE_ACCOUNTS)


@click.command(short_help="Judge manifests as the webhook would.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@policy_option
@click.option(
    "-n",
    "--namespace",
    help="The namespace of manifests that name none.  "
    "[default: default, or with --cluster the context's]",
)
@click.option("--cluster", is_flag=True, help="Judge against the live cluster, with these on top.")
@kubeconfig_option
@click.option("--fix", is_flag=True, help="Fix the files in place. With -, print the result.")
@click.option("--diff", is_flag=True, help="Print what --fix would change, and write nothing.")
@click.option(
    "--exclude",
    "excludes",
    metavar="GLOB",
    multiple=True,
    help="Leave out the files, folders and Helm templates that match. Repeatable.",
)
@click.option("--allow-empty", is_flag=True, help="Finding no Kubernetes object is no error.")
@fail_on_option
@formats_option("sarif", "junit", "github")
def check(
    paths: tuple[str, ...],
    policy_file: str | None,
    namespace: str | None,
    cluster: bool,
    kubeconfig: Kubeconfig,
    fix: bool,
    diff: bool,
    excludes: tuple[str, ...],
    allow_empty: bool,
    fail_on: str,
    output: str,
) -> None:
    """Judge manifests as the webhook would judge their creation. No cluster is needed.

    A PATH is a YAML or JSON file, a folder, or - for standard input. Budgets, autoscalers, Nodes,
    Namespaces and RuntimeClasses among the manifests stand in for the cluster.
    """
    prints_text = diff or (fix and STDIN in paths)
    if kubeconfig != Kubeconfig() and not cluster:
        flag = "--kubeconfig" if kubeconfig.file else "--context"
        raise click.UsageError(f"{flag} needs --cluster.")
    if prints_text and output != "text":
        raise click.UsageError("--diff, and --fix with -, use standard output. Leave out -o.")
    # Nothing here becomes garbage, and looking for some takes a third of a large run.
    gc.disable()
    if cluster:
        from webhook.cli.installed import choose_policy

        chosen = choose_policy(kubeconfig, policy_file)
        policy, namespace = chosen.policy, namespace or chosen.namespace
    else:
        policy = load_policy(policy_file)
    checker = ManifestChecker(policy, datetime.now(UTC), namespace or "default")
    loaded, patches = _read(paths, excludes, allow_empty)
    is_left_out = partial(_is_of_an_excluded_template, excludes)
    manifests = list(filterfalse(is_left_out, loaded.manifests))
    _note_unknown_kinds(manifests, checker)
    for first, second, *_ in checker.duplicates(manifests):
        here, there = (f"{printable(each.file)}:{each.line_of()}" for each in (second, first))
        click.echo(
            f"{here}: this {second.kind} is also at {there}; the nearer one counts.", err=True
        )
    live = _read_cluster(kubeconfig) if cluster else None
    if cluster and live is None and (fix or diff):
        raise InputError("You may not list the cluster, so leave out --cluster to fix.")
    is_changed = False
    if (fix or diff) and loaded.errors:
        raise InputError("Nothing was fixed, since a budget could be in a file that is unread.")
    if fix or diff:
        from webhook.cli.output.fixing import fix_texts
        from webhook.manifests.fix.fixer import Fixer

        fixer = Fixer(loaded.texts, checker, live, read_files(patches).manifests, is_left_out)
        fixed = fix_texts(fixer, as_diff=diff)
        is_changed = fixed != loaded.texts
        manifests = list(filterfalse(is_left_out, read_texts(fixed).manifests))

    judged, _ = checker.judge_all(manifests, live)
    results = [Result(each.request, each.decision, each.manifest) for each in judged]
    skipped = len(manifests) - len(results) + loaded.other_documents
    errors: list[InputError] = list(loaded.errors)
    if cluster and live is None:
        from webhook.cli.live import by_dry_runs

        left_out = "how the manifests compete for room, and the cluster's side of CVK's operations"
        asked = by_dry_runs(
            kubeconfig, checker.policy, left_out, lambda each: each.manifests(judged)
        )
        results, errors = asked.results, [*errors, *asked.errors]
    Report(results, errors, skipped, patches).finish(output, fail_on, aside=prints_text)
    if diff and is_changed:
        raise SystemExit(1)


def _read(
    paths: tuple[str, ...], excludes: tuple[str, ...], allow_empty: bool
) -> tuple[Loaded, dict[str, str]]:
    """The second has the kustomize patches, which are left out."""
    files = [each for path in paths for each in files_in(path, partial(is_excluded, excludes))]
    patches = patches_among(files)
    loaded = read_files(each for each in files if each not in patches)
    if not (loaded.manifests or loaded.errors or patches or allow_empty):
        raise InputError(f"No Kubernetes object was found in {', '.join(paths)}.")
    for line in (*loaded.warnings, *loaded.errors):
        click.echo(line, err=True)
    return loaded, patches


def _is_of_an_excluded_template(excludes: tuple[str, ...], manifest: Manifest) -> bool:
    return manifest.template is not None and is_excluded(excludes, manifest.template.file)


def _note_unknown_kinds(manifests: list[Manifest], checker: ManifestChecker) -> None:
    """A skipped kind that makes Pods must not look like one that was found clean."""
    unknown = (e for e in manifests if "." in e.group and (e.group, e.kind) not in checker.kinds)
    paths = {(e.group, e.kind): way for e in unknown if (way := template_within(e.body))}
    for (group, kind), way in paths.items():
        click.echo(
            printable(
                f"{kind} of {group} is not checked, and seems to hold a Pod template at "
                f"{format_path(way)}. Add it to the policy's workloadKinds."
            ),
            err=True,
        )


def _read_cluster(kubeconfig: Kubeconfig) -> Snapshot | None:
    """None for a caller who may not list it."""
    from webhook.cli.live import read_cluster, unlisted
    from webhook.cli.self_service import is_needed

    snapshot = read_cluster(kubeconfig)
    if is_needed(snapshot):
        return None
    # A job with too few rights must not pass for lack of the state that it asked to be judged by.
    needed = (e.plural for e in RESOURCES if not e.is_custom and e.plural not in _CAN_DO_WITHOUT)
    if errors := unlisted(snapshot, needed):
        raise InputError(*errors)
    return snapshot
