"""`cvk-guard policy`."""

from datetime import UTC, datetime

import click

from webhook.cli.common import (
    BAD_INPUT,
    REFUSED,
    cvk_namespace_option,
    echo_json,
    formats_option,
    output_option,
    policy_option,
)
from webhook.cli.policy_diff import diff
from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import counted, printable, quoted
from webhook.core.policy.document import DEFAULT_OWN_NAMESPACE
from webhook.core.policy.resource import NAME
from webhook.core.policy.schema import policy_schema
from webhook.manifests.objects import files_in
from webhook.manifests.policy_file import load_policy, only_document, parse_policy
from webhook.manifests.source import read_text


@click.group(short_help="Validate, test, compare and export policies.")
def policy() -> None:
    """Validate, test, compare and export policies."""


@policy.command(short_help="Report every error of a policy, by line.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@output_option
def validate(files: tuple[str, ...], output: str) -> None:
    """Load each policy as the server would. The exit status is 2 if one has an error."""
    results = list(map(_validated, files))
    if output == "json":
        echo_json({"results": results})
    for each in results if output == "text" else ():
        for line in (*each["errors"], *each["warnings"]):
            click.echo(line, err=True)
        if each["valid"]:
            click.echo(f"{printable(each['file'])}: is valid, with the digest {each['digest']}.")
    if not all(each["valid"] for each in results):
        raise SystemExit(BAD_INPUT)


def _validated(file: str) -> Json:
    result: Json = {"file": file, "valid": False, "digest": None, "errors": [], "warnings": []}
    try:
        text = read_text(file)
        loaded, warnings = parse_policy(text, file, DEFAULT_OWN_NAMESPACE)
    except InputError as error:
        return {**result, "errors": str(error).splitlines()}
    warnings += [
        f"{file}: the exception {quoted(each.name)} expired on {each.expires}."
        for each in loaded.spec.exceptions
        if each.expires < datetime.now(UTC).date()
    ]
    name = value_at(only_document(text, file, "a policy").value, ("metadata", "name"))
    if name not in (None, NAME):
        warnings.append(
            f"{file}: `kubectl apply` would fail, because metadata.name is {quoted(name)}. "
            f"The cluster's Policy must be named {NAME}."
        )
    return {**result, "valid": True, "digest": loaded.digest, "warnings": warnings}


policy.add_command(diff)


@policy.command(short_help="Print the policy's JSON Schema.")
def schema() -> None:
    """Print the policy's JSON Schema, for completion in an editor."""
    echo_json(policy_schema())


@policy.command(short_help="Run test cases against a policy.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--policy",
    "policy_file",
    metavar="FILE",
    help="A policy file to use in place of the one that cases name.",
)
@formats_option("junit")
def test(paths: tuple[str, ...], policy_file: str | None, output: str) -> None:
    """Run files of cases, or folders of them. The exit status is 1 if a case fails."""
    from webhook.cli.output.ci_formats import Case, junit
    from webhook.manifests.cases import run_suite

    files = [file for path in paths for file in files_in(path)]
    if not files:
        raise InputError(f"No file of cases was found in {', '.join(paths)}.")
    outcomes = [each for file in files for each in run_suite(file, policy_file)]
    failed = [each for each in outcomes if each.failures]
    if output == "json":
        summary = {"passed": len(outcomes) - len(failed), "failed": len(failed)}
        echo_json({"results": outcomes, "summary": summary})
    elif output == "junit":
        cases = [
            Case(
                each.file,
                each.line,
                each.name,
                each.failures,
                [f"unchecked: {rule}" for rule in each.unchecked],
            )
            for each in outcomes
        ]
        click.echo(junit("cvk-guard policy test", cases, []))
    else:
        for each in failed:
            click.echo(printable(f"{each.file}:{each.line}: {each.name}: failed"))
            click.echo("\n".join(f"  {failure}" for failure in each.failures))
        if unchecked := dict.fromkeys(rule for each in outcomes for rule in each.unchecked):
            click.echo(f"Unchecked in some cases, for lack of state: {', '.join(unchecked)}.")
        click.echo(f"Ran {counted(len(outcomes), 'case')}: {len(failed)} failed.")
    if failed:
        raise SystemExit(REFUSED)


@policy.command("export-vap", short_help="Export the placement rules as native policies.")
@policy_option
@click.option(
    "--own-namespace",
    default=DEFAULT_OWN_NAMESPACE,
    show_default=True,
    help="The namespace of cvk-guard, which is never checked.",
)
@cvk_namespace_option
@output_option
def export_vap(
    policy_file: str | None,
    own_namespace: str,
    cvk_namespace: str | None,
    output: str,
) -> None:
    """Print ValidatingAdmissionPolicies that hold some rules with no webhook.

    Those are the rules that read the Pod spec alone. What they cannot express is named on standard
    error, and in comments.
    """
    from webhook.core.policy.cel.export import Export
    from webhook.manifests.writing import dump

    loaded = load_policy(policy_file, own_namespace, cvk_namespace)
    export = Export(loaded, datetime.now(UTC).date())
    notes = [f"Not expressed: {each}" for each in export.not_expressed()]
    click.echo("\n".join(notes), err=True)
    if output == "json":
        echo_json({"apiVersion": "v1", "kind": "List", "items": list(export.objects())})
        return
    click.echo(
        "\n".join(f"# {each}" for each in ("Written by cvk-guard policy export-vap.", *notes))
    )
    click.echo("".join(f"---\n{dump(each)}" for each in export.objects()), nl=False)
