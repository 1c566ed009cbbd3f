"""`cvk-guard rules`."""

import click

from webhook.adapters.manifests.policy_file import load_policy
from webhook.cli.common import output_option, policy_option
from webhook.cli.output.formats import echo_json
from webhook.cli.output.rules import rule_description, rule_entry, rule_table
from webhook.core.model.errors import InputError
from webhook.core.util.text import quoted, suggestion


@click.command(short_help="List the rules, or describe one.")
@click.argument("rule", required=False)
@policy_option
@output_option
def rules(rule: str | None, policy_file: str | None, output: str) -> None:
    """List the rules with their actions under the policy, or describe one RULE."""
    policy = load_policy(policy_file)
    if rule is not None and rule not in policy.rules:
        raise InputError(f"There is no rule {quoted(rule)}. {suggestion(rule, policy.rules)}")
    entries = [
        rule_entry(each) for rule_id, each in policy.rules.items() if rule in (None, rule_id)
    ]
    if output == "json":
        echo_json({"mode": policy.spec.mode, "rules": entries})
        return
    click.echo(rule_description(entries[0]) if rule else rule_table(entries))
    if policy.spec.mode != "enforce":
        click.echo(f"\nThe mode is {policy.spec.mode}, so no action goes past {policy.mode_cap}.")
