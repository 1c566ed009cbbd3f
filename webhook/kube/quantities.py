"""Kubernetes quantities: `500m`, `2Gi`, `1e3`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from webhook.model.cluster import Amounts
from webhook.model.errors import FieldError
from webhook.model.objects import Quantities
from webhook.model.text import quoted, shown

_QUANTITY = re.compile(
    r"\+?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE]([-+]?\d{1,9})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)}
_LARGEST = (2**63 - 1) * 1000


def thousandths(quantities: Quantities, path: str) -> Amounts:
    """Each rounded up to a thousandth, as the API server stores it."""
    amounts: Amounts = {}
    for name, quantity in quantities.items():
        amount = _parse(str(quantity))
        if amount is None:
            problem = f"gives {shown(name)} as {quoted(str(quantity))}, which is not a quantity."
            raise FieldError(path, problem)
        amounts[name] = amount
    return amounts


def in_scheduler_units(amounts: Amounts) -> Amounts:
    converted = {}
    for name, amount in amounts.items():
        converted[name] = amount if name == "cpu" else -(-amount // 1000)
    return converted


def format_amount(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, unit in reversed(_BINARY.items()):
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)


@lru_cache(maxsize=4096)
def _parse(text: str) -> int | None:
    found = _QUANTITY.fullmatch(text.strip())
    if found is None:
        return None
    number, exponent, suffix = found.groups()
    if number.isdecimal() and suffix in _BINARY:
        # The usual form, for which fractions are needlessly slow.
        return min(_LARGEST, int(number) * _BINARY[suffix] * 1000)
    # Past these bounds the result no longer changes, and the arithmetic would be without end.
    scale = Fraction(10) ** max(-99, min(99, int(exponent or 0)))
    scale *= _BINARY.get(suffix) or _DECIMAL.get(suffix, 1)
    return min(_LARGEST, math.ceil(Fraction(number) * scale * 1000))
