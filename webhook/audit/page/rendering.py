"""The HTML of `audit ui` and of the reports. None has a script, or loads anything."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from urllib.parse import quote

import jinja2

from webhook.audit.attest.changes import policy_changes, webhook_changes
from webhook.audit.attest.uses import exception_uses, override_uses
from webhook.audit.page.form import Form
from webhook.audit.page.writes import Tally, Write, writes
from webhook.audit.reading import coverage
from webhook.audit.reading.filters import ANY, Filter, is_overridden
from webhook.audit.reading.formats import tree_of
from webhook.audit.record import OUTCOMES, DecisionRecord, PolicyRecord, timestamp
from webhook.audit.trust import Examined
from webhook.core.model.findings import strongest
from webhook.core.model.text import counted, printable

PAGE_SIZE = 50
# So that a page over years of records comes in seconds. It says when there are more.
MOST_COUNTED = 50_000
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'"
)

_MOST_BARS = 60
_BUCKETS = {"minute": 60, "10 minutes": 600, "hour": 3600, "6 hours": 21600, "day": 86400}
_BUCKETS |= {"week": 7 * 86400, "30 days": 30 * 86400, "100 years": 36500 * 86400}
_TOPS = {"refused_by": "rule", "namespace": "namespace", "user": "user"}
_TOP_PLACES = 5


def _as_text(value: object) -> object:
    if isinstance(value, datetime):
        return timestamp(value)[:19].replace("T", " ")
    return printable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"content_policy": CONTENT_POLICY, "outcomes": OUTCOMES, "form": None}
_TEMPLATES.tests |= {"overridden": is_overridden}
_TEMPLATES.filters |= {
    "timestamp": timestamp,
    "segment": lambda text: quote(text, safe=""),
    "mark": lambda record, trust: trust.mark(record),
    "counted": counted,
    "by_rule": lambda findings: strongest(findings).values(),
}


def error_page(message: str) -> str:
    return _TEMPLATES.get_template("error.html").render(message=message)


@dataclass(frozen=True)
class Pages:
    examined: Examined
    # What the reader should know about the source, such as skipped lines.
    notices: list[str]

    def form_again(self, form: Form) -> str:
        return self._render("decisions.html", form, tally=None)

    def decisions(self, form: Form) -> str:
        """A page past the end shows the last."""
        tally, shown = Tally(), list[Write]()
        found = writes(self.examined.archive, form.wanted)
        for each in islice(found, MOST_COUNTED):
            if tally.rows < form.page * PAGE_SIZE:
                shown = [*shown, each] if tally.rows % PAGE_SIZE else [each]
            tally.add(each)
        pages = max(1, -(-tally.rows // PAGE_SIZE))
        return self._render(
            "decisions.html",
            replace(form, page=min(form.page, pages)),
            **self._summary(tally, _TOP_PLACES),
            writes=shown,
            pages=pages,
            has_more=next(found, None) is not None,
        )

    def decision(self, form: Form, found: list[tuple[bytes, DecisionRecord]]) -> str:
        entries = []
        for line, record in found:
            policy, mark = self._policy_of(record), self.examined.trust.mark(record)
            entries.append(
                {
                    "id": record.id,
                    "mark": mark,
                    "tree": tree_of(line, record, policy, mark.text),
                    "record": _as_lines(json.loads(line)),
                    "policy": policy and _as_lines(policy.spec),
                }
            )
        return self._render("decision.html", form, entries=entries)

    def exceptions(self, form: Form) -> str:
        found = self._oldest_first(replace(form.wanted, exception=form.wanted.exception or ANY))
        uses = exception_uses(found, self.examined.history)
        return self._render("uses.html", form, heading="Exceptions", uses=uses[::-1])

    def overrides(self, form: Form) -> str:
        uses = override_uses(self._oldest_first(replace(form.wanted, override=True)))
        return self._render("uses.html", form, heading="Overrides", uses=uses[::-1])

    def changes(self, form: Form) -> str:
        def is_wanted(change: Any) -> bool:
            since, until = form.wanted.since or change.time, form.wanted.until or change.time
            return bool(since <= change.time <= until)

        history = self.examined.history
        policies = list(filter(is_wanted, reversed(policy_changes(history))))
        webhooks = list(filter(is_wanted, reversed(webhook_changes(history))))
        return self._render("changes.html", form, policies=policies, webhooks=webhooks)

    def report(self, wanted: Filter) -> Iterator[str]:
        tally, archive = Tally(), self.examined.archive
        used: set[str] = set()
        for each in writes(archive, wanted):
            tally.add(each)
            used.add(each.record.policy_digest)
        specs = {e.policy_digest: e.spec for _, e in archive.policies() if e.policy_digest in used}
        return _TEMPLATES.get_template("report.html").generate(
            **self._context(wanted),
            **self._summary(tally, None),
            writes=writes(archive, wanted),
            errors=list(coverage.unknown_names(archive, wanted)),
            asked={key: value for key, value in vars(wanted).items() if value},
            modes={digest: spec.get("mode") for digest, spec in specs.items()},
            specs=[(digest, _as_lines(spec)) for digest, spec in specs.items()],
            policies=policy_changes(self.examined.history),
        )

    def _render(self, name: str, form: Form, **values: object) -> str:
        return _TEMPLATES.get_template(name).render(self._context(form.wanted), form=form, **values)

    def _context(self, wanted: Filter) -> dict[str, Any]:
        archive, trust = self.examined.archive, self.examined.trust
        notices = [*trust.notices, *coverage.warnings(archive, wanted), *self.notices]
        return {"span": archive.span(), "trust": trust, "notices": notices}

    def _oldest_first(self, wanted: Filter) -> Iterator[DecisionRecord]:
        return (each for _, each in self.examined.archive.decisions(wanted, newest_first=False))

    def _policy_of(self, record: DecisionRecord) -> PolicyRecord | None:
        return next(
            (each for _, each in self.examined.archive.policies(record.policy_digest)), None
        )

    def _summary(self, tally: Tally, places: int | None) -> dict[str, Any]:
        tops = [
            (field, name, getattr(tally, field).most_common(places), len(getattr(tally, field)))
            for field, name in _TOPS.items()
        ]
        return {"tally": tally, "tops": tops, "chart": tally.minutes and _chart(tally.minutes)}


def _as_lines(value: object) -> list[str]:
    return json.dumps(value, indent=2).splitlines()


def _chart(minutes: Counter[int]) -> dict[str, Any]:
    start, end = 60 * min(minutes), 60 * max(minutes)
    fitting = (each for each in _BUCKETS.items() if (end - start) / each[1] < _MOST_BARS)
    unit, seconds = next(fitting, ("100 years", _BUCKETS["100 years"]))
    counts: Counter[int] = Counter()
    for minute, count in minutes.items():
        counts[60 * minute // seconds] += count
    steps = range(min(counts), max(counts) + 1)
    bars = [(datetime.fromtimestamp(step * seconds, UTC), counts[step]) for step in steps]
    return {"unit": unit, "bars": bars, "most": max(counts.values())}
