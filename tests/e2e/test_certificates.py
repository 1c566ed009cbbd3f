import base64
import json
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.x509.oid import ExtendedKeyUsageOID

from tests.build import LABEL, workload
from tests.e2e.kube import Namespace
from tests.e2e.release import SECRET
from tests.server.client import metric, served_certificate
from webhook.lab import install
from webhook.lab.client import RefusedError
from webhook.lab.processes import wait_for
from webhook.tls.issue import new_authority, new_leaf
from webhook.tls.material import (
    Terms,
    certificates_in,
    first_material,
    is_issued_by,
    read_material,
)

SHORT_LIVED = ("--cert-lifetime=18s", "--ca-lifetime=45s", "--shutdown-delay=2s")


@contextmanager
def steady_applies(lab, while_off=()):
    """Counts the answers to a good and a bad Deployment, sent all the while from three threads."""
    ns, answers, stop = Namespace(lab), [], threading.Event()

    def answer(manifest):
        try:
            return "labelled" if LABEL in str(ns.create(manifest, "?dryRun=All")) else "unlabelled"
        except RefusedError as error:
            return "refused" if "(1 finding):\n[node-name]" in str(error) else str(error)
        except OSError as error:
            return repr(error)

    def send():
        is_last = False
        while not is_last:
            is_last = stop.wait(0.15)
            answers.append((answer(workload()), answer(workload(nodeName="sw-1"))))

    threads = [threading.Thread(target=send) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    print(f"{2 * len(answers)} applies")
    assert [each for each in Counter(answers) if each not in while_off] == [("labelled", "refused")]


def serving_the_secret(release, *replicas):
    material = read_material(release.secret())
    return (
        material is not None
        and release.bundles() == {material.bundle}
        and all(served_certificate(each) == material.leaf.certificate for each in replicas)
    )


def wipe_bundles(release):
    for path in install.CONFIGURATIONS:
        for index, _ in enumerate(release.lab.admin.get(path).get("webhooks", ())):
            patch = [{"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": ""}]
            release.lab.admin.call("PATCH", path, patch)


def forget_certificates(release):
    if release.secret():
        release.lab.admin.call("DELETE", SECRET)
    wipe_bundles(release)


def test_replicas_that_start_together_agree_on_one_certificate(release):
    forget_certificates(release)
    replicas = release.start(3)
    wait_for("the bundles", lambda: serving_the_secret(release, *replicas))
    assert sum(each.child.log.read_text().count("Stored a new CA") for each in replicas) == 1


def test_rotations_a_rolling_restart_and_reloads_fail_no_call(release):
    forget_certificates(release)
    replicas = release.start(2, *SHORT_LIVED)
    install.wait_until_enforcing(release.lab)
    first = read_material(release.secret())

    with steady_applies(release.lab):
        for number in range(20):
            spec = {"rules": {"scheduler-name": {"allowed": [f"scheduler-{number}"]}}}
            release.set_policy(spec)
            wait_for(
                "both replicas to reload",
                lambda loads=number + 2: all(
                    metric(each, "policy_loads_total", result="ok") == loads for each in replicas
                ),
            )
        wait_for(
            "a new certificate",
            lambda: first.leaf.certificate not in map(served_certificate, replicas),
        )
        assert is_issued_by(served_certificate(replicas[0]), [first.authority.certificate])
        wait_for(
            "the first CA to be replaced and dropped",
            lambda: all(first.bundle not in bundle for bundle in release.bundles()),
        )
        assert not any(
            is_issued_by(served_certificate(each), [first.authority.certificate])
            for each in replicas
        )
        for old in replicas:
            release.start(1, *SHORT_LIVED)
            assert release.stop(old) == 0
    assert all(release.proxy.connections[each.port] for each in replicas)
    release.kill_all()
    forget_certificates(release)


def test_a_wiped_bundle_comes_back_and_nothing_else_is_written(release):
    [replica] = release.start()
    release.status()
    before = release.webhooks()
    wipe_bundles(release)
    wait_for("the bundle", lambda: serving_the_secret(release, replica))
    assert release.webhooks() == before
    assert replica.is_ready()


@pytest.mark.parametrize("damage", ["deleted", "tls.key", "ca.crt"])
def test_a_damaged_secret_heals_with_no_failed_call(release, damage):
    release.start(2)
    install.wait_until_enforcing(release.lab)
    before = release.secret()
    with steady_applies(release.lab):
        if damage == "deleted":
            release.lab.admin.call("DELETE", SECRET)
        else:
            junk = base64.b64encode(b"junk").decode()
            release.lab.admin.call("PATCH", SECRET, {"data": {damage: junk}})
        wait_for("the Secret", lambda: release.secret() == before)


def test_a_secret_that_was_lost_while_we_were_down_is_made_anew(release):
    release.start()
    release.kill_all()
    [old] = release.bundles()
    release.lab.admin.call("PATCH", SECRET, {"data": {"ca.key": None}})
    assert serving_the_secret(release, *release.start())
    assert certificates_in(release.secret()["ca.crt"])[1:] == certificates_in(old)
    install.wait_until_enforcing(release.lab)


def test_a_renewal_that_fails_stops_neither_a_start_nor_a_repair(release):
    terms = Terms(("cvk-guard.cvk-guard.svc",), timedelta(days=3650), timedelta(days=365))
    due = first_material(terms, [], datetime.now(UTC) - timedelta(days=300))
    data = {name: pem.decode() for name, pem in due.files().items()}
    forget_certificates(release)
    secret = {"metadata": {"name": "cvk-guard-certs"}, "stringData": data, "immutable": True}
    release.lab.admin.call("POST", SECRET.rpartition("/")[0], secret)
    [replica] = release.start()
    assert serving_the_secret(release, replica)
    assert metric(replica, "certificate_errors_total") >= 1
    release.kill_all()
    forget_certificates(release)


def test_an_api_server_restart_needs_no_restart_of_ours(release):
    [replica] = release.start()
    release.lab.control_plane.restart_api_server()
    wipe_bundles(release)
    release.set_policy({"rules": {"drain-blocker": {"action": "audit"}}})
    wait_for("the reload", lambda: metric(replica, "policy_loads_total", result="ok") == 2)
    install.wait_until_enforcing(release.lab)


def test_the_api_server_can_be_made_to_prove_who_it_is(release, tmp_path):
    now, plane = datetime.now(UTC), release.lab.control_plane
    authority = new_authority(now)
    client = new_leaf(authority, ["apiserver"], now, usage=ExtendedKeyUsageOID.CLIENT_AUTH)
    (tmp_path / "ca.crt").write_bytes(authority.certificate_pem)
    (tmp_path / "client.pem").write_bytes(client.certificate_pem + client.key_pem)
    release.start(1, f"--client-ca={tmp_path / 'ca.crt'}", "--client-name=apiserver")
    ns = Namespace(release.lab)
    assert "failed calling webhook" in ns.dry_run_error(workload(nodeName="sw-1"))

    user = dict.fromkeys(("client-certificate", "client-key"), str(tmp_path / "client.pem"))
    users = [{"name": f"cvk-guard.cvk-guard.svc:{release.port}", "user": user}]
    (tmp_path / "users").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "users": users})
    )
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    settings = {
        **version,
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": str(tmp_path / "users"),
    }
    plugins = [
        {"name": f"{kind}AdmissionWebhook", "configuration": settings}
        for kind in ("Mutating", "Validating")
    ]
    config = {**version, "kind": "AdmissionConfiguration", "plugins": plugins}
    (tmp_path / "admission").write_text(json.dumps(config))
    plane.api_server_flags = [f"--admission-control-config-file={tmp_path / 'admission'}"]
    plane.restart_api_server()
    install.wait_until_enforcing(release.lab)


def test_a_certificate_that_is_not_valid_yet_is_never_served_and_is_replaced(release):
    forget_certificates(release)
    replicas = release.start(2)
    install.wait_until_enforcing(release.lab)
    good, ahead = read_material(release.secret()), datetime.now(UTC) + timedelta(days=300)
    early = new_leaf(good.authority, ["cvk-guard.cvk-guard.svc"], ahead)
    files = {"tls.crt": early.certificate_pem, "tls.key": early.key_pem}
    with steady_applies(release.lab):
        data = {name: base64.b64encode(pem).decode() for name, pem in files.items()}
        release.lab.admin.call("PATCH", SECRET, {"data": data})
        wait_for("another", lambda: release.secret()["tls.crt"] != early.certificate_pem)
        release.lab.admin.call("DELETE", SECRET)
        wait_for("the Secret", lambda: serving_the_secret(release, *replicas))
    assert served_certificate(replicas[0]).not_valid_before_utc < datetime.now(UTC)
    until = f"valid until {early.certificate.not_valid_after_utc:%Y}"
    until += f"-{early.certificate.not_valid_after_utc:%m-%d}"
    assert not any(until in each.child.log.read_text() for each in replicas)
