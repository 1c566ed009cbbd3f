"""The listener's TLS context, whose certificate can change while it serves."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from webhook.model.errors import InputError


class ServingCertificate:
    def __init__(self) -> None:
        self.context = _server_context()
        # Each handshake is handed to the newest context; open connections keep theirs.
        self.context.sni_callback = self._use_current
        self._current = self.context
        self._loaded: tuple[bytes, bytes, bytes | None] | None = None
        self.certificate: x509.Certificate | None = None

    def load(self, chain: bytes, key: bytes, client_ca: bytes | None = None) -> bool:
        """Serve this pair from now on, and say whether it is new. A bad one changes nothing."""
        if (chain, key, client_ca) == self._loaded:
            return False
        certificate = _checked(chain, key)
        context = _server_context()
        try:
            with _as_file(chain + b"\n" + key) as path:
                context.load_cert_chain(path)
        except ssl.SSLError as error:
            raise InputError(f"the certificate cannot be served: {error.reason}.") from None
        if client_ca is not None:
            _trust_clients(context, client_ca)
            # OpenSSL takes the mode from the first context, and the authorities from the last.
            self.context.verify_mode = ssl.CERT_REQUIRED
        self._current, self._loaded = context, (chain, key, client_ca)
        self.certificate = certificate
        return True

    def _use_current(
        self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object
    ) -> None:
        connection.context = self._current


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def _trust_clients(context: ssl.SSLContext, client_ca: bytes) -> None:
    try:
        context.load_verify_locations(cadata=client_ca.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise InputError("the client CA file holds no PEM certificate.") from None
    context.verify_mode = ssl.CERT_REQUIRED


def _checked(chain: bytes, key: bytes) -> x509.Certificate:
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
    if certificate.not_valid_after_utc < datetime.now(UTC):
        raise InputError(f"tls.crt expired on {certificate.not_valid_after_utc:%Y-%m-%d}.")
    return certificate


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` loads keys from paths only. On Linux the file is memory, so no disk is needed."""
    if sys.platform == "linux":
        with open(os.memfd_create("tls"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
