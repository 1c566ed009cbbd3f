"""Text of a given form in a policy, with what its error says."""

from msgspec import Meta


def text_like(pattern: str, expects: str) -> Meta:
    return Meta(extra_json_schema={"pattern": pattern, "x-expects": expects})
