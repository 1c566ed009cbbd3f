"""The ConfigMaps that hold the records. They are filled in turn, and the oldest is used again.

Each write names the version that it builds on, so replicas can share them with no lock.
"""

import asyncio
import base64
import gzip
import io
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from webhook.audit.configmaps.aging import summary_of
from webhook.audit.keys import SigningKey
from webhook.audit.reading.lines import Entry, LogReader
from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NamedObject
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at

NAMES = tuple(f"cvk-guard-audit-{slot:02}" for slot in range(32))
SEGMENT_BYTES = 256 * 1024
# From this segment on, room is shared out between callers.
FIRST_SCARCE = len(NAMES) - 3
# A smaller batch compresses badly by itself.
_SMALL_BATCH_BYTES = 8 * 1024
_RECORDS, _EARLIER = "records.jsonl.gz", "earlier.jsonl.gz"
_DAMAGE = (OSError, EOFError, zlib.error)


@dataclass(frozen=True)
class Segment:
    name: str
    version: str
    # Counts up for ever. Its remainder picks the ConfigMap.
    number: int
    is_full: bool
    records: bytes
    # The summary of all that had aged out when this segment was begun.
    earlier: bytes

    def entries(self, damage: list[str]) -> Iterator[Entry]:
        """As many as can be read."""
        for packed in (self.earlier, self.records):
            try:
                with gzip.open(io.BytesIO(packed)) as stream:
                    yield from LogReader().read_stream(stream)
            except _DAMAGE:
                damage.append(f"ConfigMap {self.name} is damaged.")


class Segments:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.collection = f"/api/v1/namespaces/{namespace}/configmaps"
        self._number: int | None = None
        self._earlier = b""

    @property
    def is_scarce(self) -> bool:
        return (self._number or 0) >= FIRST_SCARCE

    async def read_all(self) -> list[Segment]:
        """The oldest first. Raises ApiError."""
        for _ in range(3):
            found = list(filter(None, await asyncio.gather(*map(self._read, NAMES))))
            # With two open ones, a writer moved on between our reads.
            if sum(not each.is_full for each in found) < 2:
                break
        return sorted(found, key=lambda each: each.number)

    async def find_the_end(self) -> None:
        """Raises ApiError."""
        if self._number is None:
            newest = 0
            for name in NAMES:
                if (segment := await self._read(name)) and segment.number >= newest:
                    newest, self._earlier = segment.number, segment.earlier
            self._number = newest

    async def append(self, packed: bytes, key: SigningKey) -> None:
        """`packed` is whole lines, in gzip. Raises ApiError."""
        await self.find_the_end()
        while True:
            try:
                if await self._try_to_append(packed, key):
                    return
            except ApiError as error:
                if error.status != 409:
                    raise

    async def _try_to_append(self, packed: bytes, key: SigningKey) -> bool:
        number = self._number or 0
        name = NAMES[number % len(NAMES)]
        segment = await self._read(name)
        if segment is None:
            await NamedObject(self._api, self.collection, name).create({"number": str(number)})
            return False
        if segment.number < number:
            earlier = await asyncio.to_thread(_aged, self._earlier, segment, key)
            segment = replace(segment, number=number, is_full=False, records=b"", earlier=earlier)
        self._number = segment.number + segment.is_full
        self._earlier = segment.earlier or self._earlier
        if segment.is_full:
            return False
        try:
            records = await asyncio.to_thread(_joined, segment.records, packed)
        except _DAMAGE:
            await self._write(replace(segment, is_full=True))
            return False
        await self._write(replace(segment, records=records, is_full=len(records) >= SEGMENT_BYTES))
        return True

    async def _read(self, name: str) -> Segment | None:
        raw = await self._api.find(f"{self.collection}/{name}")
        return None if raw is None else _segment(name, raw)

    async def _write(self, segment: Segment) -> None:
        files = {_RECORDS: segment.records, _EARLIER: segment.earlier}
        patch = {
            "metadata": {"resourceVersion": segment.version},
            "data": {"number": str(segment.number), "full": str(segment.is_full).lower()},
            "binaryData": {name: base64.b64encode(e).decode() or None for name, e in files.items()},
        }
        await self._api.merge(f"{self.collection}/{segment.name}", patch)


def _segment(name: str, raw: Json) -> Segment:
    number = value_at(raw, ("data", "number")) or ""
    slot = NAMES.index(name)
    is_sound = number.isdecimal() and len(number) < 18 and int(number) % len(NAMES) == slot
    return Segment(
        name,
        raw["metadata"]["resourceVersion"],
        int(number) if is_sound else slot,
        value_at(raw, ("data", "full")) == "true",
        *(base64.b64decode(value_at(raw, ("binaryData", e)) or "") for e in (_RECORDS, _EARLIER)),
    )


def _joined(records: bytes, batch: bytes) -> bytes:
    """Raises if the records are damaged, since that would hide the batch behind them."""
    with gzip.open(io.BytesIO(records + batch)) as plain:
        if len(batch) >= _SMALL_BATCH_BYTES:
            plain.seek(0, io.SEEK_END)
            return records + batch
        with gzip.open(result := io.BytesIO(), "wb", 6) as packing:
            shutil.copyfileobj(plain, packing)
    return result.getvalue()


def _aged(earlier: bytes, segment: Segment, key: SigningKey) -> bytes:
    """Damage then shows as missing records."""
    return gzip.compress(summary_of(replace(segment, earlier=earlier).entries([]), key))


HEADS = "cvk-guard-audit-heads"


class Heads:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.object = NamedObject(api, f"/api/v1/namespaces/{namespace}/configmaps", HEADS)

    async def publish(self, by_stream: dict[str, str | None]) -> None:
        """None removes a stream. Raises ApiError."""
        try:
            await self._api.merge(self.object.path, {"data": by_stream})
        except ApiError as error:
            if error.status != 404:
                raise
            await self.object.create({})
            await self._api.merge(self.object.path, {"data": by_stream})

    async def read(self) -> list[Entry]:
        """Raises ApiError."""
        return list(notes_in(await self._api.find(self.object.path)))


def notes_in(config_map: Json | None) -> Iterator[Entry]:
    """A head may follow the note for the records that were last left out."""
    for text in (value_at(config_map, ("data",)) or {}).values():
        yield from LogReader().read_lines(text.encode().splitlines())
