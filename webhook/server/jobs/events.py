"""The Events that owners get: for a refusal, and for as long as something blocks an upgrade."""

import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from webhook.cluster.api import Api
from webhook.cluster.events import Event, now_as_text, stored_events
from webhook.core.engine import messages
from webhook.core.kube.decode import read
from webhook.core.model.cvk import DEVICE, OPS_GROUP
from webhook.core.model.decision import Decision
from webhook.core.model.errors import FieldError
from webhook.core.model.findings import Action
from webhook.core.model.objects import ObjectMeta, OwnerReference
from webhook.core.model.paths import value_at
from webhook.core.model.request import Request
from webhook.core.model.text import shown
from webhook.server.jobs.event_writer import EventWriter

REASON = "Refused"
# Past this many in a namespace that wait to be written, the rest are one Event about it.
_MOST_WAITING = 10
_MOST_REMEMBERED = 2000
_LONGEST_PAUSE_SECONDS = 120


class RefusalEvents:
    def __init__(self, writer: EventWriter) -> None:
        self._writer = writer
        # Each replica counts in Events of its own.
        self._replica = uuid.uuid4().hex
        self._latest: dict[tuple[str, OwnerReference, str], Event] = {}

    def add(self, request: Request, decision: Decision, decision_id: str) -> None:
        namespace = request.namespace
        if request.dry_run or not namespace:
            return
        first, *_ = refusing = decision.with_action(Action.DENY)
        rules = " ".join(dict.fromkeys(f"[{each.rule}]" for each in refusing))
        message = (
            f"{messages.subject(request)} was refused by {rules}. Decision {shown(decision_id)}."
        )
        # What stands against a reload names the Pods of other namespaces.
        if request.group not in (OPS_GROUP, DEVICE[0]):
            message += f" {first.message} Fix: {first.fix}"
        message = f"{message} {messages.how_to_ask(request, decision)}".rstrip()
        key = namespace, _subject_of(request), f"{self._replica} {rules}"
        if key not in self._latest and self._writer.waiting_in(namespace) >= _MOST_WAITING:
            key = namespace, OwnerReference("v1", "Namespace", namespace), self._replica
            message = f"More writes were refused than get an Event each. The last: {message}"
        earlier = self._latest.pop(key, None) or Event(
            *key, REASON, "", count=0, since=now_as_text()
        )
        self._latest[key] = event = replace(earlier, message=message, count=earlier.count + 1)
        # A write that is retried for days need not rewrite its Event each time.
        age = datetime.now(UTC) - datetime.fromisoformat(event.since)
        self._writer.put(event, min(_LONGEST_PAUSE_SECONDS, age.total_seconds() / 4))
        if len(self._latest) > _MOST_REMEMBERED:
            del self._latest[next(iter(self._latest))]


def _subject_of(request: Request) -> OwnerReference:
    """What `kubectl describe` can show it on: the controller, where there is one."""
    meta = ObjectMeta()
    with suppress(FieldError):
        meta = read(request.object or {}, ("metadata",), ObjectMeta)
    if owner := meta.controller:
        return OwnerReference(
            shown(owner.api_version), shown(owner.kind), shown(owner.name), uid=shown(owner.uid)
        )
    version = shown(str(value_at(request.object, ("apiVersion",)) or "v1"))
    kind = "Pod" if request.kind == "Binding" else request.kind
    # Each try at a create has another uid, and each at a generated name another name.
    uid = meta.uid if request.operation == "UPDATE" or kind != request.kind else ""
    return OwnerReference(
        version, kind, shown(request.generate_name or request.object_name), uid=shown(uid)
    )


# The API server drops an Event an hour after its last write, by default.
KEEP_ALIVE_SECONDS = 20 * 60

Subject = tuple[str, OwnerReference]


class StandingEvents:
    """One for each subject, for as long as its trouble lasts. Another then takes its place."""

    def __init__(self, api: Api, writer: EventWriter, topic: str, reason: str, over: str) -> None:
        self._api = api
        self._writer = writer
        self._topic, self._reason, self._over = topic, reason, over
        # Each with when it was last written. None until the stored ones have been read.
        self._open: dict[Subject, tuple[Event, float]] | None = None

    def forget(self) -> None:
        """Another replica leads, and may change them."""
        self._open = None

    async def update(
        self, messages: dict[Subject, str], in_doubt: set[tuple[str, ...]], last_word: str
    ) -> None:
        """`in_doubt` names each that may be in trouble. Raises ApiError."""
        if self._open is None:
            stored = await stored_events(self._api, self._reason, self._topic)
            self._open = {(e.namespace, e.about): (e, -KEEP_ALIVE_SECONDS) for e in stored}
        for key, message in messages.items():
            fresh = Event(*key, self._topic, self._reason, "", count=0, since=now_as_text())
            earlier = self._open[key][0] if key in self._open else fresh
            if earlier.message != message:
                self._write(replace(earlier, message=message))
        for namespace, about in self._open.keys() - messages.keys():
            if (namespace, about.kind, about.name) not in in_doubt:
                del self._open[namespace, about]
                self._writer.put(
                    Event(namespace, about, self._topic, self._over, last_word, is_warning=False)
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
