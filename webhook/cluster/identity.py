"""Who we are to the API server: a kubeconfig's user, with a token that is kept fresh."""

import asyncio
import base64
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from webhook.cluster.exec_plugin import Credential, run_plugin
from webhook.cluster.kubeconfig import Context, KubeconfigError
from webhook.core.model.objects import Json
from webhook.core.model.paths import value_at
from webhook.core.model.text import quoted

# With any of these, kubectl runs no plugin.
_STATIC = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")
# Every watch gets its 401 at once, and one new token serves them all.
_LEAST_LIFE = timedelta(seconds=1)


class Identity:
    def __init__(self, context: Context) -> None:
        self._context = context
        # kubectl sends no credential in the clear.
        self._user = context.user if context.cluster["server"].startswith("https://") else {}
        self._uses_plugin = "exec" in self._user and self._user.keys().isdisjoint(_STATIC)
        self._credential: Credential | None = None
        self._obtained = datetime.now(UTC)
        self._asking = asyncio.Lock()
        provider = value_at(self._user, ("auth-provider", "name"))
        if provider not in (None, "oidc"):
            raise KubeconfigError(f"auth-provider {quoted(str(provider))} is not supported")

    async def for_the_client(self) -> Json:
        """The user's entry, with only what the client reads as kubectl does."""
        user = {
            key: e for key, e in self._user.items() if key not in ("exec", "tokenFile", "token")
        }
        if token := await self.token():
            user["token"] = token
        if (given := self._credential) and given.client_certificate_data:
            user["client-certificate-data"] = _encoded(given.client_certificate_data)
            user["client-key-data"] = _encoded(given.client_key_data)
        return user

    async def token(self) -> str:
        if self._uses_plugin:
            return _checked((await self._plugin_credential()).token, "exec")
        if file := self._user.get("tokenFile"):
            try:
                return _checked(Path(file).read_text("ascii", "replace"), "tokenFile")  # noqa: ASYNC240
            except OSError as error:
                if "token" not in self._user:
                    raise KubeconfigError(f"tokenFile cannot be read: {error.strerror}") from None
        return _checked(str(self._user["token"]), "token") if "token" in self._user else ""

    def was_refused(self) -> None:
        """After a 401, the plugin is asked again."""
        is_a_token = self._credential and not self._credential.client_certificate_data
        if is_a_token and datetime.now(UTC) - self._obtained > _LEAST_LIFE:
            self._credential = None

    async def _plugin_credential(self) -> Credential:
        async with self._asking:
            held, now = self._credential, datetime.now(UTC)
            expires = held.expiration_timestamp if held else None
            if held and (expires is None or now < max(expires, self._obtained + _LEAST_LIFE)):
                return held
            if held and held.client_certificate_data:
                raise KubeconfigError("the certificate from exec has expired. Start again")
            self._credential = await run_plugin(self._context)
            self._obtained = datetime.now(UTC)
            return self._credential


def impersonation_headers(user: Json) -> dict[str, str]:
    given = {
        "as": ("Impersonate-User", user.get("as")),
        "as-uid": ("Impersonate-Uid", user.get("as-uid")),
        "as-groups": ("Impersonate-Group", user.get("as-groups")),
        **{
            f"as-user-extra.{key}": (f"Impersonate-Extra-{quote(key, safe='')}", values)
            for key, values in user.get("as-user-extra", {}).items()
        },
    }
    headers = {}
    for key, (header, value) in given.items():
        values = value if isinstance(value, list) else [value]
        if len(values) > 1:
            # The client sends each header once.
            raise KubeconfigError(f"{key} has {len(values)} entries, and only one is supported")
        if any(values):
            headers[header] = _checked(str(values[0]), key)
    return headers


def _checked(text: str, key: str) -> str:
    """As a header's value."""
    text = text.strip()
    if not text.isprintable() or (key == "tokenFile" and not text):
        raise KubeconfigError(f"{key} gives {'more than one line' if text else 'no token'}")
    return text


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
