"""Which devices may be asked."""

from dataclasses import dataclass

from webhook.core.model.cvk import Device
from webhook.core.model.text import quoted


@dataclass(frozen=True)
class Access:
    """Whoever may edit a CiscoDevice picks a Secret and where it is sent. Hence the list."""

    namespaces: frozenset[str] = frozenset()
    allow_plain_http: bool = False
    allow_unverified_tls: bool = False
    # Where CVK's administrator policy is. The empty string is every namespace, and None the usual.
    cvk_namespace: str | None = None

    def obstacle(self, device: Device) -> str | None:
        """Why the device may not be asked, with the way to change that."""
        connection = device.connection
        if device.namespace not in self.namespaces:
            return (
                f"namespace {quoted(device.namespace)} is not in the chart's devices.namespaces "
                "(--device-namespace)"
            )
        if not connection.uses_tls and not self.allow_plain_http:
            return (
                "its password would travel in the clear; set spec.tls.enabled, or the chart's "
                "devices.allowPlainHttp (--device-allow-plain-http)"
            )
        if connection.uses_tls and connection.skips_verification and not self.allow_unverified_tls:
            return (
                "it skips TLS verification; set spec.tls.caSecretRef, or the chart's "
                "devices.allowUnverifiedTls (--device-allow-unverified-tls)"
            )
        if connection.needs_worker_files:
            return "its spec.tls names files inside CVK's worker; use spec.tls.caSecretRef"
        return None
