import pytest

from webhook.lab.processes import Workspace
from webhook.lab.server import start_server
from webhook.tls import folder


@pytest.fixture(scope="session")
def certs(tmp_path_factory):
    path = tmp_path_factory.mktemp("certs")
    folder.generate(path, ["127.0.0.1"])
    return path


@pytest.fixture(scope="session")
def ca(certs):
    return certs / "ca.crt"


@pytest.fixture(scope="module")
def server(certs):
    workspace = Workspace()
    try:
        running = start_server(workspace, f"--cert-dir={certs}", "--no-cluster").wait_until_ready()
        yield running
        assert running.is_ready()
        assert "Traceback" not in running.child.log.read_text()
    finally:
        workspace.close()
