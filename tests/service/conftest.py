import pytest
from support.command import Folkmoot
from support.service import Service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One for all the tests of a file, since it takes seconds to start."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "repo").mkdir()
    with Folkmoot(folder, folder / "repo") as fm:
        yield Service(fm, "[service]\nrate = 10000\nheartbeat = 1\n")
