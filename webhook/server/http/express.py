"""A short way for requests in the API server's own plain form. aiohttp would double their cost.

This parses no HTTP in general. At the first request in any other form, the connection goes to
aiohttp for good, from that request's first byte, so the two cannot disagree on where one ends.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Protocol

from webhook.core.model.limits import MAX_REVIEW_BYTES
from webhook.core.model.request import Phase
from webhook.server.http.batcher import Batcher
from webhook.server.http.call import Call, Reply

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

    def answered(self) -> bool:
        """Says whether the connection is to stay open."""

    def hand_over(self, data: bytes) -> None:
        """aiohttp gets this, and all that follows."""


class Express(asyncio.Protocol):
    def __init__(self, connection: Connection, batcher: Batcher) -> None:
        self._connection = connection
        self._batcher = batcher
        self._is_answering = False
        # Of a request whose body is still arriving: its head, and all of it so far.
        self._head: re.Match[bytes] | None = None
        self._received = bytearray()
        # What came too early, while a request was still being answered.
        self._early = b""

    def data_received(self, data: bytes) -> None:
        if self._is_answering:
            self._early += data
            self._connection.transport.pause_reading()
            return
        head = self._head or _HEAD.match(data, 0, _LONGEST_HEAD)
        if head is None or (length := int(head[3])) > MAX_REVIEW_BYTES:
            self._connection.hand_over(data)
            return
        end = head.end() + length
        if self._head or len(data) < end:
            self._head = head
            self._received += data
            if len(self._received) < end:
                return
            data, self._head, self._received = bytes(self._received), None, bytearray()
        if len(data) > end:
            self._connection.hand_over(data)
        else:
            self._is_answering = True
            self._batcher.put(_call_of(head, data[-length:]), self._send)

    def pause_writing(self) -> None:
        # No one answer fills the buffer, so this caller sends requests and reads nothing.
        self._connection.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._head is not None:
            # No one will read the reply, but the request is counted as aiohttp's would be.
            self._batcher.put(Call(_PHASES[self._head[1]], "", {}, b"", "incomplete"), self._send)

    def _send(self, reply: Reply) -> None:
        self._is_answering, transport = False, self._connection.transport
        if transport.is_closing():
            return
        if not self._connection.answered():
            transport.write(_written(reply, b"Connection: close\r\n"))
            transport.close()
            return
        transport.write(_written(reply))
        if self._early:
            transport.resume_reading()
            self._connection.hand_over(self._early)


def _call_of(head: re.Match[bytes], body: bytes) -> Call:
    headers = {}
    if b"\nTrace" in head[0]:
        found = _TRACE_HEADER.findall(head[0])
        headers = {name.decode().lower(): value.decode() for name, value in reversed(found)}
    return Call(_PHASES[head[1]], (head[2] or b"").decode(), headers, body)


def _written(reply: Reply, more_headers: bytes = b"") -> bytes:
    status, kind, body = reply.status, reply.content_type.encode(), reply.body
    return _REPLY % (status, _PHRASES[status], kind, len(body), more_headers, body)
