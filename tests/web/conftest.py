import pytest
from support.browser import Browsers, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def browsers(browser, service):
    made = Browsers(browser, service)
    yield made
    errors = [*made.errors]
    made.close()
    assert not errors
