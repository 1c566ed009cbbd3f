"""Decisions as CSV, one at a time."""

import csv
from collections.abc import Iterable
from typing import TextIO

from webhook.adapters.audit.record import DecisionRecord
from webhook.core.util.text import printable

_COLUMNS = (
    *("time", "id", "outcome", "user", "groups", "operation", "kind", "namespace", "name"),
    *("dryRun", "count", "rules", "exceptions", "messages", "policyDigest", "traceId"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_csv(records: Iterable[DecisionRecord], output: TextIO) -> None:
    # Quoted throughout, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for record in records:
        cells = (
            *(record.time, record.id, record.outcome, record.user.username),
            *(" ".join(record.user.groups), record.operation, record.kind, record.namespace),
            *(record.name, str(record.dry_run).lower(), str(record.count)),
            " ".join(record.found_rules),
            " ".join(dict.fromkeys(each.exception for each in record.findings if each.exception)),
            " ".join(f"[{each.rule}] {each.message}" for each in record.findings),
            *(record.policy_digest, record.trace_id or ""),
        )
        writer.writerow(map(_as_text, cells))


def _as_text(cell: str) -> str:
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
