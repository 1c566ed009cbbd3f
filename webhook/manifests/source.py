"""Bytes to text, however an editor or a shell saved them."""

import codecs
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

from webhook.core.model.errors import FileError

MAX_FILE_BYTES = 64 * 1024 * 1024
_USUAL_BYTES = 64 * 1024
STDIN = "-"

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

_WRITTEN = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


def read_text(path: str) -> str:
    try:
        if path == STDIN:
            return _read(sys.stdin.buffer, path)
        with Path(path).open("rb") as stream:
            return _read(stream, path)
    except OSError as error:
        raise FileError(path, None, f"cannot be read: {error.strerror}.") from None


def rewrite(path: str, text: str) -> None:
    """In the file's own encoding and mode. A failure leaves the old content whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.cvk-guard")
    try:
        with target.open("r+b") as stream:
            head = stream.read(4)
        encoding = next((each for each in _WRITTEN if head.startswith("\ufeff".encode(each))), None)
        draft.touch(0o600)
        draft.write_bytes(f"\ufeff{text}".encode(encoding) if encoding else text.encode())
        draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise FileError(path, None, f"cannot be written: {error.strerror}.") from None


def _read(stream: BinaryIO, name: str) -> str:
    # Asking for the limit at once would allocate that much for every small file.
    data = stream.read(_USUAL_BYTES)
    if len(data) == _USUAL_BYTES:
        data += stream.read(MAX_FILE_BYTES + 1 - _USUAL_BYTES)
    if len(data) > MAX_FILE_BYTES:
        raise FileError(name, None, f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    encoding = next((each for mark, each in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(
            name, line, f"is not valid {encoding.upper()}. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise FileError(
            name, None, "is binary, or UTF-16 with no byte order mark. Save it as UTF-8."
        )
    # Files joined with `cat` keep a mark at the start of each part.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def is_excluded(patterns: Iterable[str], path: str) -> bool:
    """A pattern may match any run of the path's parts, so a folder's name covers all below it."""
    for given in patterns:
        pattern = os.path.normpath(given).removeprefix("**/")
        whole = os.path.abspath(path) if os.path.isabs(pattern) else os.path.normpath(path)
        if fnmatchcase(f"/{whole}/", f"*/{pattern}/*"):
            return True
    return False
