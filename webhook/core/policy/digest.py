"""What names a policy in records and metrics."""

import hashlib

import msgspec

from webhook.core.model.objects import Json


def digest_of(resolved_spec: Json) -> str:
    canonical = msgspec.json.encode(resolved_spec, order="sorted")
    return f"sha256:{hashlib.sha256(canonical).hexdigest()}"
