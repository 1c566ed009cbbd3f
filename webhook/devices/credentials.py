"""A device's password and CA, read from its namespace when they are needed."""

import asyncio
import base64
import ssl
import time
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from webhook.cluster.api import Api, ApiError
from webhook.cluster.listing import list_objects
from webhook.core.model.cvk import Connection, Device
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import quoted

# Long enough for a fleet to share one read, and short enough for a fixed Secret to count at once.
SECRET_SECONDS = 1.0


class ReadError(Exception):
    """The message is in our own words: what a device sends may hold Secret values."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Login:
    connection: Connection
    password: bytes = field(repr=False)
    # None for plain HTTP.
    tls: ssl.SSLContext | None


class Credentials:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._secrets: dict[str, tuple[float, asyncio.Future[Json | ApiError | None]]] = {}

    async def login(self, device: Device) -> Login:
        connection, tls = device.connection, None
        if connection.password_secret:
            password = await self._secret(device, connection.password_secret, "password")
        else:
            password = await self._inline_password(device)
        if connection.uses_tls:
            name = "" if connection.skips_verification else connection.ca_secret
            authority = await self._secret(device, name, "ca.crt") if name else None
            try:
                tls = _context(authority, connection.skips_verification)
            except (ssl.SSLError, ValueError):
                problem = f"ca.crt in Secret {quoted(name)} is no PEM certificate"
                raise ReadError("credentials", problem) from None
        return Login(connection, password, tls)

    async def _secret(self, device: Device, name: str, key: str) -> bytes:
        secret = await self._find(
            f"/api/v1/namespaces/{device.namespace}/secrets/{quote(name, safe='')}"
        )
        if isinstance(secret, ApiError):
            raise ReadError("credentials", f"Secret {quoted(name)} cannot be read: {secret}")
        if not (value := value_at(secret, ("data", key))):
            problem = "does not exist" if secret is None else f"has no key {key}"
            raise ReadError("credentials", f"Secret {quoted(name)} {problem}")
        return base64.b64decode(value)

    async def _find(self, path: str) -> Json | ApiError | None:
        now = time.monotonic()
        if path not in self._secrets or self._secrets[path][0] < now:
            self._secrets[path] = now + SECRET_SECONDS, asyncio.ensure_future(self._get(path))
            asyncio.get_running_loop().call_later(SECRET_SECONDS, self._secrets.pop, path, None)
        return await asyncio.shield(self._secrets[path][1])

    async def _get(self, path: str) -> Json | ApiError | None:
        try:
            return await self._api.find(path)
        except ApiError as error:
            return error

    async def _inline_password(self, device: Device) -> bytes:
        """The cache keeps no password, so the CiscoDevice is read again."""
        path = f"/apis/cisco.vk/v1alpha1/namespaces/{device.namespace}/ciscodevices"
        query = {"fieldSelector": f"metadata.name={device.name}"}
        try:
            listed = await list_objects(self._api, path, query)
        except ApiError as error:
            raise ReadError("credentials", f"its CiscoDevice cannot be read: {error}") from None
        password = value_at(listed, (0, "spec", "password"))
        if not password or not isinstance(password, str):
            raise ReadError("credentials", "it has no spec.credentialSecretRef and no password")
        return password.encode()


@lru_cache(maxsize=256)
def _context(authority: bytes | None, skips_verification: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if skips_verification:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority is None:
        context.load_default_certs()
    else:
        # As for CVK, a certificate in the Secret is trusted even if it is no root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    return context
