"""Writing CEL for the API server."""

import json
import re
from collections.abc import Iterable

from webhook.core.model.objects import Taint
from webhook.core.policy.matching import is_glob


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def any_of(*tests: str) -> str:
    return _joined(tests, " || ", "false")


def all_of(*tests: str) -> str:
    return _joined(tests, " && ", "true")


def _joined(tests: Iterable[str], operator: str, neutral: str) -> str:
    kept = [each for each in tests if each != neutral]
    return f"({operator.join(kept)})" if len(kept) > 1 else kept[0] if kept else neutral


def matches(subject: str, patterns: Iterable[str]) -> str:
    """`*` and `?` are the only wildcards."""
    given = list(patterns)
    if "*" in given:
        return "true"
    exact = [each for each in given if not is_glob(each)]
    globs = [
        re.sub(r"[^\w*?]", lambda found: f"\\x{{{ord(found[0]):x}}}", each)
        .replace("?", ".")
        .replace("*", ".*")
        for each in given
        if is_glob(each)
    ]
    pattern = f"^(?s:{'|'.join(globs)})$"
    return any_of(
        f"{subject} in {literal(exact)}" if exact else "false",
        f"{subject}.matches({literal(pattern)})" if globs else "false",
    )


def tolerates(taint: Taint) -> str:
    """Of the toleration `t`."""
    return (
        f'(t.?effect.orValue("") in ["", {literal(taint.effect)}]'
        f' && t.?key.orValue("") in ["", {literal(taint.key)}]'
        ' && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"]'
        f' && t.?value.orValue("") == {literal(taint.value)}))'
    )
