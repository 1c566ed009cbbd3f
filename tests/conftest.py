import os

import pytest
from hypothesis import HealthCheck, settings

from tests.outside import unavailable
from webhook.lab.processes import ProgramsUnavailableError, Workspace
from webhook.lab.programs import cache_folder, find_programs, installed

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# On two busy cores, their idle threads would only spin.
os.environ.setdefault("GOMAXPROCS", "1")
# Kubernetes' programs otherwise spend a third of their time collecting garbage.
os.environ.setdefault("GOGC", "400")
os.environ.setdefault("GODEBUG", "madvdontneed=0")
os.environ.setdefault("GOMEMLIMIT", "1200MiB")


def pytest_collection_modifyitems(items):
    """The slowest first, so that no worker is left with one of those at the end."""
    items.sort(key=lambda item: "e2e" not in item.path.parts)


@pytest.fixture(scope="session")
def programs():
    try:
        found = find_programs()
        found.path("helm")
    except ProgramsUnavailableError as error:
        unavailable(f"This test needs a real control plane. {error}")
    return found


@pytest.fixture
def workspace():
    made = Workspace()
    yield made
    made.close()


@pytest.fixture(scope="session")
def prometheus():
    try:
        return installed(cache_folder() / "prometheus", ["prometheus=2.34.0"]) / "bin"
    except ProgramsUnavailableError as error:
        unavailable(f"This test needs Prometheus. {error}")
