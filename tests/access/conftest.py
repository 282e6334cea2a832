import asyncio

import pytest
from access_world import World


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    with asyncio.Runner() as loop, World(tmp_path_factory.mktemp("access"), loop) as made:
        yield made
