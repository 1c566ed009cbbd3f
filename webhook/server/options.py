"""The settings of `serve`. `cli.serve` holds their defaults and their help."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from webhook.devices.access import Access


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str
    port: int
    health_port: int
    policy: str | None
    cluster_policy: bool
    create_policy: bool
    kubeconfig: str | None
    context: str | None
    no_cluster: bool
    own_namespace: str
    cert_dir: Path | None
    cert_lifetime: timedelta
    ca_lifetime: timedelta
    client_ca: Path | None
    client_name: tuple[str, ...]
    startup_timeout: timedelta
    cache_wait: timedelta
    shutdown_delay: timedelta
    request_timeout: timedelta
    idle_timeout: timedelta
    max_connections: int
    audit_db: str | None = field(repr=False)
    audit_retention: timedelta | None
    no_audit_in_cluster: bool
    audit_flush: timedelta
    audit_key: Path | None
    scan_interval: timedelta
    no_reports: bool
    no_events: bool
    device_access: Access
    secrets_role_namespace: tuple[str, ...]
