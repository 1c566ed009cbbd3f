"""One Event for each workload that blocks an upgrade. It is kept alive, and says when that ends."""

import time
from dataclasses import replace

from webhook.adapters.cluster.api import Api
from webhook.adapters.cluster.events import Event, now_as_text, stored_events
from webhook.core.cvk.standing import Standing, as_finding
from webhook.core.model.objects import OwnerReference
from webhook.core.util.text import shown
from webhook.server.jobs.event_writer import EventWriter

BLOCKS, NO_LONGER_BLOCKS = "BlocksUpgrade", "NoLongerBlocksUpgrade"
# The API server drops an Event an hour after its last write, by default.
KEEP_ALIVE_SECONDS = 20 * 60
_TOPIC = "upgrade"

_Key = tuple[str, OwnerReference]


class BlockingEvents:
    def __init__(self, api: Api, writer: EventWriter) -> None:
        self._api = api
        self._writer = writer
        # Each with when it was last written. None until the stored ones have been read.
        self._open: dict[_Key, tuple[Event, float]] | None = None

    def forget(self) -> None:
        """Another replica leads, and may change them."""
        self._open = None

    async def update(self, standing: Standing) -> None:
        """Raises ApiError."""
        if self._open is None:
            stored = await stored_events(self._api, BLOCKS, _TOPIC)
            self._open = {(e.namespace, e.about): (e, -KEEP_ALIVE_SECONDS) for e in stored}
        current: set[_Key] = set()
        for workload in standing.blocking:
            given = standing.references[workload.owner]
            about = OwnerReference(given.api_version, given.kind, given.name, uid=given.uid)
            current.add(key := (workload.namespace, about))
            finding = as_finding(workload)
            message = f"{finding.message} Fix: {finding.fix}"
            fresh = Event(*key, _TOPIC, BLOCKS, "", count=0, since=now_as_text())
            earlier = self._open.get(key, (fresh,))[0]
            if earlier.message != message:
                self._write(replace(earlier, message=message))
        for key in self._open.keys() - current:
            namespace, about = key
            if shown(f"{about.kind} {namespace}/{about.name}") not in standing.in_doubt:
                event, message = self._open.pop(key)[0], "It no longer blocks any device's upgrade."
                self._writer.put(
                    replace(
                        event,
                        reason=NO_LONGER_BLOCKS,
                        message=message,
                        is_warning=False,
                        count=1,
                        since="",
                    )
                )

    def keep_alive(self) -> None:
        for event, written in list((self._open or {}).values()):
            if time.monotonic() - written > KEEP_ALIVE_SECONDS:
                self._write(event)

    def _write(self, event: Event) -> None:
        assert self._open is not None
        event = replace(event, count=event.count + 1)
        self._open[event.namespace, event.about] = event, time.monotonic()
        self._writer.put(event)
