"""`cvk-guard preflight`."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from webhook.adapters.manifests.policy_file import load_policy, only_document
from webhook.adapters.manifests.source import STDIN, read_text
from webhook.adapters.manifests.writing import dump
from webhook.cli.common import (
    REFUSED,
    kubeconfig_option,
    namespace_name,
    note_default_policy,
    output_option,
    policy_option,
)
from webhook.cli.device_options import cvk_namespace_option
from webhook.cli.output.formats import echo_json
from webhook.cli.output.preflight import preflight_lines
from webhook.core.engine.preflight import Preflight
from webhook.core.engine.preflight import preflight as run_preflight
from webhook.core.engine.preflight.cvk_setup import managed_namespaces
from webhook.core.engine.preflight.refusals import draft_exceptions
from webhook.core.model.errors import FileError, InputError
from webhook.core.model.objects import Json
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import API_VERSION, DEFAULT_OWN_NAMESPACE
from webhook.core.util.text import counted

if TYPE_CHECKING:
    from webhook.adapters.cluster.api import Api

_DRAFT_LASTS = timedelta(days=90)
_DRAFT_HEAD = """\
# Drafted by cvk-guard preflight. Remove the exceptions that you do not need, and give the others
# their real reason. When one expires, what it covers is refused again.
"""


@click.command(short_help="Say whether a cluster is ready for cvk-guard.")
@policy_option
@cvk_namespace_option
@click.option(
    "--own-namespace",
    default=DEFAULT_OWN_NAMESPACE,
    type=namespace_name,
    metavar="NAME",
    show_default=True,
    help="Where cvk-guard is to be installed.",
)
@click.option(
    "--draft-policy",
    metavar="FILE",
    help="Write the policy with an exception for each refusal to this new file. - prints it.",
)
@kubeconfig_option
@output_option
def preflight(
    policy_file: str | None,
    cvk_namespace: str | None,
    own_namespace: str,
    draft_policy: str | None,
    kubeconfig: str | None,
    output: str,
) -> None:
    """Say what switching on `enforce` would do to CVK and to what runs. This only reads.

    The exit status is 1 if something would break.
    """
    from webhook.cli.live import with_cluster

    if draft_policy == STDIN and output != "text":
        raise click.UsageError("--draft-policy - uses standard output. Leave out -o.")
    if draft_policy and policy_file == STDIN:
        raise click.UsageError("--draft-policy needs --policy to be a file.")
    policy = load_policy(policy_file, own_namespace, cvk_namespace)
    result = with_cluster(kubeconfig, lambda api: _from_cluster(api, policy))
    note_default_policy(policy_file)
    if output == "json":
        echo_json(result)
    else:
        click.echo("\n".join(preflight_lines(result)), err=draft_policy == STDIN)
    if draft_policy:
        _write_draft(draft_policy, policy_file, policy, result)
    if not result.ready:
        raise SystemExit(REFUSED)


async def _from_cluster(api: "Api", policy: Policy) -> Preflight:
    from webhook.adapters.cluster.api import ApiError
    from webhook.adapters.cluster.listing import list_objects
    from webhook.cli.live import read_for_a_scan, unlisted, unlisted_for_a_scan

    snapshot, custom = await read_for_a_scan(api, policy)
    errors = unlisted_for_a_scan(snapshot, custom) + unlisted(snapshot, [ResourceKind.DEVICES])
    bindings: list[Json] = []
    for namespace in managed_namespaces(snapshot):
        try:
            path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"
            bindings += await list_objects(api, path, {})
        except ApiError as error:
            errors.append(f"Cannot list the rolebindings of {namespace}: {error}")
    if errors:
        raise InputError("\n".join(errors))
    return run_preflight(policy, snapshot, custom, bindings, datetime.now(UTC))


def _write_draft(path: str, policy_file: str | None, policy: Policy, result: Preflight) -> None:
    document: Json = {"apiVersion": API_VERSION, "kind": "Policy"}
    if policy_file:
        document |= only_document(read_text(policy_file), policy_file, "a policy").value
    refused, today = result.will_break + result.grandfathered, datetime.now(UTC).date()
    added = list(draft_exceptions(refused, policy, today + _DRAFT_LASTS))
    spec = document.get("spec") or {}
    document["spec"] = {**spec, "exceptions": [*(spec.get("exceptions") or ()), *added]}
    try:
        with click.open_file(path, "w" if path == STDIN else "x", encoding="utf-8") as stream:
            stream.write(_DRAFT_HEAD + dump(document))
    except OSError as error:
        raise FileError(path, None, f"cannot be written: {error.strerror}.") from None
    if path != STDIN:
        click.echo(f"Wrote {path}, with {counted(len(added), 'draft exception')}.", err=True)
