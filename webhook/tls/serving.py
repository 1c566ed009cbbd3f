"""The certificate that we serve, and reloading it from mounted files."""

import asyncio
import logging
import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from webhook.core.model.errors import InputError
from webhook.tls.folder import read_file
from webhook.tls.issue import CLOCK_SKEW

log = logging.getLogger(__name__)


class ServingCertificate:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self.context = _server_context()
        # Each handshake is handed to the newest context; open connections keep theirs.
        self.context.sni_callback = self._use_current
        self._current = self.context
        self._pair: tuple[bytes, bytes] | None = None
        self._client_ca: bytes | None = None
        self.certificate: x509.Certificate | None = None

    def load(self, chain: bytes, key: bytes) -> None:
        """Serve this pair from now on. A bad one raises InputError and changes nothing."""
        if (chain, key) == self._pair:
            return
        certificate = _checked(chain, key, self._clock())
        self._current = _context_with((chain, key), self._client_ca)
        self._pair, self.certificate = (chain, key), certificate
        expiry = certificate.not_valid_after_utc
        log.info("Serving a certificate that is valid until %s.", f"{expiry:%Y-%m-%d %H:%M:%S %Z}")

    def require_clients_of(self, client_ca: bytes) -> None:
        if client_ca != self._client_ca:
            self._current = _context_with(self._pair, client_ca)
            self._client_ca = client_ca
            # OpenSSL takes the mode from the first context, and the authorities from the last.
            self.context.verify_mode = ssl.CERT_REQUIRED

    def _use_current(
        self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object
    ) -> None:
        connection.context = self._current


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # A resumed session would outlive a change of the client CA.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    return context


def _context_with(pair: tuple[bytes, bytes] | None, client_ca: bytes | None) -> ssl.SSLContext:
    context = _server_context()
    if pair is not None:
        try:
            with _as_file(b"\n".join(pair)) as path:
                context.load_cert_chain(path)
        except ssl.SSLError as error:
            raise InputError(f"the certificate cannot be served: {error.reason}.") from None
    if client_ca is not None:
        try:
            context.load_verify_locations(cadata=client_ca.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise InputError("the client CA file holds no PEM certificate.") from None
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def _checked(chain: bytes, key: bytes, now: datetime) -> x509.Certificate:
    try:
        certificate = x509.load_pem_x509_certificates(chain)[0]
    except ValueError:
        raise InputError("tls.crt holds no PEM certificate.") from None
    try:
        public_key = load_pem_private_key(key, password=None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError("tls.key holds no unencrypted PEM private key.") from None
    if public_key != certificate.public_key():
        raise InputError("tls.key is not the key of tls.crt.")
    if certificate.not_valid_after_utc < now:
        raise InputError(f"tls.crt expired on {certificate.not_valid_after_utc:%Y-%m-%d}.")
    # Not every issuer dates its certificates back, and its clock may be a little ahead of ours.
    if (start := certificate.not_valid_before_utc) > now + CLOCK_SKEW:
        raise InputError(f"tls.crt is not valid before {start:%Y-%m-%d %H:%M} UTC.")
    return certificate


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` loads keys from paths only. Where Python can, the file is memory, and needs no disk."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("tls"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name


# Polling sees every way of replacing a file, the kubelet's symlink swap included.
POLL_SECONDS = 1.0


class MountedFiles:
    """Hands the files' contents to `load` at the start, and again whenever they change."""

    def __init__(
        self, paths: list[Path], load: Callable[..., None], on_failure: Callable[[], None]
    ) -> None:
        self._paths = paths
        self._load = load
        self._on_failure = on_failure
        self._reload()

    async def run(self) -> None:
        reported = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                self._reload()
                reported = None
            except InputError as error:
                if str(error) != reported:
                    log.error("Keeping the last good certificate. %s", error)
                    self._on_failure()
                reported = str(error)

    def _reload(self) -> None:
        contents = [read_file(path) for path in self._paths]
        try:
            self._load(*contents)
        except InputError as error:
            raise InputError(f"{self._paths[0].parent}: {error}") from None
