"""The HTML of `audit ui` and of the reports. None has a script, or loads anything."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any
from urllib.parse import quote

import jinja2

from webhook.audit.attest.attestation import attest
from webhook.audit.attest.changes import (
    ExceptionChange,
    PolicyChange,
    WebhookChange,
    exception_changes,
    policy_changes,
    webhook_changes,
)
from webhook.audit.attest.report import attestation_report
from webhook.audit.attest.uses import exception_uses, override_uses
from webhook.audit.page.form import Form
from webhook.audit.page.summary import Tally
from webhook.audit.reading import coverage
from webhook.audit.reading.examination import Examined
from webhook.audit.reading.filters import ANY, Filter
from webhook.audit.reading.formats import tree_of
from webhook.audit.reading.writes import Write, writes
from webhook.audit.record import OUTCOMES, DecisionRecord, PolicyRecord, timestamp
from webhook.core.model.findings import strongest
from webhook.core.model.text import counted, printable
from webhook.report import Report

PAGE_SIZE = 50
# So that a page over years of records comes in seconds. It says when there are more.
MOST_COUNTED = 50_000
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'"
)

_TOP_PLACES = 5
# By path, the heading and the template.
VIEWS = {
    "/": ("Decisions", "decisions.html"),
    "/exceptions": ("Exceptions", "uses.html"),
    "/overrides": ("Overrides", "uses.html"),
    "/changes": ("Policy changes", "changes.html"),
    "/attestation": ("Attestation", "attestation.html"),
}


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
_TEMPLATES.globals |= {"views": VIEWS}
_TEMPLATES.filters |= {
    "timestamp": timestamp,
    "segment": lambda text: quote(text, safe=""),
    "mark": lambda record, trust: trust.mark(record),
    "counted": counted,
    "by_rule": lambda findings: strongest(findings).values(),
}


def error_page(message: str) -> str:
    return _TEMPLATES.get_template("error.html").render(lines=message.splitlines())


@dataclass(frozen=True)
class Pages:
    examined: Examined
    place: str
    # What the reader should know about the source, such as skipped lines.
    notices: list[str]

    def form_again(self, form: Form, path: str) -> str:
        """With its errors, in the view that it came from."""
        heading, template = VIEWS.get(path, VIEWS["/"])
        return self._render(template, form, heading=heading)

    def view(self, form: Form, path: str) -> str:
        heading, template = VIEWS[path]
        wanted, history = form.wanted, self.examined.history
        values: dict[str, Any]
        match path:
            case "/exceptions":
                found = self._oldest_first(replace(wanted, exception=ANY))
                values = {"uses": exception_uses(found, history)[::-1]}
            case "/overrides":
                found = self._oldest_first(replace(wanted, override=True))
                values = {"uses": override_uses(found, history)[::-1]}
            case "/changes":
                policies, webhooks = policy_changes(history), webhook_changes(history)
                values = {
                    "policies": _within(policies, wanted),
                    "webhooks": _within(webhooks, wanted),
                    "requests": _within(exception_changes(history), wanted),
                }
            case "/attestation":
                values = {"report": self.attestation(wanted)}
            case _:
                form, values = self._decisions(form)
        return self._render(template, form, heading=heading, **values)

    def attestation(self, wanted: Filter) -> Report:
        until = wanted.until and min(wanted.until, datetime.now(UTC))
        return attestation_report(
            attest(self.examined, wanted.since, until), self.place, self.notices
        )

    def _decisions(self, form: Form) -> tuple[Form, dict[str, Any]]:
        """A page past the end shows the last."""
        tally, shown = Tally(), list[Write]()
        found = writes(self.examined.archive, form.wanted)
        for each in islice(found, MOST_COUNTED):
            if tally.rows < form.page * PAGE_SIZE:
                shown = [*shown, each] if tally.rows % PAGE_SIZE else [each]
            tally.add(each)
        pages = max(1, -(-tally.rows // PAGE_SIZE))
        values = {"writes": shown, "pages": pages, "has_more": next(found, None) is not None}
        return replace(form, page=min(form.page, pages)), values | tally.summary(_TOP_PLACES)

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

    def report(self, wanted: Filter) -> Iterator[str]:
        tally, archive = Tally(), self.examined.archive
        used: set[str] = set()
        for each in writes(archive, wanted):
            tally.add(each)
            used.add(each.record.policy_digest)
        specs = {e.policy_digest: e.spec for _, e in archive.policies() if e.policy_digest in used}
        return _TEMPLATES.get_template("report.html").generate(
            **self._context(wanted),
            **tally.summary(None),
            guard=self.attestation(wanted),
            writes=writes(archive, wanted),
            errors=list(coverage.unknown_names(archive, wanted)),
            asked={key: value for key, value in vars(wanted).items() if value},
            modes={digest: spec.get("mode") for digest, spec in specs.items()},
            specs=[(digest, _as_lines(spec)) for digest, spec in specs.items()],
            policies=_within(policy_changes(self.examined.history), wanted),
            requests=_within(exception_changes(self.examined.history), wanted),
        )

    def _render(self, name: str, form: Form, **values: object) -> str:
        return _TEMPLATES.get_template(name).render(self._context(form.wanted), form=form, **values)

    def _context(self, wanted: Filter) -> dict[str, Any]:
        archive = self.examined.archive
        trust = self.examined.trust_during(wanted.since, wanted.until)
        notices = [*trust.notices, *coverage.warnings(archive, wanted), *self.notices]
        return {"span": archive.span(), "trust": trust, "notices": notices}

    def _oldest_first(self, wanted: Filter) -> Iterator[DecisionRecord]:
        return (each for _, each in self.examined.archive.decisions(wanted, newest_first=False))

    def _policy_of(self, record: DecisionRecord) -> PolicyRecord | None:
        return next(
            (each for _, each in self.examined.archive.policies(record.policy_digest)), None
        )


def _as_lines(value: object) -> list[str]:
    return json.dumps(value, indent=2).splitlines()


def _within(
    changes: Sequence[PolicyChange | WebhookChange | ExceptionChange], wanted: Filter
) -> list[object]:
    """The newest first."""
    since, until = wanted.since, wanted.until
    return [e for e in reversed(changes) if (since or e.time) <= e.time <= (until or e.time)]
