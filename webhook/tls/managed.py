"""Certificates that look after themselves, through a Secret that all replicas share.

There is no leader. Every write has a precondition, and whoever loses adopts the winner's result.
"""

import asyncio
import base64
import logging
from collections.abc import Callable
from datetime import datetime

from cryptography import x509

from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NamedObject, Notifier
from webhook.cluster.registration import Registration
from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.policy.resource import settings_of
from webhook.tls.material import (
    Material,
    Terms,
    can_serve,
    certificates_in,
    first_material,
    is_issued_by,
    next_step,
    read_material,
)
from webhook.tls.serving import ServingCertificate

log = logging.getLogger(__name__)

SECRET_NAME = "cvk-guard-certs"
_PAUSE_SECONDS = 0.1


class ManagedCertificates:
    def __init__(
        self,
        api: Api,
        registration: Registration,
        serving: ServingCertificate,
        namespace: str,
        terms: Terms,
        on_failure: Callable[[], None],
    ) -> None:
        self._api = api
        self._registration = registration
        self._serving = serving
        self._terms = terms
        self._on_failure = on_failure
        self._notifier = Notifier()
        self._last_good: Material | None = None
        self._rejected: x509.Certificate | None = None
        # Since when we have seen each authority in every bundle.
        self._trusted_since: dict[x509.Certificate, datetime] = {}
        self.secret = NamedObject(api, f"/api/v1/namespaces/{namespace}/secrets", SECRET_NAME)
        self._is_trusted = False
        self._failure: str | None = None
        for followed in (self.secret, *registration.objects):
            followed.notifiers.append(self._notifier)

    @property
    def problem(self) -> str | None:
        """Why this replica has no certificate that the API server trusts."""
        cause = self.secret.problem or self._registration.problem or self._failure
        return (
            None if self._is_trusted else f"there is no trusted certificate: {cause or 'not yet'}"
        )

    async def run(self) -> None:
        tick = min(1, self._terms.settle.total_seconds() / 2)
        while True:
            try:
                if self.secret.problem or self._registration.problem:
                    self._trusted_since.clear()
                else:
                    await self._reconcile(self._api.now())
                    self._failure = None
            except (ApiError, InputError) as error:
                self._report(error)
            await self._notifier.wait(tick)
            # Someone else may be writing the bundle too. That must not become a race at full speed.
            await asyncio.sleep(_PAUSE_SECONDS)

    def _report(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.status == 409:
            return  # Another replica was first. The watch brings its result.
        self._on_failure()
        if str(error) != self._failure:
            log.error("Cannot keep the certificates in Secret %s: %s", SECRET_NAME, error)
        self._failure = str(error)

    async def _reconcile(self, now: datetime) -> None:
        secret = self.secret.raw
        material = _material_in(secret)
        if material is None:
            trusted = (ca for pem in self._registration.bundles() for ca in certificates_in(pem))
            # Restoring what we serve changes nothing for the API server.
            restored = self._last_good or first_material(self._terms, trusted, now)
            await self._store(
                "the known certificates" if self._last_good else "a new CA", restored, secret
            )
            return
        is_settled = False
        if can_serve(material, now):
            self._last_good = material
            settled = self._settled_authorities(material, now)
            # First, so that a renewal that keeps failing stops neither a start nor a repair.
            self._serve(material, settled)
            await self._publish(material)
            is_settled = material.authority.certificate in settled
        elif material.leaf.certificate != self._rejected:
            self._rejected = material.leaf.certificate
            self._on_failure()
            log.warning("The certificate in Secret %s is not valid now.", SECRET_NAME)
        if step := next_step(material, self._terms, now, authority_is_settled=is_settled):
            await self._store(*step, secret)

    def _settled_authorities(self, material: Material, now: datetime) -> list[x509.Certificate]:
        bundles = [certificates_in(pem) for pem in set(self._registration.bundles())]
        self._trusted_since = {
            authority: self._trusted_since.get(authority, now)
            for authority in (material.authority.certificate, *material.retiring)
            if all(authority in bundle for bundle in bundles)
        }
        cut_off = now - self._terms.settle
        return [authority for authority, since in self._trusted_since.items() if since <= cut_off]

    def _serve(self, material: Material, settled: list[x509.Certificate]) -> None:
        current, leaf = self._serving.certificate, material.leaf
        has_a_working_one = current is not None and is_issued_by(current, self._trusted_since)
        if not has_a_working_one or is_issued_by(leaf.certificate, settled):
            self._serving.load(leaf.certificate_pem, leaf.key_pem)
        trusted = has_a_working_one or is_issued_by(leaf.certificate, self._trusted_since)
        self._is_trusted = trusted

    async def _publish(self, material: Material) -> None:
        for path, configuration in self._registration.configurations.items():
            settings = settings_of(configuration)
            if settings and settings.tls_mode != "selfManaged":
                continue  # The chart has moved on, and this replica is about to be replaced.
            if all(
                bundle == material.bundle
                for _, bundle in self._registration.bundles_of(configuration)
            ):
                continue
            # Our watch of the Secret may lag, and must not undo a newer replica's bundle.
            latest = _material_in(await self._api.find(self.secret.path))
            if latest is None or latest.bundle != material.bundle:
                return
            await self._registration.write_bundle(path, configuration, material.bundle)
            log.info("Wrote the caBundle of %s.", path.split("/", 4)[4])

    async def _store(self, what: str, material: Material, secret: Json | None) -> None:
        data = {name: base64.b64encode(pem).decode() for name, pem in material.files().items()}
        if secret is None:
            await self.secret.create(data)
        else:
            patch = {
                "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
                "data": data,
            }
            await self._api.call(
                "PATCH", self.secret.path, None, patch, "application/merge-patch+json"
            )
        log.info("Stored %s in Secret %s.", what, SECRET_NAME)


def _material_in(secret: Json | None) -> Material | None:
    data = (secret or {}).get("data") or {}
    return read_material({name: base64.b64decode(text) for name, text in data.items()})
