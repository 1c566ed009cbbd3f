"""Each line names the hash of the one before it, and checkpoints sign the chain so far.

A line ends with its own `hash`: the SHA-256 of all its bytes ahead of `,"hash"`.
"""

import base64
import hashlib
import secrets

import msgspec

from webhook.adapters.audit.keys import SigningKey
from webhook.adapters.audit.record import (
    ChainedRecord,
    CheckpointRecord,
    DecisionRecord,
    Note,
    now_as_timestamp,
)
from webhook.adapters.audit.size import as_ascii, bounded_line
from webhook.core.model.objects import Json

GENESIS = "0" * 64
CHECKPOINT_RECORDS, CHECKPOINT_SECONDS = 1000, 10

_HASH = b',"hash":"'
_encode = msgspec.json.Encoder().encode


class Chain:
    def __init__(self) -> None:
        self.stream = secrets.token_hex(8)
        self.seq = 0
        self.last_hash = GENESIS

    def line_for(self, record: ChainedRecord) -> bytes:
        if isinstance(record, DecisionRecord):
            body = bounded_line(record)
        else:
            body = as_ascii(_encode(record))
        self.seq += 1
        link = f',"stream":"{self.stream}","seq":{self.seq},"prev":"{self.last_hash}"'
        head = body[:-1] + link.encode()
        self.last_hash = hashlib.sha256(head).hexdigest()
        return b'%b%b%b"}\n' % (head, _HASH, self.last_hash.encode())

    def checkpoint(self, key: SigningKey, *, closing: bool = False) -> CheckpointRecord:
        """To be the next line."""
        time = now_as_timestamp()
        signature = key.sign(signed_text(self.stream, self.seq + 1, self.last_hash, time, closing))
        return CheckpointRecord(
            time=time,
            key_id=key.id,
            signature=base64.b64encode(signature).decode(),
            closing=closing,
        )


def signed_text(stream: object, seq: object, prev: object, time: str, closing: bool) -> bytes:
    return f"cvk-guard checkpoint 1 {stream} {seq} {prev} {time} {int(closing)}".encode()


def signed_line(note: Note, key: SigningKey) -> bytes:
    fields = msgspec.to_builtins(note) | {"keyId": key.id}
    signature = base64.b64encode(key.sign(signed_fields(fields))).decode()
    return as_ascii(_encode(fields | {"signature": signature})) + b"\n"


def signed_fields(note: Json) -> bytes:
    unsigned = {name: value for name, value in note.items() if name != "signature"}
    return b"cvk-guard note 1 " + msgspec.json.encode(unsigned, order="sorted")


def is_intact(line: bytes) -> bool:
    """Whether the line matches its own hash. It may have been spaced out or unescaped since."""
    return _matches(line) or _matches(as_ascii(_encode(msgspec.json.decode(line))))


def _matches(line: bytes) -> bool:
    head, _, tail = line.rpartition(_HASH)
    return tail == hashlib.sha256(head).hexdigest().encode() + b'"}'
