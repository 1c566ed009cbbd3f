"""A search by rule and outcome, where each of a write's two phases may have one of them."""

from contextlib import closing
from itertools import product

import pytest
from msgspec.structs import replace

from tests.build import workload
from tests.records import Log
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.filters import Filter
from webhook.audit.reading.lines import LogReader
from webhook.audit.reading.writes import writes
from webhook.audit.record import decode_record
from webhook.core.model.findings import Action
from webhook.core.model.request import Phase

WORST_FIRST = ["refused", "late", "warned", "allowed"]
PAIRS = list(product(WORST_FIRST[1:], WORST_FIRST))


@pytest.fixture
def archive():
    sample, log = Log(), Log()
    sample.add(workload(nodeName="sw-1"))
    record = decode_record(sample.lines[-1])
    for pair in PAIRS:
        for phase, outcome in zip((Phase.MUTATE, Phase.VALIDATE), pair, strict=True):
            action = {"refused": Action.DENY, "warned": Action.WARN}.get(outcome, Action.AUDIT)
            finding = replace(record.findings[0], rule=f"of-{phase}", action=action)
            answer = {"allowed": outcome != "refused", "late": outcome == "late"}
            name = "-".join(pair)
            log.journal.write(
                replace(record, name=name, phase=phase, findings=(finding,), **answer)
            )
    (database := Database(None)).prepare()
    with closing(Archive(database)) as made:
        add_all(database, LogReader().read_lines(log.lines))
        yield made


@pytest.mark.parametrize("phase", list(Phase))
@pytest.mark.parametrize("outcome", WORST_FIRST)
def test_a_write_has_the_worst_outcome_and_the_rules_of_both_phases(archive, phase, outcome):
    found = writes(archive, Filter(rule=f"of-{phase}", outcome=outcome), newest_first=False)
    expected = ["-".join(each) for each in PAIRS if min(each, key=WORST_FIRST.index) == outcome]
    assert [each.record.name for each in found] == expected != []
