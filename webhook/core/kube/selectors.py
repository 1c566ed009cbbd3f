"""Label selectors and node selector requirements, as Kubernetes matches them."""

import re
from collections.abc import Mapping

from webhook.core.model.objects import LabelSelector, Requirement

# Operators that no object without the label can satisfy.
NEEDS_LABEL = frozenset({"In", "Exists", "Gt", "Lt"})
OPERATORS = NEEDS_LABEL | {"NotIn", "DoesNotExist"}

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """Whether a label's value, None when the label is absent, meets the requirement."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(requirement.values) == 1:
            return compares(value, requirement.operator, requirement.values[0])
    return False


def compares(left: str, operator: str, right: str) -> bool:
    """`Gt` or `Lt` over two 64-bit integers. Anything else never matches."""
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    first, second = int(left), int(right)
    if not all(-(2**63) <= number < 2**63 for number in (first, second)):
        return False
    return first > second if operator == "Gt" else first < second


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    if not selector.match_labels.items() <= labels.items():
        return False
    return not selector.match_expressions or all(
        satisfies(requirement, labels.get(requirement.key))
        for requirement in selector.match_expressions
    )


def is_valid(selector: LabelSelector) -> bool:
    return all(
        each.operator in (("In", "NotIn") if each.values else ("Exists", "DoesNotExist"))
        for each in selector.match_expressions
    )


def narrowed(
    selector: LabelSelector | None,
    labels: Mapping[str, str],
    same: tuple[str, ...],
    different: tuple[str, ...] = (),
) -> LabelSelector | None:
    """With `matchLabelKeys` and `mismatchLabelKeys` filled in from a Pod's own labels."""
    if selector is None or not (same or different):
        return selector
    added = tuple(
        Requirement(key, operator, (labels[key],))
        for keys, operator in ((same, "In"), (different, "NotIn"))
        for key in keys
        if key in labels
    )
    return LabelSelector(selector.match_labels, selector.match_expressions + added)


def keys_of(selector: LabelSelector) -> set[str]:
    return {*selector.match_labels, *(each.key for each in selector.match_expressions)}


def cost_of(selector: LabelSelector) -> int:
    """The steps that matching it takes, beyond those of a selector of the usual size."""
    size = len(selector.match_labels)
    for each in selector.match_expressions:
        size += 4 + len(each.values) // 4
    return size // 8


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
