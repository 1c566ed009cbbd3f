"""A forecast for a terminal."""

from collections.abc import Iterator

import click

from webhook.cli.common import table
from webhook.cli.output.forecast.report import ForecastReport
from webhook.core.forecast.workloads import Cause
from webhook.core.model.text import shown, some_of

_DEVICES_SHOWN = 10


def forecast_lines(report: ForecastReport) -> Iterator[str]:
    rows = [(e.headline, e.device, e.node, e.verdict, e.causes) for e in report.rows]
    yield from table([("OUTCOME", "DEVICE", "NODE", "VERDICT", "CAUSES"), *rows])
    for workload in report.workloads:
        yield f"\n{click.style(workload.owner, bold=True)}, on {_names(workload.devices)}"
        for cause in workload.causes:
            yield from _cause_lines(cause)
    for cause, devices in report.other_causes.items():
        yield f"\n{click.style(_names(devices), bold=True)}"
        yield from _cause_lines(cause)
    if remarks := [f"{kind} for {devices}: {text}" for kind, devices, text in report.remarks]:
        yield "\n".join(["", *remarks])
    yield ""
    for sentence, fix in report.campaign_lines:
        yield f"{sentence}\n      Fix: {fix}" if fix else sentence
    yield report.summary


def _cause_lines(cause: Cause) -> Iterator[str]:
    yield f"  [{cause.reason}] {cause.message}"
    if cause.fix:
        yield f"      Fix: {cause.fix}"


def _names(devices: list[str]) -> str:
    return some_of(list(map(shown, devices)), _DEVICES_SHOWN)
