"""`cvk-guard exception`."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import click
import yaml

from webhook.cli.common import (
    BAD_INPUT,
    Kubeconfig,
    echo_json,
    kubeconfig_option,
    namespace_name,
    output_option,
)
from webhook.cli.installed import choose_policy
from webhook.cli.judging import (
    checker_for,
    cluster_if_listable,
    judge,
    load_paths,
    manifest_options,
)
from webhook.cli.live import read_for_a_scan, unlisted, with_cluster
from webhook.cli.output.exceptions import listing_lines
from webhook.cli.output.results import Result
from webhook.cluster.api import Api
from webhook.cluster.exceptions import decide
from webhook.core.engine import messages
from webhook.core.engine.stored.exceptions import survey
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.errors import InputError
from webhook.core.model.exceptions import LONGEST_REASON, POLICY_EXCEPTION
from webhook.core.model.objects import Json
from webhook.core.model.text import listed
from webhook.core.policy.document import API_VERSION
from webhook.core.policy.requests import in_words

_USUAL_DAYS = 30
_NO_REASON = "No reason was given."


@click.group(short_help="Ask for, find and decide exceptions.")
def exception() -> None:
    """A team asks for an exception with a PolicyException. It counts once it is approved."""


def _reason(text: str) -> str:
    if len(text) > LONGEST_REASON:
        raise ValueError(f"it is longer than {LONGEST_REASON} characters.")
    return text.strip()


@exception.command(short_help="Print a request that covers what is refused.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@manifest_options
@click.option(
    "--reason", type=_reason, metavar="TEXT", help="Why you need it. The approver reads this."
)
@click.option(
    "--days",
    type=click.IntRange(1, 3650),
    help=f"For how long.  [default: {_USUAL_DAYS}, or the policy's limit if that is less]",
)
def draft(
    paths: tuple[str, ...],
    policy_file: str | None,
    namespace: str | None,
    cluster: bool,
    kubeconfig: Kubeconfig,
    reason: str | None,
    days: int | None,
) -> None:
    """Print the narrowest PolicyException for each manifest that is refused, to be applied."""
    checker = checker_for(policy_file, namespace, cluster, kubeconfig)
    loaded, _ = load_paths(paths, (), allow_empty=False)
    live = cluster_if_listable(kubeconfig) if cluster else None
    found = judge(checker, loaded.manifests, live, kubeconfig if cluster else None)
    if loaded.errors or found.errors:
        raise SystemExit(BAD_INPUT)
    refused = [each for each in found.results if each.decision.asking or not each.decision.allowed]
    drafts = list(_drafts(refused, reason or _NO_REASON, days, checker.now.date()))
    click.echo(yaml.safe_dump_all(drafts, sort_keys=False, default_flow_style=None), nl=False)
    if not refused:
        click.echo("Nothing here is refused, so there is nothing to ask for.", err=True)
    elif drafts and not reason:
        click.echo("Say why you need it, with --reason or in spec.reason.", err=True)
    if len(drafts) < len(refused):
        raise SystemExit(1)


def _drafts(refused: list[Result], reason: str, days: int | None, today: date) -> Iterator[Json]:
    taken: set[tuple[str, str]] = set()
    for each in refused:
        request, asking = each.request, each.decision.asking
        if not (asking and asking.rules):
            rules = listed(dict.fromkeys(e.rule for e in each.decision.findings if e.is_forbidden))
            problem = (
                f"{messages.subject(request)} is refused by {rules}, which no request can cover."
            )
            click.echo(f"{problem} {messages.how_to_ask(request, each.decision)}".strip(), err=True)
            continue
        if days and days > asking.max_days:
            raise InputError(f"--days is {days}, and the policy's limit is {asking.max_days}.")
        # A request of another kind's object with this name must not take this one's place.
        name = re.sub("[^a-z0-9]+", "-", request.object_name.lower())[:200].strip("-")
        if request.kind != "Deployment" or not name:
            name = f"{name}-{request.kind.lower()}".lstrip("-")
        while (request.namespace, name) in taken:
            name += "-2"
        taken.add((request.namespace, name))
        yield {
            "apiVersion": API_VERSION,
            "kind": POLICY_EXCEPTION[1],
            "metadata": {"name": name, "namespace": request.namespace},
            "spec": {
                "rules": list(asking.rules),
                "match": {"kinds": [request.kind], "names": [request.object_name]},
                "reason": reason,
                "expires": str(today + timedelta(days or min(_USUAL_DAYS, asking.max_days))),
            },
        }


@exception.command("list", short_help="Show what waits, what ends soon and what is unused.")
@click.option(
    "-n",
    "--namespace",
    type=namespace_name,
    metavar="NAME",
    help="List only this namespace's requests.",
)
@kubeconfig_option
@output_option
def list_exceptions(namespace: str | None, kubeconfig: Kubeconfig, output: str) -> None:
    """List the PolicyExceptions and the policy's own exceptions, with what each lets in."""
    policy = choose_policy(kubeconfig, None).policy
    snapshot, custom = with_cluster(kubeconfig, lambda api: read_for_a_scan(api, policy))
    if errors := unlisted(snapshot, [ResourceKind.EXCEPTIONS]):
        raise InputError(*errors, "For one namespace: kubectl get guardexception")
    entries = survey(policy, snapshot, custom, datetime.now(UTC), namespace)
    if output == "json":
        echo_json({"exceptions": entries})
    else:
        click.echo("\n".join(listing_lines(entries)))


def _add_decision(name: str, result: Literal["Approved", "Denied"], summary: str) -> None:
    @exception.command(
        name, short_help=summary, help=f"{summary} Your name and your reason are recorded."
    )
    @click.argument("request_name", metavar="NAME")
    @click.option(
        "-n",
        "--namespace",
        type=namespace_name,
        metavar="NAME",
        help="Its namespace.  [default: the context's]",
    )
    @click.option(
        "--reason",
        type=_reason,
        default="",
        metavar="TEXT",
        help="Why you decide so. Its owner reads this.",
    )
    @click.option("--revision", metavar="TEXT", help="Only if it is still as `list` showed it.")
    @kubeconfig_option
    def run(
        request_name: str,
        namespace: str | None,
        reason: str,
        revision: str | None,
        kubeconfig: Kubeconfig,
    ) -> None:
        async def write(api: Api) -> str:
            place = namespace or api.namespace
            terms = await decide(api, (place, request_name), result, reason, revision)
            said = f"{result} {place}/{request_name}: {in_words(place, terms)}"
            if result == "Approved":
                return f"{said}, until the end of {terms.expires}."
            return f"{said}.\nA workload that is already in keeps running, and can be updated."

        click.echo(with_cluster(kubeconfig, write))


_add_decision("approve", "Approved", "Approve a request, as it is now.")
_add_decision("deny", "Denied", "Deny a request, or take back its approval.")
