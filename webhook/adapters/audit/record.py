"""The three kinds of audit record. Fields may be added with a default, and never changed."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from webhook.core.model.facts import Facts
from webhook.core.model.findings import Action, Finding, Unchecked
from webhook.core.model.objects import Json, Record
from webhook.core.model.request import Phase, User

VERSION = 1
OUTCOMES = ("refused", "warned", "allowed")


class _Chained(Record, frozen=True, kw_only=True, tag_field="type"):
    version: Literal[1] = 1
    time: str
    # The chain fills these in. One process writes one stream.
    stream: str | msgspec.UnsetType = msgspec.UNSET
    seq: int | msgspec.UnsetType = msgspec.UNSET
    prev: str | msgspec.UnsetType = msgspec.UNSET
    hash: str | msgspec.UnsetType = msgspec.UNSET


class DecisionRecord(_Chained, frozen=True, kw_only=True, tag="decision"):
    """One answer to the API server."""

    id: str
    trace_id: str | None
    span_id: str | None = None
    user: User
    phase: Phase = Phase.VALIDATE
    operation: str
    group: str = ""
    kind: str
    resource: str = ""
    subresource: str = ""
    namespace: str
    name: str
    dry_run: bool
    field_managers: tuple[str, ...] = ()
    allowed: bool
    scope: str = ""
    policy_digest: str
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    patch: tuple[Json, ...] = ()
    # How many answers this record stands for, and the id of the first one that they repeat.
    count: int = 1
    repeats: str | None = None
    rules: dict[str, str] = {}
    facts: Facts | None = None
    left_out: tuple[str, ...] = ()
    object: Any = None
    old_object: Any = None

    @property
    def outcome(self) -> str:
        if not self.allowed:
            return "refused"
        return "warned" if any(each.action is Action.WARN for each in self.findings) else "allowed"

    @property
    def subject(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}".strip()

    @property
    def found_rules(self) -> list[str]:
        return list(dict.fromkeys(finding.rule for finding in self.findings))


class PolicyRecord(_Chained, frozen=True, kw_only=True, tag="policy"):
    """The policy in force, with its defaults filled in."""

    policy_digest: str
    release: str
    own_namespace: str
    spec: Json


class CheckpointRecord(_Chained, frozen=True, kw_only=True, tag="checkpoint"):
    """A signature over the stream so far."""

    key_id: str
    signature: str
    # True when the process ended in good order, so that nothing follows.
    closing: bool


AnyRecord = DecisionRecord | PolicyRecord | CheckpointRecord
decode_record = msgspec.json.Decoder(AnyRecord).decode


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat("T", "milliseconds")[:23] + "Z"


def record_schema() -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "cvk-guard audit record",
        **msgspec.json.schema(AnyRecord),
    }
