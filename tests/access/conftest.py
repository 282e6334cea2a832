import pytest
from access_world import World
from anyio.from_thread import start_blocking_portal


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    with start_blocking_portal() as loop, World(tmp_path_factory.mktemp("access"), loop) as made:
        yield made
