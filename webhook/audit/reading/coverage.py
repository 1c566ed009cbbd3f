"""Why the answer to a filter may lack decisions that were made."""

from collections import Counter
from collections.abc import Iterator

from webhook.audit.reading.archive import Archive
from webhook.audit.reading.filters import ANY, Filter
from webhook.audit.record import Omission, timestamp
from webhook.core.model.text import counted, did_you_mean, quoted, some_of

_WHY = {
    Omission.NOISY_CALLER: "to keep room for other callers",
    Omission.BACKLOG_FULL: "which came faster than it could take them",
}


def warnings(archive: Archive, wanted: Filter) -> Iterator[str]:
    for key, name, known in archive.instead_of_unmatched(wanted):
        yield f"No recorded decision has the {key} {quoted(name)}.{did_you_mean(name, known)}"
    span, asked = archive.span(), wanted.since or wanted.until
    if span and asked and asked < span[0]:
        start = timestamp(span[0])
        yield f"The records start only at {start}, so they say nothing of the time before."
    if span and wanted.since and wanted.since > span[1]:
        yield f"The records end at {timestamp(span[1])}, before the range starts."
    aged = archive.omissions(Omission.AGED_OUT)
    if aged and not (span and wanted.since and wanted.since >= span[0]):
        whose = _whose([each.users for each in aged])
        yield f"Older records have aged out of the cluster's store{whose}."
    yield from left_out(archive, wanted)


def unknown_names(archive: Archive, wanted: Filter) -> Iterator[str]:
    for rule in filter(None, (wanted.rule, wanted.refused_by)):
        if rule not in (known := archive.rule_ids()):
            yield f"No recorded policy has the rule {quoted(rule)}.{did_you_mean(rule, known)}"
    if (name := wanted.exception) and name not in (ANY, *(known := archive.exception_names())):
        yield f"No recorded policy has the exception {quoted(name)}.{did_you_mean(name, known)}"


def left_out(archive: Archive, wanted: Filter) -> Iterator[str]:
    for reason, why in _WHY.items():
        notes = [
            each
            for each in archive.omissions(reason)
            if Omission.AGED_OUT not in each.reasons
            and (wanted.since or each.moment) <= each.moment
            and each.since <= (wanted.until or each.since)
        ]
        if count := sum(each.reasons[reason] for each in notes):
            whose = _whose([each.users for each in notes])
            yield f"The cluster's store left out {counted(count, 'record')}, {why}{whose}."


def _whose(counts: list[dict[str, int]]) -> str:
    users = sum(map(Counter, counts), Counter[str]())
    named = [f"{count} of {user}" for user, count in users.most_common()]
    return f": {some_of(named, 3)}" if named else ""
