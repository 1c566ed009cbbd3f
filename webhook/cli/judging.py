"""Judging manifests, by themselves or against a cluster, for `check` and `exception draft`."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from webhook.cli.common import Kubeconfig, kubeconfig_option, policy_option
from webhook.cli.output.results import Report, Result
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError
from webhook.core.snapshot.resources import RESOURCES
from webhook.core.snapshot.state import Snapshot
from webhook.manifests.checker import ManifestChecker
from webhook.manifests.kustomize import patches_among
from webhook.manifests.objects import Loaded, Manifest, files_in, read_files
from webhook.manifests.policy_file import load_policy
from webhook.manifests.source import is_excluded

# A rule that needs one of these is unchecked.
_CAN_DO_WITHOUT = (ResourceKind.LIMIT_RANGES, ResourceKind.QUOTAS, ResourceKind.SERVICE_ACCOUNTS)

_NAMESPACE_HELP = (
    "The namespace of manifests that name none.  "
    "[default: default, or with --cluster the context's]"
)
_CLUSTER_HELP = "Check against the live cluster, as if these were applied to it."


def manifest_options(command: Callable[..., Any]) -> Callable[..., Any]:
    command = click.option("--cluster", is_flag=True, help=_CLUSTER_HELP)(
        kubeconfig_option(command)
    )
    command = click.option("-n", "--namespace", help=_NAMESPACE_HELP)(command)
    return policy_option(command)


def checker_for(
    policy_file: str | None, namespace: str | None, cluster: bool, kubeconfig: Kubeconfig
) -> ManifestChecker:
    if kubeconfig != Kubeconfig() and not cluster:
        flag = "--kubeconfig" if kubeconfig.file else "--context"
        raise click.UsageError(f"{flag} needs --cluster.")
    if cluster:
        from webhook.cli.installed import choose_policy

        chosen = choose_policy(kubeconfig, policy_file)
        policy, namespace = chosen.policy, namespace or chosen.namespace
    else:
        policy = load_policy(policy_file)
    return ManifestChecker(policy, datetime.now(UTC), namespace or "default")


def judge(
    checker: ManifestChecker,
    manifests: list[Manifest],
    live: Snapshot | None,
    kubeconfig: Kubeconfig | None,
) -> Report:
    """With a kubeconfig and no `live`, the installed cvk-guard is asked."""
    judged, _ = checker.judge_all(manifests, live)
    if kubeconfig is None or live is not None:
        return Report([Result(each.request, each.decision, each.manifest) for each in judged], [])
    from webhook.cli.live import by_dry_runs

    left_out = "whether there is room for all of these at once, or what runs on the devices"
    return by_dry_runs(kubeconfig, checker.policy, left_out, lambda each: each.manifests(judged))


def load_paths(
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


def cluster_if_listable(kubeconfig: Kubeconfig) -> Snapshot | None:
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
