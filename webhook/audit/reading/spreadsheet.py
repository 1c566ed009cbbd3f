"""Decisions as CSV, one at a time."""

import csv
import io
from collections.abc import Iterable, Iterator

from webhook.audit.record import DecisionRecord, timestamp
from webhook.core.model.text import printable

_COLUMNS = (
    *("time", "id", "outcome", "user", "groups", "operation", "kind", "namespace", "name"),
    *("dryRun", "count", "rules", "exceptions", "messages", "policyDigest", "traceId"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_lines(records: Iterable[DecisionRecord]) -> Iterator[str]:
    yield _line(_COLUMNS)
    for record in records:
        cells = (
            *(timestamp(record.moment), record.id, record.outcome, record.user.username),
            *(" ".join(record.user.groups), record.operation, record.kind, record.namespace),
            *(record.name, str(record.dry_run).lower(), str(record.count)),
            " ".join(record.found_rules),
            " ".join(dict.fromkeys(each.exception for each in record.findings if each.exception)),
            " ".join(f"[{each.rule}] {each.message}" for each in record.findings),
            *(record.policy_digest, record.trace_id or ""),
        )
        yield _line(map(_as_text, cells))


def _line(cells: Iterable[str]) -> str:
    # Quoted throughout, so that a spreadsheet that splits at semicolons finds no new cell.
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


def _as_text(cell: str) -> str:
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
