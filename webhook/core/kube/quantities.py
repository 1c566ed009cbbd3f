"""Kubernetes quantities: `500m`, `2Gi`, `1e3`."""

import decimal
import re
from functools import lru_cache

from webhook.core.model.cluster import Amounts
from webhook.core.model.errors import FieldError
from webhook.core.model.objects import Quantities
from webhook.core.model.text import quoted, shown

_QUANTITY = re.compile(
    r"([-+]?)(\d++\.?\d*+|\.\d++)(?:[eE]([-+]?)0*(\d{1,19})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_POWERS_OF_TEN = {letter: 3 * power for power, letter in enumerate("num kMGTPE", -3)}
# Kubernetes takes a number of any length. Digits past these can only round the result up.
_ARITHMETIC = decimal.Context(
    prec=100, rounding=decimal.ROUND_CEILING, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN
)
_LONGEST_CACHED = 40
_LARGEST = (2**63 - 1) * 1000


def thousandths(quantities: Quantities, path: str) -> Amounts:
    """Each rounded up to a thousandth, as the API server stores it."""
    amounts: Amounts = {}
    for name, quantity in quantities.items():
        text = str(quantity)
        amount = _parse(text) if len(text) > _LONGEST_CACHED else _parse_cached(text)
        if amount is None:
            problem = f"gives {shown(name)} as {quoted(text)}, which is not a quantity."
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


def _parse(text: str) -> int | None:
    found = _QUANTITY.fullmatch(text.strip())
    if found is None:
        return None
    sign, digits, exponent_sign, exponent, suffix = found.groups("")
    number = _ARITHMETIC.create_decimal(digits)
    if sign == "-" and number:
        return None
    # No object is long enough for a larger exponent to give another result.
    power = min(int(exponent or 0), 10**9) * (-1 if exponent_sign == "-" else 1)
    number = _ARITHMETIC.scaleb(number, power + _POWERS_OF_TEN.get(suffix, 0) + 3)
    number = _ARITHMETIC.multiply(number, _BINARY.get(suffix, 1))
    return int(_ARITHMETIC.to_integral_value(min(number, decimal.Decimal(_LARGEST))))


_parse_cached = lru_cache(maxsize=4096)(_parse)


def format_thousandths(resource: str, amount: int) -> str:
    return format_amount(resource, in_scheduler_units({resource: amount})[resource])
