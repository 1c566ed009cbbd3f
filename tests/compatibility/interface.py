"""The names that users write against, read from outside the program."""

import json
import re

import click

from tests.build import ROOT
from tests.command import cvk_guard
from webhook.cli.main import main

RELEASED = ROOT / "tests/compatibility/released"
LOG, KEYS = RELEASED / "audit.log", RELEASED / "public-keys.pem"
_STATE = ("--state", RELEASED / "state.yaml", "-n", "edge")
# The keys of these mappings are the user's data, or another schema's.
_OPEN = {"object", "oldObject", "spec", "labels", "rules", "missing", "answers", "facts", "value"}

JSON_COMMANDS = {
    "check": ("check", RELEASED / "state.yaml", RELEASED / "refused.yaml", "-n", "edge"),
    "explain": ("explain", "deploy/web", *_STATE),
    "forecast": ("forecast", "--workloads", "Drain", *_STATE),
    "devices": ("devices", *_STATE),
    "rules": ("rules",),
    "policy validate": ("policy", "validate", RELEASED / "policies/strict.yaml"),
    "policy test": ("policy", "test", ROOT / "policies/tests"),
    "audit list": ("audit", "list", "--from", LOG, "--dry-runs"),
    "audit replay": ("audit", "replay", "--from", LOG),
    "audit verify": ("audit", "verify", "--from", LOG, "--public-key", KEYS),
}


def flags(command=main, path=()):
    """Every command with each of its flags and variables."""
    context = click.Context(command, help_option_names=["-h", "--help"])
    for option in command.get_params(context):
        names = [*option.opts, option.envvar] if isinstance(option, click.Option) else []
        yield from (" ".join((*path, name)) for name in names if name)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from flags(command.get_command(context, name), (*path, name))


def fields(value, path=""):
    for item in value if isinstance(value, list) else ():
        yield from fields(item, f"{path}[]")
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        if key not in _OPEN or isinstance(item, list):
            yield from fields(item, f"{path}.{key}")


def json_fields():
    for name, command in JSON_COMMANDS.items():
        yield from fields(json.loads(cvk_guard(*command, "-o", "json").stdout), f"{name}: ")


def schema_keys(schema, path=""):
    """Each key, and each value of an enum."""
    yield from (f"{path}={each}" for each in schema.get("enum", ()))
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from schema_keys(inner, f"{path}.{key}")
    for inner in (*filter(None, [schema.get("items")]), *schema.get("anyOf", ())):
        yield from schema_keys(inner, path)


def policy_keys():
    return schema_keys(json.loads(cvk_guard("policy", "schema").stdout))


def chart_values(root=ROOT):
    keys = schema_keys(json.loads((root / "manifests/chart/values.schema.json").read_text()))
    return (each for each in keys if each.count(".") < 2 or not each.startswith(".policy."))


def metrics(server):
    return re.findall(r"^# TYPE (cvk_guard_\w+ \w+)", server.get("/metrics")[1], re.MULTILINE)


def lost(name, current):
    """The names that are gone, and that the changelog does not give with their upgrade step."""
    released = (RELEASED / f"{name}.txt").read_text().splitlines()
    assert len(released) > 30
    changelog = (ROOT / "CHANGELOG.md").read_text()
    gone = set(released) - set(current)
    return sorted(
        e
        for e in gone
        if f"`{re.sub('^serve (?=CVK_)| (counter|gauge)$', '', e).lstrip('.')}`" not in changelog
    )
