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

# What the README's command runs: the rules, tried directly, and the main job from end to end.
# Every other test is `heavy`, as are those in here that say so.
QUICK = (
    *("unit/", "kernel/", "storage/", "models/", "web/test_layers", "service/test_harness"),
    *(
        "tools/test_credentials",
        "tools/test_file_tools",
        "tools/test_hosts",
        "tools/test_isolation",
    ),
    *("inputs/test_fuzzing", "inputs/test_mishaps", "inputs/test_variants"),
    *("trust/test_schema", "trust/test_formats", "board/test_properties"),
    *("verdicts/test_additions", "verdicts/test_right_work", "verdicts/test_wrong_work"),
    "verdicts/test_rust_unit_tests",
    *("commands/test_commands", "commands/test_settings"),
)


def pytest_configure(config):
    config.addinivalue_line("markers", "sandbox(kind): needs that sandbox, or else bubblewrap")
    config.addinivalue_line("markers", "needs(*programs): needs these on the PATH")
    config.addinivalue_line("markers", "heavy: too slow for the README's command, and run by CI")
    # A shell's background job ignores Ctrl-C, and its children would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    clear_environment()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark the heavy tests. A file that is named on the command line is run all the same."""
    named = {Path(argument.partition("::")[0]).resolve() for argument in config.args}
    for item in items:
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        if not path.startswith(QUICK) and item.path not in named:
            item.add_marker("heavy")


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
    """Gives the repository Vitest, Jest, Mocha and Yarn."""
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
