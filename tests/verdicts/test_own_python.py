"""Test runs in Folkmoot's own Python leave out its dependencies' plugins, unless they are used."""

import sys
from contextlib import closing

from folkmoot.actors.evidence.blind_runs import passed
from folkmoot.actors.verdicts.runners.observing import Observe
from folkmoot.actors.verdicts.runners.series import Series
from msgspec.structs import replace
from support.files import write

AUTOLOAD = {"PYTEST_ADDOPTS": "-p no:schemathesis -p no:hypothesispytest"}
# The names are in halves, so that this file of the project does not name them.
LEFT_OUT = """def test_left_out(pytestconfig):
    for name in ("any" + "io", "fa" + "ker", "platform" + "dirs"):
        assert not pytestconfig.pluginmanager.has_plugin(name)
    assert pytestconfig.pluginmanager.has_plugin("timeout")
"""
USING = """def test_fixtures(faker, free_tcp_port, platformdirs_isolated):
    assert faker.name() and free_tcp_port
"""
SHARED = """import pytest

def test_fixture(request):
    assert request.getfixturevalue("faker").name()

@pytest.mark.anyio
async def test_coroutine():
    pass
"""


def test_plugins_are_left_out_until_the_project_names_them(trial):
    trial.start({"pyproject.toml": "", "test_a.py": LEFT_OUT}, env=AUTOLOAD)
    assert trial.baseline.passed == ["test_a.py::test_left_out"]
    report = trial.runner.run(trial.edited(trial.tree, {"test_a.py": USING}))
    assert report.cases["test_a.py::test_fixtures"].outcome == "passed"


def test_a_plugin_is_loaded_for_a_library_that_uses_it_on_behalf_of_the_project(trial, tmp_path):
    library = write(tmp_path / "library", {"shared.py": SHARED})
    trial.read = (str(library),)
    tests = f"import sys; sys.path.append({str(library)!r})\nfrom shared import *\n"
    trial.start({"pyproject.toml": "", "test_a.py": tests}, env=AUTOLOAD)
    expected = {"test_a.py::test_fixture", "test_a.py::test_coroutine[asyncio]"}
    assert expected <= set(trial.baseline.passed)
    with closing(Series(trial.runner, trial.tree)) as runs:
        assert expected <= passed(runs.run({}, [], 60, Observe(stop_at=sorted(expected))))


def test_a_python_that_the_project_chose_keeps_all_its_plugins(trial):
    trial.start({"pyproject.toml": "", "test_a.py": LEFT_OUT}, env=AUTOLOAD, baseline=False)
    settings = trial.runner.settings
    trial.use(replace(settings, sandbox=replace(settings.sandbox, python=sys.executable)))
    assert trial.runner.run(trial.tree).cases["test_a.py::test_left_out"].outcome == "failed"
