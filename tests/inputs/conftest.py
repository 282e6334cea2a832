import pytest
from folkmoot.runtime.connection.local import Link


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """The operations, on a runtime in this process."""
    made = Link(tmp_path_factory.mktemp("home"))
    yield made
    made.close()
