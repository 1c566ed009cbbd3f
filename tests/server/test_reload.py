import ssl
import warnings
from datetime import UTC, datetime

import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from tests.build import review_body, workload
from tests.server.client import ask, metric, post, served_certificate
from webhook.lab.processes import wait_for
from webhook.lab.server import start_server
from webhook.tls import folder
from webhook.tls.issue import new_authority, new_key, new_leaf, private_pem
from webhook.tls.serving import ServingCertificate

PINNED = workload("Pod", nodeName="sw-1")


def test_a_policy_file_reloads_and_a_broken_edit_keeps_the_last_good_one(workspace, certs, ca):
    path = workspace.folder / "policy.yaml"
    path.write_text("spec: {}")
    server = start_server(workspace, f"--cert-dir={certs}", "--no-cluster", f"--policy={path}")
    assert not ask(server.wait_until_ready(), ca, PINNED)["allowed"]
    path.write_text("spec: {mode: warn}")
    wait_for("the reload", lambda: ask(server, ca, PINNED)["allowed"])

    for damage, logged in (
        (lambda: path.write_text("spec:\n  mode: enforced"), "policy.yaml:2: spec.mode cannot be"),
        (lambda: path.write_text(""), "policy.yaml:1: is empty"),
        (path.unlink, "policy.yaml: cannot be read"),
    ):
        damage()
        wait_for("the error", lambda logged=logged: logged in server.child.log.read_text())
        assert ask(server, ca, PINNED)["allowed"]
        assert (metric(server, "policy_broken"), metric(server, "policy_info", mode="warn")) == (
            1,
            1,
        )
    path.write_text("spec: {mode: warn}")
    wait_for("the recovery", lambda: not metric(server, "policy_broken"))


def test_mounted_certificates_reload_and_a_bad_pair_keeps_the_last_good_one(workspace):
    mount = workspace.folder / "mount"
    for version in ("one", "two"):
        folder.generate(workspace.folder / version, ["127.0.0.1"])
    mount.symlink_to("one")
    server = start_server(workspace, f"--cert-dir={mount}", "--no-cluster").wait_until_ready()
    first = served_certificate(server)
    (workspace.folder / "next").symlink_to("two")
    (workspace.folder / "next").replace(mount)
    wait_for("the new certificate", lambda: served_certificate(server) != first)

    folder.write_atomically(mount / "tls.key", private_pem(new_key()))
    wait_for(
        "the error", lambda: "tls.key is not the key of tls.crt" in server.child.log.read_text()
    )
    assert ask(server, mount / "ca.crt", workload("Pod"))["allowed"]
    assert metric(server, "certificate_errors_total") >= 1


def test_tls_before_1_2_is_refused(server, ca):
    context = ssl.create_default_context(cafile=ca)
    context.set_ciphers("ALL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore"):
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises((ssl.SSLError, ConnectionError)):
        post(server, ca, b"", context=context)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert post(server, ca, b"", context=context)[0] == 400


def test_client_certificates_are_checked_by_ca_and_by_name(workspace, certs, ca):
    now = datetime.now(UTC)
    ours, theirs = new_authority(now), new_authority(now)
    client_ca = workspace.folder / "client-ca.crt"
    client_ca.write_bytes(ours.certificate_pem)
    flags = (f"--cert-dir={certs}", "--no-cluster", f"--client-ca={client_ca}", "--client-name=api")
    server = start_server(workspace, *flags).wait_until_ready()

    def is_answered(authority, name):
        context = ssl.create_default_context(cafile=ca)
        if authority:
            pair = new_leaf(authority, [name], now, usage=ExtendedKeyUsageOID.CLIENT_AUTH)
            (workspace.folder / "client").write_bytes(pair.certificate_pem + pair.key_pem)
            context.load_cert_chain(workspace.folder / "client")
        try:
            return post(server, ca, review_body(PINNED), context=context)[0] == 200
        except OSError:
            return False

    callers = [(ours, "api"), (ours, "kubelet"), (theirs, "api"), (None, None)]
    assert [is_answered(*caller) for caller in callers] == [True, False, False, False]
    folder.write_atomically(client_ca, theirs.certificate_pem)
    wait_for("the new client CA", lambda: is_answered(theirs, "api"))
    assert not is_answered(ours, "api")


def test_a_python_without_memory_files_serves_its_certificate(monkeypatch, certs):
    # conda-forge builds Python so, even for Linux.
    monkeypatch.delattr("os.memfd_create", raising=False)
    serving = ServingCertificate(lambda: datetime.now(UTC))
    serving.load((certs / "tls.crt").read_bytes(), (certs / "tls.key").read_bytes())
    assert serving.certificate.subject.rfc4514_string() == "CN=cvk-guard"
