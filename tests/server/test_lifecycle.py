import json
import signal
import socket
import ssl
from contextlib import suppress

import pytest

from tests.build import review_body, workload
from tests.command import cvk_guard_process
from tests.server.client import ask, connect, metric
from webhook.cli.serve import serve
from webhook.lab.processes import free_ports, wait_for
from webhook.lab.server import start_server

BODY = json.dumps(review_body(workload("Pod"))).encode()


@pytest.fixture
def start(workspace, certs):
    def started(*flags, **keys):
        flags = (f"--cert-dir={certs}", "--no-cluster", *flags)
        return start_server(workspace, *flags, **keys).wait_until_ready()

    return started


def is_cut(sock):
    sock.settimeout(30)
    with suppress(ConnectionError, ssl.SSLError):
        return sock.recv(1) == b""
    return True


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex((server.host, server.port)) == 0


def test_on_sigterm_it_turns_unready_goes_on_serving_and_sends_callers_elsewhere(start, ca):
    server = start("--shutdown-delay=1h")
    server.child.process.send_signal(signal.SIGTERM)
    wait_for("unreadiness", lambda: server.get("/readyz") == (503, "shutting down\n"))
    assert server.get("/healthz")[0] == 200
    with connect(server, ca) as link:
        link.request("POST", "/validate", BODY)
        with link.getresponse() as response:
            assert (response.status, response.headers["Connection"]) == (200, "close")
    server.child.process.send_signal(signal.SIGTERM)
    assert server.child.process.wait(30) == 0


def test_an_open_request_is_finished_after_the_port_has_closed(start, ca):
    server = start("--shutdown-delay=0", "--request-timeout=1h")
    with connect(server, ca) as link, connect(server, ca) as idle:
        idle.connect()
        link.request("POST", "/validate", BODY[:100], {"Content-Length": str(len(BODY))})
        assert ask(server, ca, workload("Pod"))["allowed"]
        server.child.process.send_signal(signal.SIGTERM)
        wait_for("the port to close", lambda: not is_listening(server))
        assert is_cut(idle.sock)
        link.send(BODY[100:])
        assert json.load(link.getresponse())["response"]["allowed"]
    assert server.child.process.wait(30) == 0
    assert "Traceback" not in server.child.log.read_text()


def test_slow_idle_and_half_open_connections_are_cut(start, ca):
    server = start("--request-timeout=0.5", "--idle-timeout=2")
    with (
        socket.create_connection((server.host, server.port)) as no_handshake,
        connect(server, ca) as silent,
        connect(server, ca) as slow_headers,
        connect(server, ca) as slow_body,
    ):
        silent.connect()
        slow_headers.send(b"POST /validate HTTP/1.1\r\nHost")
        slow_body.request("POST", "/validate", b"{", {"Content-Length": "9"})
        assert all(map(is_cut, (no_handshake, silent.sock, slow_headers.sock, slow_body.sock)))
    assert metric(server, "connections_dropped_total", reason="slow") == 2
    assert metric(server, "connections_dropped_total", reason="idle") == 1
    assert "Traceback" not in server.child.log.read_text()


def test_idle_clients_cannot_lock_a_newcomer_out(start, ca):
    server = start("--max-connections=2")
    with connect(server, ca) as oldest, connect(server, ca) as newer:
        for count, link in enumerate((oldest, newer), 1):
            link.connect()
            wait_for("the connection", lambda count=count: metric(server, "connections") == count)
        assert ask(server, ca, workload("Pod"))["allowed"]
        assert is_cut(oldest.sock)


def test_every_flag_has_an_environment_variable(start, ca):
    assert {option.envvar for option in serve.params} == {
        f"CVK_GUARD_{option.name.upper()}" for option in serve.params
    }
    server = start(environment={"CVK_GUARD_OWN_NAMESPACE": "edge"})
    assert ask(server, ca, workload(nodeName="sw-1"))["allowed"]


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("", "No cluster is configured"),
        ("--no-cluster", "--no-cluster needs --cert-dir"),
        ("--kubeconfig missing", "missing: there is no such kubeconfig"),
        ("--kubeconfig {certs}/tls.key", "tls.key cannot be used"),
        ("--cert-dir missing", "missing/tls.crt: cannot be read"),
        ("--cert-dir {certs} --policy {certs}/ca.crt", "ca.crt:1: The policy must be a mapping"),
        ("--cert-dir {certs} --port {taken}", "Address already in use"),
        ("--cert-dir {certs} --client-ca {certs}/tls.key", "holds no PEM certificate"),
        ("--shutdown-delay soon", "is not a duration"),
    ],
)
def test_a_mistake_is_a_clear_exit(certs, tmp_path, flags, error):
    environment = {"HOME": str(tmp_path), "CVK_GUARD_PORT": "tcp://127.0.0.1:443"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = flags.format(certs=certs, taken=taken.getsockname()[1]).split()
        result = cvk_guard_process(
            "serve", f"--health-port={free_ports(1)[0]}", *flags, env=environment
        )
    assert (result.returncode, error in result.stderr) == (2, True), result.stderr
    assert "PRIVATE KEY" not in result.stderr


def test_a_cache_that_does_not_load_delays_readiness_until_cache_wait(
    workspace, certs, ca, tmp_path
):
    with socket.create_server(("127.0.0.1", 0), backlog=200) as silent:
        config = {
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        }  # fmt: skip
        (tmp_path / "config").write_text(json.dumps(config))
        flags = f"--cert-dir={certs}", f"--kubeconfig={tmp_path / 'config'}"
        patient, hasty = (start_server(workspace, *flags, f"--cache-wait={e}") for e in ("1h", "0.1s"))  # fmt: skip
        answer = ask(hasty.wait_until_ready(), ca, workload())
        assert "they are still being listed" in answer["warnings"][0]
        wait_for("its reason", lambda: patient.get("/readyz") == (503, "the cluster cache is loading\n"))  # fmt: skip
