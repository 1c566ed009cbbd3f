"""Our API client against small servers, for what a current API server cannot be made to do."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding

from webhook.cluster import listing
from webhook.cluster.api import ApiError
from webhook.cluster.connection import connect
from webhook.lab.processes import free_ports
from webhook.tls.issue import general_name, new_key, private_pem


def bare_certificate(subject, key, issuer, signer, extension):
    """With no key identifiers and no key usage, as older clusters have them."""
    now, name = datetime.now(UTC), x509.Name.from_rfc4514_string
    builder = x509.CertificateBuilder(
        name(f"CN={issuer}"), name(f"CN={subject}"), key.public_key(), 1,
        now - timedelta(days=1), now + timedelta(days=1),
    )  # fmt: skip
    signed = builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM)


@asynccontextmanager
async def api_at(folder, handle, host="127.0.0.1", *, is_trusted=True):
    ca_key, key = new_key(), new_key()
    trusted = ca_key if is_trusted else new_key()
    is_ca = x509.BasicConstraints(ca=True, path_length=None)
    (folder / "ca").write_bytes(bare_certificate("ca", trusted, "ca", trusted, is_ca))
    names = x509.SubjectAlternativeName([general_name(host)])
    (folder / "pair").write_bytes(
        bare_certificate("a", key, "ca", ca_key, names) + private_pem(key)
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "pair")
    runner, [port] = web.ServerRunner(web.Server(handle)), free_ports(1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "ca")}
    config = {
        "clusters": [{"name": "a", "cluster": cluster}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    }
    (folder / "config").write_text(json.dumps(config))
    try:
        async with connect(str(folder / "config")) as api:
            yield api
    finally:
        await runner.cleanup()


def ask(folder, handle, question=lambda api: api.find("/api"), **keys):
    async def scenario():
        async with api_at(folder, handle, **keys) as api:
            return await question(api), api

    return asyncio.run(scenario())


async def fine(_):
    return web.json_response({"a": 1})


@pytest.fixture
def strict(monkeypatch):
    """Python 3.13's default, on every Python."""
    make = ssl.create_default_context

    def strictly(*arguments, **keys):
        context = make(*arguments, **keys)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strictly)


@pytest.mark.usefixtures("strict")
def test_an_old_ca_is_accepted_and_the_chain_and_name_are_still_verified(tmp_path):
    assert ask(tmp_path, fine)[0] == {"a": 1}
    for wrong in ({"host": "other.example"}, {"is_trusted": False}):
        with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
            ask(tmp_path, fine, **wrong)


@pytest.mark.parametrize("days", [-300, 300])
def test_the_api_servers_clock_counts_when_ours_is_far_from_it(tmp_path, days):
    theirs = datetime.now(UTC) + timedelta(days=days)

    async def dated(_):
        return web.json_response({}, headers={"Date": format_datetime(theirs, usegmt=True)})

    assert abs(ask(tmp_path, dated)[1].now() - theirs) < timedelta(hours=1)


def test_a_page_that_is_too_large_is_asked_for_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_PAGE_BYTES", 5000)
    items = [{"number": n, "text": "a" * (9000 if n == 7 else 900)} for n in range(20)]

    async def paged(request):
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        metadata = {"continue": str(end) if end < len(items) else ""}
        return web.json_response({"metadata": metadata, "items": items[start:end]})

    assert ask(tmp_path, paged, lambda api: listing.list_objects(api, "/a", {}))[0] == items
