"""One HTTP request for a review, and its reply, apart from how they travel."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from webhook.core.model.request import Phase


class Call(Struct, frozen=True):
    phase: Phase
    # The API server's `?timeout=`.
    timeout: str
    # `traceparent` and `tracestate`, at least.
    headers: Mapping[str, str]
    body: bytes
    # Why `body` is not all that was meant: it is then the start, or empty.
    cut: Literal["too-large", "incomplete"] | None = None


class Reply(Struct, frozen=True):
    body: bytes
    status: int = 200
    content_type: str = "application/json"


def error_reply(status: int, message: str) -> Reply:
    return Reply(f"{message}\n".encode(), status, "text/plain; charset=utf-8")
