"""Talking to a real `cvk-guard serve` process over TLS."""

import json
import ssl
from contextlib import closing
from http.client import HTTPSConnection

from cryptography import x509
from prometheus_client.parser import text_string_to_metric_families

from tests.build import review_body


def connect(server, ca_file, **keys):
    context = keys.pop("context", None) or ssl.create_default_context(cafile=ca_file)
    return closing(HTTPSConnection(server.host, server.port, context=context, timeout=60, **keys))


def post(server, ca_file, body, path="/validate", headers=None, **keys):
    with connect(server, ca_file, **keys) as link:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        link.request("POST", f"{path}?timeout=5s", data, headers or {})
        response = link.getresponse()
        return response.status, response.read().decode()


def ask(server, ca_file, manifest, path="/validate", headers=None, **fields):
    status, text = post(server, ca_file, review_body(manifest, **fields), path, headers)
    assert status == 200, text
    return json.loads(text)["response"]


def metric(server, name, **labels):
    lines = (each for each in server.get("/metrics")[1].splitlines() if name in each)
    families = text_string_to_metric_families("\n".join(lines))
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"cvk_guard_{name}" and labels.items() <= sample.labels.items()
    )


def records(server):
    lines = map(json.loads, server.child.output.read_text().splitlines())
    return [record for record in lines if record["type"] == "decision"]


def served_certificate(server):
    pem = ssl.get_server_certificate((server.host, server.port), timeout=30)
    return x509.load_pem_x509_certificate(pem.encode())
