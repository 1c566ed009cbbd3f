"""Label selectors as kubectl's `--selector` writes them."""

import re

from webhook.core.model.objects import LabelSelector, Requirement

_REQUIREMENT = re.compile(
    r"!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?"
)


def as_text(selector: LabelSelector) -> str:
    parts = [f"{key}={value}" for key, value in selector.match_labels.items()]
    for each in selector.match_expressions:
        if each.operator in ("In", "NotIn"):
            parts.append(f"{each.key} {each.operator.lower()} ({','.join(each.values)})")
        elif each.operator in ("Gt", "Lt"):
            parts.append(
                f"{each.key}{'>' if each.operator == 'Gt' else '<'}{','.join(each.values)}"
            )
        else:
            parts.append(each.key if each.operator == "Exists" else f"!{each.key}")
    return ",".join(parts)


def parse_selector(text: str) -> LabelSelector:
    """The reverse of `as_text`. Raises ValueError."""
    requirements = []
    for part in re.split(r",(?![^(]*\))", text):
        found = _REQUIREMENT.fullmatch(part.strip())
        if found is None:
            raise ValueError(f"{part!r} is not key, !key, key=value, key!=value or key in (a,b).")
        if found["absent"]:
            requirements.append(Requirement(found["absent"], "DoesNotExist"))
        elif sign := found["sign"] or found["word"]:
            values = (found["value"] or found["values"] or "").split(",")
            operator = "NotIn" if sign in ("!=", "notin") else "In"
            requirements.append(Requirement(found["key"], operator, tuple(map(str.strip, values))))
        else:
            requirements.append(Requirement(found["key"], "Exists"))
    return LabelSelector(match_expressions=tuple(requirements))
