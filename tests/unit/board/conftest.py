import pytest
from board_driver import BoardDriver


@pytest.fixture
def board(store):
    return BoardDriver(store)
