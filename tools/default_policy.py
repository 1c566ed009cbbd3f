"""`policies/default.yaml`: the defaults, commented with the schema's descriptions."""

import textwrap
from collections.abc import Iterator

import yaml

from webhook.core.model.objects import Json
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import API_VERSION
from webhook.core.policy.schema import policy_schema

_HEAD = f"""\
# The policy that applies when none is given, written out by `make generate`.
# In your own file, keep only what you change. A list replaces its default.
apiVersion: {API_VERSION}
kind: Policy
metadata:
  name: cvk-guard
spec:
"""
_TAIL = """\
  # For example:
  #
  # overrides:
  #   - match: {namespaces: ["lab-*"]}
  #     rules: {node-name: {action: warn}}
  # exceptions:
  #   - name: probe-pinning
  #     rules: [node-name]
  #     match: {namespaces: [edge], kinds: [Deployment], names: [probe]}
  #     reason: Measures one switch's uplink.
  #     expires: 2027-03-01
"""


def render() -> str:
    lines = _section(Policy().resolved(), policy_schema()["properties"]["spec"], "  ")
    return _HEAD + "\n".join(lines) + "\n" + _TAIL


def _section(values: Json, schema: Json, indent: str) -> Iterator[str]:
    for key, described in schema["properties"].items():
        for line in textwrap.wrap(described.get("description", ""), 96 - len(indent)):
            yield f"{indent}# {line}"
        value = values.get(key)
        if value is None:
            yield f"{indent}# {key}:"
        elif "properties" in described:
            yield f"{indent}{key}:"
            yield from _section(value, described, indent + "  ")
        else:
            text = yaml.safe_dump({key: value}, sort_keys=False).rstrip()
            yield indent + text.replace("\n", f"\n{indent}" + "  " * isinstance(value, list))
        if indent == "  ":
            yield ""
