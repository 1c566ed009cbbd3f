from tests.compatibility.interface import lost, metrics
from webhook.lab.install import wait_until_enforcing
from webhook.lab.processes import free_ports
from webhook.lab.server import start_server


def test_no_metric_of_the_first_release_is_lost(release, tmp_path):
    flags = (
        f"--kubeconfig={release.lab.control_plane.kubeconfig()}",
        f"--audit-db=sqlite:///{tmp_path}/a",
    )
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}"}
    release.start()
    wait_until_enforcing(release.lab)
    server = start_server(release.lab.workspace, *flags, environment=environment).wait_until_ready()
    assert lost("metrics", metrics(server)) == []
