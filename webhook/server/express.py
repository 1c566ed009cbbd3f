"""A short way for requests in the API server's own plain form. aiohttp would double their cost.

This parses no HTTP in general. At the first request in any other form, the connection goes to
aiohttp for good, from that request's first byte, so the two cannot disagree on where one ends.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Protocol

from webhook.model.limits import MAX_REVIEW_BYTES
from webhook.model.request import Phase
from webhook.server.call import Answerer, Call, Reply

# None of these bears on a request's length, or on what happens to its connection.
_HARMLESS = (
    rb"(?:(?:Host|User-Agent|Accept|Accept-Encoding|Content-Type|Authorization"
    rb"|Traceparent|Tracestate|Baggage): [ -~]*\r\n)*"
)
_HEAD = re.compile(
    rb"POST /(mutate|validate)(?:\?timeout=(\w+))? HTTP/1\.1\r\n"
    rb"%bContent-Length: ([1-9][0-9]{0,7})\r\n%b\r\n" % (_HARMLESS, _HARMLESS)
)
_TRACE_HEADER = re.compile(rb"\n(Trace\w+): (.*)\r")
_LONGEST_HEAD = 4096
_PHASES = {phase.encode(): phase for phase in Phase}
_REPLY = b"HTTP/1.1 %d %b\r\nContent-Type: %b\r\nContent-Length: %d\r\n%b\r\n%b"
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class Connection(Protocol):
    transport: asyncio.Transport

    def data_received(self, data: bytes) -> None: ...

    def answered(self) -> bool:
        """Says whether the connection is to stay open."""

    def hand_over(self) -> None:
        """From now on, aiohttp gets what arrives."""

    def outlived_by(self, task: asyncio.Task[Reply]) -> None: ...


class Express(asyncio.Protocol):
    def __init__(self, connection: Connection, answer: Answerer) -> None:
        self._connection = connection
        self._answer = answer
        self._create_task = asyncio.get_running_loop().create_task
        self._answering: asyncio.Task[Reply] | None = None
        # Of a request whose body is still arriving: its head, and all of it so far.
        self._head: re.Match[bytes] | None = None
        self._received = bytearray()
        # What came too early, while a request was still being answered.
        self._early = b""

    def data_received(self, data: bytes) -> None:
        if self._answering is not None:
            self._early += data
            self._connection.transport.pause_reading()
            return
        head = self._head or _HEAD.match(data, 0, _LONGEST_HEAD)
        if head is None or int(head[3]) > MAX_REVIEW_BYTES:
            self._hand_over(data)
            return
        end = head.end() + int(head[3])
        if self._head or len(data) < end:
            self._head = head
            self._received += data
            if len(self._received) < end:
                return
            data, self._head, self._received = bytes(self._received), None, bytearray()
        if len(data) > end:
            self._hand_over(data)
            return
        self._answering = self._create_task(self._answer(_call_of(head, data[head.end() :])))
        # That runs a turn later, so under load the reviews run back to back, on warm CPU caches.
        self._answering.add_done_callback(self._send)

    def pause_writing(self) -> None:
        # No one answer fills the buffer, so this caller sends requests and reads nothing.
        self._connection.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._head is not None:
            call = Call(_PHASES[self._head[1]], "", {}, b"", "incomplete")
            self._answering = self._create_task(self._answer(call))
        if self._answering is not None:
            self._connection.outlived_by(self._answering)

    def _hand_over(self, data: bytes) -> None:
        self._connection.hand_over()
        self._connection.data_received(data)

    def _send(self, task: asyncio.Task[Reply]) -> None:
        self._answering, transport = None, self._connection.transport
        if transport.is_closing() or task.cancelled():
            return
        if task.exception():
            # The event loop logs it, as the next line raises it.
            transport.abort()
        reply, stays_open = task.result(), self._connection.answered()
        transport.write(_written(reply, b"" if stays_open else b"Connection: close\r\n"))
        if not stays_open:
            transport.close()
        elif self._early:
            transport.resume_reading()
            self._hand_over(self._early)


def _call_of(head: re.Match[bytes], body: bytes) -> Call:
    headers = {}
    if b"\nTrace" in head[0]:
        found = _TRACE_HEADER.findall(head[0])
        headers = {name.decode().lower(): value.decode() for name, value in reversed(found)}
    return Call(_PHASES[head[1]], (head[2] or b"").decode(), headers, body)


def _written(reply: Reply, more_headers: bytes) -> bytes:
    status, kind, body = reply.status, reply.content_type.encode(), reply.body
    return _REPLY % (status, _PHRASES[status], kind, len(body), more_headers, body)
