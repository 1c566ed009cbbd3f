"""`cvk-guard policy diff`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import TYPE_CHECKING

import click

from webhook.cli.common import REFUSED, Kubeconfig, echo_json, kubeconfig_option, output_option
from webhook.core.engine.stored.diff import Change, PolicyDiff
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError
from webhook.core.model.text import listed, printable, shown
from webhook.core.policy.cel.outage import outage_of
from webhook.core.policy.compiled import Policy
from webhook.core.policy.differences import differences
from webhook.manifests.policy_file import load_policy

if TYPE_CHECKING:
    from webhook.cluster.api import Api


@click.command(short_help="Show what a policy would change for running workloads.")
@click.argument("file")
@kubeconfig_option
@output_option
def diff(file: str, kubeconfig: Kubeconfig, output: str) -> None:
    """List the workloads that would get another answer under the policy in FILE. This only reads.

    The exit status is 1 if FILE refuses a workload that the installed policy does not.
    """
    from webhook.cli.installed import choose_policy
    from webhook.cli.live import with_cluster

    installed = choose_policy(kubeconfig, None)
    before = installed.policy
    after = load_policy(file, before.own_namespace, installed.cvk_namespace)
    result = with_cluster(kubeconfig, lambda api: _compare(api, before, after))
    if output == "json":
        echo_json(
            {
                "changes": result.changes,
                "noLongerJudged": result.no_longer_judged(),
                "unchecked": sorted(result.unchecked),
            }
        )
    else:
        click.echo(
            "\n".join([*_changed_keys(before, after), *_lines(result), *_outage(before, after)])
        )
    if any(each.is_newly_refused for each in result.changes):
        raise SystemExit(REFUSED)


async def _compare(api: "Api", before: Policy, after: Policy) -> PolicyDiff:
    from webhook.cli.live import read_for_a_scan, unlisted, unlisted_for_a_scan
    from webhook.cluster.listing import list_custom

    snapshot, custom = await read_for_a_scan(api, before)
    later = await list_custom(api, after.kinds, keeps_whole=True)
    errors = unlisted_for_a_scan(snapshot, custom) + unlisted_for_a_scan(snapshot, later)
    if errors := errors + unlisted(snapshot, [ResourceKind.NAMESPACES]):
        raise InputError("\n".join(dict.fromkeys(errors)))
    result = PolicyDiff(before, after, snapshot, datetime.now(UTC))
    for _ in result.steps((custom, later)):
        pass
    return result


def _changed_keys(before: Policy, after: Policy) -> Iterator[str]:
    """A key that the file leaves out goes back to its default, which its author may not expect."""
    return map(printable, differences(before.resolved(), after.resolved()))


def _outage(before: Policy, after: Policy) -> Iterator[str]:
    why = outage_of(after).all_wait_because
    if why and not outage_of(before).all_wait_because:
        yield f"While cvk-guard is down, every write that it checks would now fail, because {why}."


def _lines(result: PolicyDiff) -> Iterator[str]:
    for namespace, changes in groupby(result.changes, lambda each: each.namespace):
        yield click.style(shown(namespace), bold=True)
        yield from map(_line, changes)
    yield from (f"It would stop checking {each}." for each in result.no_longer_judged())
    if result.unchecked:
        rules = listed(sorted(result.unchecked))
        yield f"These rules could not be checked for some workloads: {rules}."
    yield result.summary()


def _line(change: Change) -> str:
    old, new = change.before, change.after
    rules = [
        f"{rule}: {old.rules.get(rule, 'none')} -> {new.rules.get(rule, 'none')}"
        for rule in {**old.rules, **new.rules}
        if old.rules.get(rule) != new.rules.get(rule)
    ]
    why = f" ({'; '.join(rules)})" if rules else ""
    return f"  {change.kind} {shown(change.name)}: {old.verdict} -> {new.verdict}{why}"
