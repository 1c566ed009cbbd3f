"""A forecast to pass on: Markdown for a ticket, or one HTML page that needs nothing else."""

import re
from collections import defaultdict
from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from webhook.cli.output.forecast.report import ForecastReport, Row
from webhook.core.model.obstacles import Outcome

_TEMPLATES = {"markdown": "forecast.md", "html": "forecast.html"}
# Each outcome has a sign too, so that colour is not all that tells them apart.
_SIGNS = dict(zip(Outcome, "✓~?!✕", strict=True))


def as_document(report: ForecastReport, output: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["md"] = _as_markdown_text
    zones: dict[str, list[Row]] = defaultdict(list)
    for row in report.rows:
        zones[row.zone].append(row)
    return environment.get_template(_TEMPLATES[output]).render(
        report=report, zones=sorted(zones.items()), signs=_SIGNS, now=datetime.now(UTC)
    )


def _as_markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#~&@!]", r"\\\g<0>", text)
