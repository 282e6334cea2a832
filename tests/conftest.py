import os
import shutil
import signal
from pathlib import Path

import pytest
from folkmoot.actors.sandbox import sandboxes
from folkmoot.storage.db.store import Store
from support.command import Folkmoot, clear_environment
from support.provider import Provider
from support.service import Service


def pytest_configure(config):
    config.addinivalue_line("markers", "sandbox(kind): needs that sandbox, or else bubblewrap")
    config.addinivalue_line("markers", "needs(*programs): needs these on the PATH")
    config.addinivalue_line("markers", "heavy: a trial of size, or a further variant of a test")
    # A shell's background job ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    clear_environment()


def pytest_runtest_setup(item):
    mark = item.get_closest_marker("sandbox")
    if mark and (why := sandboxes.KINDS[mark.args[0] if mark.args else "bubblewrap"].unavailable()):
        missing(why)
    for mark in item.iter_markers("needs"):
        for program in mark.args:
            if not shutil.which(program):
                missing(f"{program} is not installed.")


def missing(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@pytest.fixture
def store(tmp_path):
    opened = Store(tmp_path / "store")
    yield opened
    opened.close()


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


@pytest.fixture
def modules(repo):
    """Gives the repository Vitest and Jest."""
    installed = Path(__file__).with_name("node_modules")
    if not installed.is_dir():
        missing("Vitest and Jest are not installed. Run `npm install` in tests/.")
    (repo / "node_modules").symlink_to(installed)
    return ("node_modules",)


@pytest.fixture
def fm(tmp_path, repo):
    """The installed command, with a home of its own."""
    with Folkmoot(tmp_path, repo) as command:
        yield command


@pytest.fixture(params=[pytest.param(k, marks=pytest.mark.sandbox(k)) for k in sandboxes.KINDS])
def kind(request, fm):
    """Each sandbox in turn."""
    fm.env["FOLKMOOT_SANDBOX_KIND"] = request.param
    return request.param


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One for all the tests of a file, since it takes seconds to start."""
    folder = tmp_path_factory.mktemp("service")
    (folder / "repo").mkdir()
    with Folkmoot(folder, folder / "repo") as fm:
        yield Service(fm, "[service]\nrate = 10000\nheartbeat = 1\n")
