"""Keeping a decision's record under a hard limit, so that a few cannot fill the backlog."""

import json

import msgspec
from msgspec.structs import replace

from webhook.adapters.audit.record import DecisionRecord
from webhook.core.model.findings import Finding, Unchecked, strongest
from webhook.core.model.request import User
from webhook.core.util.text import clipped

# For a whole line, whose link to the chain takes under 256 bytes.
MAX_RECORD_BYTES = 256 * 1024
WHOLE_OBJECT, DETAILS = "object", "details"

_ROOM = MAX_RECORD_BYTES - 256
_TEXT_FIELDS = ("id", "operation", "group", "kind", "resource", "subresource", "namespace", "name")
_encode = msgspec.json.Encoder().encode


def bounded_line(record: DecisionRecord) -> bytes:
    """Its objects and facts go first. Who asked, the verdict and each rule's outcome stay."""
    if line := _if_it_fits(record):
        return line
    record = replace(record, object=None, old_object=None, facts=None, left_out=(WHOLE_OBJECT,))
    line, most = _if_it_fits(record), 1024
    while line is None:
        line, most = _if_it_fits(_shortened(record, most)), most // 2
    return line


def as_ascii(line: bytes) -> bytes:
    # Some readers break lines at U+2028, and some terminals obey U+009B.
    if line.isascii():
        return line
    return json.dumps(json.loads(line), separators=(",", ":")).encode()


def _if_it_fits(record: DecisionRecord) -> bytes | None:
    line = _encode(record)
    return line if len(line) <= _ROOM and len(line := as_ascii(line)) <= _ROOM else None


def _shortened(record: DecisionRecord, most: int) -> DecisionRecord:
    """With one finding for each rule, and no text or list longer than `most`."""
    groups = tuple(clipped(each, most) for each in record.user.groups[: most // 8])
    unchecked = {each.rule: each.reason for each in record.unchecked}
    return replace(
        record,
        **{name: clipped(getattr(record, name), max(most, 253)) for name in _TEXT_FIELDS},
        user=User(clipped(record.user.username, max(most, 253)), groups),
        findings=tuple(_summary(e, record, most) for e in strongest(record.findings).values()),
        unchecked=tuple(Unchecked(rule, clipped(why, most)) for rule, why in unchecked.items()),
        left_out=(DETAILS, WHOLE_OBJECT),
    )


def _summary(finding: Finding, record: DecisionRecord, most: int) -> Finding:
    texts = {name: clipped(getattr(finding, name), most) for name in ("path", "message", "fix")}
    count = sum(each.count for each in record.findings if each.rule == finding.rule)
    return replace(finding, **texts, count=count)
