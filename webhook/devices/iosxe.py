"""Two GETs of IOS-XE's RESTCONF, one after the other."""

import base64
import os
import re
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from yarl import URL

from webhook import __version__
from webhook.core.model.readings import Reading
from webhook.devices import iosxe_replies as replies
from webhook.devices.credentials import Login, ReadError

MAX_BODY_BYTES = 8 * 1024 * 1024
_HOST = re.compile(r"[A-Za-z0-9._-]+|[0-9A-Fa-f:.]+")
_MEANINGS = {
    401: ("unauthorized", "the device rejected the user name or password"),
    403: ("unauthorized", "the user lacks the privilege"),
    404: ("not-found", "RESTCONF or app hosting is off, or an app is being installed"),
}


async def read(login: Login) -> AsyncIterator[Reading]:
    """What is known after each tree. The caller sets the deadline. Raises ReadError."""
    connection = login.connection
    host = connection.address.strip("[]")
    try:
        if not _HOST.fullmatch(host):
            raise ValueError(host)
        root = URL.build(scheme="https" if login.tls else "http", host=host, port=connection.port)
    except ValueError:
        raise ReadError("connection", "spec.address is no host name or IP address") from None
    secret = base64.b64encode(connection.username.encode() + b":" + login.password).decode()
    async with (
        _connector(login) as connector,
        aiohttp.ClientSession(
            root,
            connector=connector,
            headers={
                "Authorization": f"Basic {secret}",
                "Accept": "application/yang-data+json",
                "Accept-Encoding": "identity",
                "User-Agent": f"cvk-guard/{__version__}",
            },
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Inflating a body would dodge its cap, and a proxy would see the password.
            auto_decompress=False,
            trust_env=False,
        ) as session,
    ):
        configuration = await _tree(
            session, "configuration", replies.CONFIGURATION, replies.Configuration
        )
        yield replies.reading_of(configuration, None)
        # The whole tree, because only its root says that IOx is off.
        operational = await _tree(
            session, "operational data", replies.OPERATIONAL, replies.Operational
        )
    yield replies.reading_of(configuration, operational)


@asynccontextmanager
async def _connector(login: Login) -> AsyncIterator[aiohttp.TCPConnector]:
    """Hangs up at the end. A polite TLS close would hold a silent device's session for 30 s."""
    sockets: list[socket.socket] = []

    def new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
        sockets.append(socket.socket(*address[:3]))
        return sockets[-1]

    try:
        yield aiohttp.TCPConnector(ssl=login.tls or False, limit=1, socket_factory=new_socket)
    finally:
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


async def _tree(
    session: aiohttp.ClientSession, what: str, key: str, tree: type[replies.T]
) -> replies.T:
    try:
        return replies.decode(await _get(session, f"/restconf/data/{key}"), key, tree)
    except ReadError as error:
        raise ReadError(error.cause, f"reading its {what}, {error}") from None
    except (aiohttp.ClientError, OSError, UnicodeError) as error:
        raise _in_our_words(error) from None


async def _get(session: aiohttp.ClientSession, path: str) -> bytes:
    async with session.get(path, allow_redirects=False) as response:
        status = response.status
        if 300 <= status < 400:
            raise ReadError("redirect", f"HTTP {status}: a redirect, which is never followed")
        if not 200 <= status < 300:
            cause, meaning = _MEANINGS.get(status, ("http-error", "the device gave an error"))
            raise ReadError(cause, f"HTTP {status}: {meaning}")
        too_large = ReadError("too-large", f"the reply is larger than {MAX_BODY_BYTES >> 20} MiB")
        if (response.content_length or 0) > MAX_BODY_BYTES:
            raise too_large
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
        return bytes(body)


def _in_our_words(error: Exception) -> ReadError:
    """aiohttp's own messages can quote what the device sent."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        failure = error.certificate_error
        why = failure.verify_message if isinstance(failure, ssl.SSLCertVerificationError) else ""
        return ReadError("tls", f"its certificate is not trusted: {why.rstrip('.')}")
    if isinstance(error, aiohttp.ClientSSLError):
        return ReadError("tls", "the TLS handshake failed")
    if isinstance(error, aiohttp.ClientConnectorError):
        if isinstance(error.os_error, socket.gaierror):
            return ReadError("connection", "its address does not resolve")
        why = os.strerror(error.errno).lower() if error.errno else "the connection was closed"
        return ReadError("connection", f"cannot connect: {why}")
    if isinstance(error, aiohttp.ClientResponseError):
        return ReadError("odd-reply", "the reply is not HTTP")
    return ReadError("connection", "the connection broke, and the reply is cut off")
