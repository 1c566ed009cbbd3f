"""Which decisions an auditor asks for."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from webhook.core.util.durations import UNITS, parse_duration


@dataclass(frozen=True, kw_only=True)
class Filter:
    since: datetime | None = None
    until: datetime | None = None
    user: str | None = None
    namespace: str | None = None
    kind: str | None = None
    rule: str | None = None
    outcome: str | None = None
    dry_runs: bool = False
    # What `enforce` mode would have refused, and another mode let pass.
    would_refuse: bool = False


def parse_since(text: str) -> datetime:
    """A date, a time, or how long ago. With no zone, it is UTC."""
    try:
        if text[-1:] in UNITS:
            return datetime.now(UTC) - parse_duration(text)
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not like 2027-01-31, 2027-01-31T09:00Z or 7d.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_until(text: str) -> datetime:
    """A date means the end of that day."""
    is_date = re.fullmatch(r"\d{4}-?\d\d-?\d\d", text)
    return parse_since(text) + (timedelta(days=1, milliseconds=-1) if is_date else timedelta())
