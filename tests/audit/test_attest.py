"""What `attest` makes of signed streams, and of what someone with no key has done to them."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from tests.build import DEFAULT, policy, workload
from tests.command import cvk_guard
from tests.records import Log
from webhook.audit import chain
from webhook.audit.attest.attestation import attest
from webhook.audit.attest.report import attestation_report
from webhook.audit.configmaps.keeper import Step
from webhook.audit.configmaps.selection import Run
from webhook.audit.configmaps.thinning import aged_out, in_chain_order, thinned
from webhook.audit.database import rows
from webhook.audit.database.connection import Database
from webhook.audit.database.importing import add_all
from webhook.audit.keys import SigningKey, public_keys_in
from webhook.audit.reading.archive import Archive
from webhook.audit.reading.examination import Examination
from webhook.audit.reading.lines import LogReader
from webhook.audit.record import (
    State,
    StatusRecord,
    Store,
    WitnessRecord,
    decode_record,
    timestamp,
)

KEY = SigningKey()
IGNORED = {"node-name": {"action": "ignore"}}


def at(hour):
    return datetime(2027, 1, 10, tzinfo=UTC) + timedelta(hours=hour)


def status(state, hour, since=None):
    since = at(hour if since is None else since)
    return StatusRecord(time=timestamp(at(hour)), since=since, state=state, change="changed", stores=(Store.CLUSTER,))  # fmt: skip


@pytest.fixture
def replica():
    """Takes what happens by the hour: a state, a policy, or a record."""

    def run(events, start=0, end=24, first=DEFAULT):
        clock = [at(start)]
        log = Log(first, KEY, now=lambda: clock[0])
        log.journal.stores, log.journal.serving_since = (Store.CLUSTER,), at(start)
        for hour, event in ({start: State.ON} | events).items():
            clock[0] = at(hour)
            if isinstance(event, type(DEFAULT)):
                log.journal.set_policy(event)
            else:
                log.journal.write(status(event, hour) if isinstance(event, State) else event)
            log.journal.sign()
        clock[0] = log.journal.checked_until = at(end)
        return log

    return run


def with_head(log):
    return [*log.lines, log.journal.head()]


def attested(lines, since=1, until=23, change=lambda _: None):
    (database := Database(None)).prepare()
    archive = Archive(database)
    add_all(database, LogReader().read_lines(lines))
    with database.transaction() as connection:
        change(connection)
    keys = public_keys_in(KEY.public_pem, "keys")
    examination = Examination(keys, archive.anchors(), may_start_late=True, store=Store.CLUSTER)
    for entry in archive.in_chain_order():
        examination.add(entry)
    found = examination.finish(archive, [])
    result = attest(found, at(since), at(until))
    archive.close()
    return result


def aged(lines):
    return list(aged_out(in_chain_order(list(LogReader().read_lines(lines))), KEY.public_keys, KEY))


def thin(lines):
    entries = in_chain_order(list(LogReader().read_lines(lines)))
    return list(thinned(entries, KEY.public_keys, KEY, Step([]).why_not))


def states(found):
    return [each.state for each in found.periods]


def test_a_status_that_is_not_signed_rewrites_nothing(replica):
    log = replica({5: State.OFF, 6: State.ON})
    head = log.journal.head()
    log.journal.write(status(State.ON, 24, since=0))
    assert states(attested([*log.lines, head])) == ["on", "off", "on"]


def test_nor_does_one_that_stands_among_records_that_were_left_out(replica):
    log = replica({5: State.OFF, 6: State.ON})
    kept, ours, forger = list(log.lines), log.journal.chain, chain.Chain()
    vars(forger).update(vars(ours))
    run = Run(ours.stream, ours.seq + 1, ours.last_hash, at(7), at(7))
    for _ in range(3):
        log.add(workload(nodeName="sw-1"), dry_run=True)
    run.last_seq, run.last_hash = ours.seq, ours.last_hash
    honest = [*kept, run.line(KEY), log.journal.head()]
    assert attested(honest, 7, 23).ok
    forged = forger.line_for(status(State.ON, 7, since=0))
    assert states(attested([*honest, forged])) == ["on", "off", "on"]


def test_a_changed_date_does_not_move_tampering_out_of_the_period(replica):
    lines = with_head(replica({5: State.OFF, 6: State.ON}))
    lines = [each.replace(b'"state":"off"', b'"state":"on"') for each in lines]
    lines[0] = lines[0].replace(b'"time":"2027', b'"time":"2036')
    assert attested(lines).records.verdict == "broken"


def test_the_status_that_retention_keeps_is_checked(replica):
    def prune(connection, *, edits):
        rows.prune(connection, at(8))
        if edits:
            connection.exec_driver_sql("""update cvk_guard_records set line = replace(line, '"off"', '"on"')""")  # fmt: skip

    lines = with_head(replica({5: State.OFF, 12: State.ON}))
    assert states(attested(lines, 9, 23, lambda each: prune(each, edits=False))) == ["off", "on"]
    assert attested(lines, 9, 23, lambda each: prune(each, edits=True)).records.verdict == "broken"


def test_a_clean_period_passes_once_an_earlier_stream_has_aged_out(replica):
    first = replica({}, end=3)
    first.journal.close()
    ended = with_head(first)
    witness = WitnessRecord(time=timestamp(at(3)), head=decode_record(ended[-1]))
    second = replica({3: witness}, start=2)
    summary = aged([*ended, *second.lines])
    # Aging it again changes nothing.
    summary = aged(summary)
    stored = [*summary, second.journal.head()]
    for log in ([], second.lines):
        found = attested([*stored, *log], 4, 23)
        assert (found.ok, states(found)) == (True, ["on"]), found


@pytest.mark.parametrize(
    ("match", "state"),
    [({}, "weaker"), ({"namespaces": ["*"]}, "weaker"), ({"namespaces": ["lab-*"]}, "on")],
)
def test_an_override_that_switches_a_rule_off_is_named(replica, match, state):
    found = attested(with_head(replica({5: policy(overrides=[{"match": match, "rules": IGNORED}])})), 6, 23)  # fmt: skip
    assert states(found) == [state]
    assert f"node-name is ignore for {json.dumps(match, separators=(',', ':'))}" in found.exempt


def test_an_exclusion_from_before_the_period_is_named(replica):
    narrow = policy(scope={"extraExcludeNamespaces": ["edge"]})
    assert "the namespace edge" in attested(with_head(replica({2: narrow})), 6, 23).exempt


def test_a_stricter_policy_later_on_does_not_fail_the_past(replica):
    found = attested(with_head(replica({15: DEFAULT}, first=policy(rules=IGNORED))), 1, 9)
    assert (found.ok, found.periods[0].why) == (True, ("the policy has node-name refuse nothing",))


def test_the_time_after_the_last_answered_probe_is_not_on(replica):
    log = replica({})
    log.journal.checked_until = at(20)
    assert (states(attested(with_head(log))), attested(with_head(log), 1, 20).ok) == (
        ["on", "not-covered"],
        True,
    )


def test_one_replica_in_trouble_outweighs_another_that_is_not(replica):
    lines = with_head(replica({})) + with_head(
        replica({5: State.BLIND, 6: State.ON, 8: State.UNREACHED, 9: State.ON})
    )
    assert states(attested(lines)) == ["on", "weaker", "on", "down", "on"]


def test_records_that_a_restore_lost_fail_only_the_time_until_the_next_status(replica):
    log = replica({5: State.OFF, 6: State.ON, 9: State.ON})
    lines = [each for each in with_head(log) if not at(5) <= decode_record(each).moment <= at(6)]
    assert [attested(lines, *hours).ok for hours in ((5, 6), (7, 8), (10, 23))] == [
        False,
        False,
        True,
    ]


def test_making_room_does_not_vouch_for_a_forgery(replica):
    log, forger = replica({}), chain.Chain()
    log.add(workload(nodeName="sw-1"), uid="real")
    vars(forger).update(vars(log.journal.chain))
    log.add(workload(nodeName="sw-1"), uid="hidden")
    log.journal.sign()
    # It passes for advice, so a note would take its place.
    advice = {
        "allowed": True,
        "findings": (),
        **dict.fromkeys(("stream", "seq", "prev", "hash"), UNSET),
    }
    log.lines[-2] = forger.line_for(replace(decode_record(log.lines[-2]), **advice))
    assert attested([*thin(log.lines), log.journal.head()]).records.verdict == "broken"
    # Once its time has aged out, nothing is said of that time.
    assert states(attested([*aged(log.lines), log.journal.head()])) == ["not-covered"]


def test_a_period_with_no_records_is_not_said_to_have_whole_ones(replica):
    lines = with_head(replica({}, start=10))
    assert "whole and signed" in attested(lines, 11, 12).summary
    before = attested(lines, 1, 2)
    assert (before.ok, "whole and signed" in before.summary) == (False, False)
    assert attested([]).records.summary == "There are no records to check."


def test_the_report_names_each_list_that_is_empty(replica):
    found = attested(with_head(replica({2: policy(scope={"extraExcludeNamespaces": ["edge"]})})))
    sections = {e.heading: e for e in attestation_report(found, "a log", []).sections}
    assert [each.text for each in sections["The records have none of these"].entries] == [
        "Changes of which writes Kubernetes sends to the guard",
        "Exceptions that teams asked for",
        "Exceptions used",
        "Overrides used",
    ]
    assert "Changes of the policy" in sections
    assert found.exempt.count("the namespace kube-system") == 1


def test_a_saved_log_is_attested_up_to_its_own_end(replica, tmp_path):
    (tmp_path / "audit.log").write_bytes(b"".join(with_head(replica({}, start=-9000, end=-8990))))
    (tmp_path / "key.pem").write_text(KEY.public_pem)
    given = "--from", tmp_path / "audit.log", "--public-key", tmp_path / "key.pem", "-o", "json"
    result = cvk_guard("audit", "attest", *given)
    found = json.loads(result.stdout)
    assert (result.returncode, datetime.fromisoformat(found["until"])) == (0, at(-8990)), found
