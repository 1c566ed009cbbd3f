import asyncio
import json
import os

from webhook.audit.writing.log import AuditLog, Output


def note(number):
    return json.dumps({"number": number, "text": "x" * 5000}).encode() + b"\n"


def test_a_blocked_output_never_blocks_us_and_loses_only_what_it_counts():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    async def scenario():
        log, received = AuditLog(Output(writer), max_backlog_bytes=100_000), b""
        for number in range(100):
            log.write(note(number))
        assert log.backlog_bytes <= 100_000
        while received.count(b"\n") + log.dropped < 100:
            await asyncio.sleep(0.01)
            try:
                received += os.read(reader, 1 << 20)
            except BlockingIOError:
                continue
        return log.dropped, [json.loads(line)["number"] for line in received.splitlines()]

    dropped, numbers = asyncio.run(scenario())
    os.close(reader), os.close(writer)
    assert 0 < dropped < 100
    assert numbers == list(range(100 - dropped))


def test_a_closed_output_is_reported_once(caplog):
    reader, writer = os.pipe()
    os.close(reader)

    async def scenario():
        log = AuditLog(Output(writer))
        log.write(note(1))
        log.write(note(2))
        log.close()

    asyncio.run(scenario())
    os.close(writer)
    assert caplog.messages == [
        "Audit records cannot be written: Broken pipe.",
        "2 audit records could not be written before exit.",
    ]
