"""A folder of certificate files, laid out as a `kubernetes.io/tls` Secret is mounted."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from webhook.core.model.errors import InputError
from webhook.tls.issue import CA_LIFETIME, LEAF_LIFETIME, new_authority, new_leaf

CA_CERT, TLS_CERT, TLS_KEY = "ca.crt", "tls.crt", "tls.key"


def generate(
    folder: Path, hosts: Sequence[str], lifetime: timedelta = LEAF_LIFETIME, *, force: bool = False
) -> list[Path]:
    """Write a new authority and a certificate for `hosts`. The authority's key is not kept."""
    now = datetime.now(UTC)
    authority = new_authority(now, max(CA_LIFETIME, lifetime))
    leaf = new_leaf(authority, hosts, now, lifetime)
    files = {
        folder / CA_CERT: authority.certificate_pem,
        folder / TLS_CERT: leaf.certificate_pem,
        folder / TLS_KEY: leaf.key_pem,
    }
    try:
        if not force and (existing := [path for path in files if path.exists()]):
            raise InputError(f"{existing[0]} exists. Add --force to replace it.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            write_atomically(path, content, 0o600 if path.name == TLS_KEY else 0o644)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}.") from None
    return list(files)


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader sees the old content or the new, and a key is never readable by others."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        stream.write(content)
    draft.replace(path)


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
