import pytest

from tests.build import ALL_VIOLATIONS, VIOLATIONS, workload
from tests.e2e import labs
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.release import helm_release
from webhook.lab.install import install


@pytest.fixture(scope="session", autouse=True)
def running_labs():
    with labs.running:
        yield


@pytest.fixture(scope="session")
def shared_lab(programs, running_labs):
    with clean_lab(programs) as running:
        yield running


@pytest.fixture(scope="session")
def before_install(shared_lab):
    """Namespaces whose Deployment `web` was made before the webhook existed."""
    manifests = {
        "old-violation": workload(**VIOLATIONS["guard-toleration"]),
        "old-violations": workload(**ALL_VIOLATIONS),
        "old-clean": workload(),
    }
    namespaces = {name: Namespace(shared_lab, name) for name in manifests}
    for name, manifest in manifests.items():
        namespaces[name].apply(manifest)
    return namespaces


@pytest.fixture(scope="session")
def guard(shared_lab, before_install):
    """The shipped install, with the default policy. Tests must leave it as they found it."""
    return install(shared_lab)


@pytest.fixture
def ns(shared_lab, guard):
    namespace = Namespace(shared_lab)
    yield namespace
    namespace.delete()


@pytest.fixture(scope="module")
def installed(programs):
    with helm_release(programs) as release:
        yield release


@pytest.fixture
def release(installed):
    """The module's Helm release, with no replica running."""
    yield installed
    logs = [replica.child.log.read_text() for replica in installed.proxy.replicas]
    installed.kill_all()
    assert not any("Traceback" in log or "PRIVATE KEY" in log for log in logs), logs
