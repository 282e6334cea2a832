import pytest
from support.judge import Trial


@pytest.fixture
def trial(store, tmp_path, repo):
    return Trial(store, tmp_path)
