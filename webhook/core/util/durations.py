"""Durations as flags give them: `30s`, `5m`, `365d`."""

import re
from datetime import timedelta

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def parse_duration(text: str | timedelta) -> timedelta:
    if isinstance(text, timedelta):
        return text
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)([smhd]?)", text)
    if found is None:
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m, 12h or 365d.")
    return timedelta(**{UNITS[found[2] or "s"]: float(found[1])})
