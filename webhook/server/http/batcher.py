"""Answering the calls of one turn of the event loop back to back, and only then writing.

With system calls between them, each review would start on cold CPU caches.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from webhook.server.crashes import frames_of
from webhook.server.http.call import Answerer, Call, Reply, ReplyOrLater, error_reply

log = logging.getLogger(__name__)

# So that a run of slow reviews does not make the first wait for the last.
_LONGEST_HOLD_SECONDS = 0.005

Send = Callable[[Reply], None]


class Batcher:
    def __init__(self, answer: Answerer, clock: Callable[[], float] = time.monotonic) -> None:
        self._answer = answer
        self._clock = clock
        self._calls: list[tuple[Call, Send]] = []
        self._waiting: set[asyncio.Task[None]] = set()

    def put(self, call: Call, send: Send) -> None:
        if not self._calls:
            asyncio.get_running_loop().call_soon(self._work)
        self._calls.append((call, send))

    def close(self) -> None:
        """Cancels every review that still waits, so call it once the connections have closed."""
        for task in self._waiting:
            task.cancel()

    def _work(self) -> None:
        calls, self._calls = self._calls, []
        held: list[tuple[ReplyOrLater, Send]] = []
        due = self._clock() + _LONGEST_HOLD_SECONDS
        for call, send in calls:
            try:
                held.append((self._answer(call), send))
            except Exception as error:
                held.append((_crashed(error), send))
            if self._clock() > due:
                self._release(held)
                held, due = [], self._clock() + _LONGEST_HOLD_SECONDS
        self._release(held)

    def _release(self, held: list[tuple[ReplyOrLater, Send]]) -> None:
        for reply, send in held:
            if isinstance(reply, Reply):
                send(reply)
            else:
                task = asyncio.create_task(_send_later(reply, send))
                self._waiting.add(task)
                task.add_done_callback(self._waiting.discard)


async def _send_later(reply: Awaitable[Reply], send: Send) -> None:
    try:
        send(await reply)
    except Exception as error:
        send(_crashed(error))


def _crashed(error: Exception) -> Reply:
    log.error("Answering a review crashed with %s:\n%s", type(error).__name__, frames_of(error))
    return error_reply(500, "cvk-guard failed.")
