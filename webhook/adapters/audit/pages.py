"""The HTML of `audit ui` and of the report. Neither has a script, or loads anything."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2

from webhook.adapters.audit.filters import Filter
from webhook.adapters.audit.record import OUTCOMES, DecisionRecord, PolicyRecord, timestamp
from webhook.adapters.audit.store.archive import Archive
from webhook.adapters.audit.tree import tree_of
from webhook.core.util.text import printable

PAGE_SIZE = 50
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'"
)

_MOST_BARS = 60
_BUCKETS = {"minute": 60, "10 minutes": 600, "hour": 3600, "6 hours": 21600, "day": 86400}
_BUCKETS |= {"week": 7 * 86400, "30 days": 30 * 86400, "100 years": 36500 * 86400}
_TOPS = {
    "rules": ("Rules", "rule"),
    "namespace": ("Namespaces", "namespace"),
    "username": ("Users", "user"),
}


def _as_text(value: object) -> object:
    return printable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("webhook.adapters.audit"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"content_policy": CONTENT_POLICY, "outcomes": OUTCOMES}
_TEMPLATES.filters |= {"timestamp": timestamp, "segment": lambda text: quote(text, safe="")}


@dataclass(frozen=True)
class Pages:
    archive: Archive
    # What the reader should know about the source, such as skipped lines.
    notices: list[str]

    def overview(self, wanted: Filter, form: dict[str, str], page: int) -> str:
        rows = self.archive.decisions(wanted, PAGE_SIZE, (page - 1) * PAGE_SIZE)

        def link(**changes: object) -> str:
            return "/?" + urlencode(
                {key: value for key, value in (form | changes).items() if value}
            )

        return _TEMPLATES.get_template("overview.html").render(
            self._summary(wanted),
            records=[record for _, record in rows],
            form=form,
            link=link,
            page=page,
            page_size=PAGE_SIZE,
        )

    def decision(self, found: list[tuple[bytes, DecisionRecord]]) -> str:
        entries = []
        for line, record in found:
            policy = self._policy_of(record)
            entries.append(
                {
                    "tree": tree_of(line, record, policy),
                    "record": json.dumps(json.loads(line), indent=2).splitlines(),
                    "policy": policy and json.dumps(policy.spec, indent=2).splitlines(),
                }
            )
        return _TEMPLATES.get_template("decision.html").render(entries=entries)

    def report(self, wanted: Filter) -> Iterator[str]:
        asked = {key: str(value) for key, value in vars(wanted).items() if value}
        return _TEMPLATES.get_template("report.html").generate(
            self._summary(wanted),
            records=(record for _, record in self.archive.decisions(wanted)),
            asked=asked,
            link=None,
        )

    def _policy_of(self, record: DecisionRecord) -> PolicyRecord | None:
        return next((each for _, each in self.archive.policies(record.policy_digest)), None)

    def _summary(self, wanted: Filter) -> dict[str, Any]:
        charted = replace(wanted, outcome=wanted.outcome or "refused")
        span = self.archive.span()
        return {
            "span": span,
            "notices": self.notices,
            "total": self.archive.count(wanted),
            "charted": charted.outcome,
            "chart": span and self._chart(charted, *span),
            "tops": [(*names, self.archive.top(charted, field)) for field, names in _TOPS.items()],
        }

    def _chart(self, wanted: Filter, first: datetime, last: datetime) -> dict[str, Any]:
        start = max(first, wanted.since or first).timestamp()
        end = max(start, min(last, wanted.until or last).timestamp())
        fitting = (each for each in _BUCKETS.items() if (end - start) / each[1] < _MOST_BARS)
        unit, seconds = next(fitting, ("100 years", _BUCKETS["100 years"]))
        counts = self.archive.over_time(wanted, seconds)
        steps = range(int(start // seconds), int(end // seconds) + 1)
        moments = (datetime.fromtimestamp(step * seconds, UTC) for step in steps)
        bars = [(moment, counts.get(moment, 0)) for moment in moments]
        return {"unit": unit, "bars": bars, "most": max(counts.values(), default=0)}
