import pytest

from tests.e2e.release import helm_release


@pytest.fixture(scope="module")
def installed(programs):
    with helm_release(programs, always=("--set=webhook.whenDown=refuse-all",)) as release:
        yield release
