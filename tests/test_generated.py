import pytest

from tools.generate import GENERATED, ROOT


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_file_matches_its_source(name, request):
    if name.endswith("install.yaml"):
        request.getfixturevalue("programs")
    assert (ROOT / name).read_text() == GENERATED[name](), "run `make generate`"
