"""A forecast as text."""

from collections.abc import Iterator

import click

from webhook.cli.output.formats import table
from webhook.core.cvk.forecast import DEVICE_CHECK, Forecast
from webhook.core.util.text import shown, some_of


def forecast_lines(forecasts: list[Forecast]) -> Iterator[str]:
    yield from table([("DEVICE", "NODE", "VERDICT", "BLOCKERS"), *map(_row, forecasts)])
    unchecked: dict[str, list[str]] = {}
    for each in forecasts:
        if each.blockers or each.notes:
            yield "\n" + click.style(shown(each.title), bold=True)
        for blocker in each.blockers:
            yield f"  [{blocker.reason}] {blocker.message}"
            yield f"      Fix{f' in {blocker.owner}' if blocker.owner else ''}: {blocker.fix}"
        yield from (f"  note: {note.message}" for note in each.notes)
        for entry in each.unchecked:
            unchecked.setdefault(entry.reason, []).append(shown(each.name))
    if unchecked:
        yield ""
    for reason, names in unchecked.items():
        yield f"unchecked for {some_of(names, 3)}: {reason.removesuffix('.')}."


def _row(each: Forecast) -> tuple[str, ...]:
    reasons = ", ".join(dict.fromkeys(blocker.reason for blocker in each.blockers))
    return shown(each.title), shown(each.node), _verdict(each), reasons or "-"


def _verdict(each: Forecast) -> str:
    if each.verdict != "clear":
        return each.verdict
    is_unread = any(entry.rule == DEVICE_CHECK for entry in each.unchecked)
    clear = "clear in Kubernetes" if is_unread else "clear"
    if each.drainable is False:
        return f"{clear}, but would stall"
    return f"{clear}, but not ready" if each.is_gated else clear
