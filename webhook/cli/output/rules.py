"""The rules, as JSON and as text."""

import json
import textwrap

from webhook.cli.output.formats import table
from webhook.core.model.objects import Json
from webhook.core.policy.compiled import ConfiguredRule
from webhook.core.policy.schema import rule_schema


def rule_entry(configured: ConfiguredRule) -> Json:
    rule, schema = configured.rule, rule_schema(configured.rule)["properties"]
    return {
        "id": rule.id,
        "action": configured.action,
        "default": rule.default,
        "finds": rule.finds,
        "why": rule.why,
        "settings": {
            key: {"value": value, "description": schema[key]["description"]}
            for key, value in configured.as_policy().items()
            if key != "action"
        },
    }


def rule_table(entries: list[Json]) -> str:
    rows = [(entry["id"], entry["action"], entry["finds"]) for entry in entries]
    return "\n".join(table([("RULE", "ACTION", "FINDS"), *rows]))


def rule_description(entry: Json) -> str:
    paragraphs = [
        f"{entry['id']}: {entry['action']} (the default is {entry['default']})",
        textwrap.fill(f"Finds {entry['finds']}. {entry['why']}", 88),
    ]
    paragraphs += [
        f"Setting {key}: {json.dumps(setting['value'])}\n  {setting['description']}"
        for key, setting in entry["settings"].items()
    ]
    return "\n\n".join(paragraphs)
