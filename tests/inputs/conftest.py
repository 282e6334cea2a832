import pytest
from folkmoot.runtime.connection.local import LocalConnection


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """The operations, on a runtime in this process."""
    made = LocalConnection(tmp_path_factory.mktemp("home"))
    yield made
    made.close()
