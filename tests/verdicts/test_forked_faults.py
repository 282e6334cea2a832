"""A test run in a fork gives the answer that one in a sandbox of its own would."""

import subprocess
import sys
from contextlib import closing, nullcontext

import pytest
from folkmoot.actors.evidence import appraisal
from folkmoot.actors.evidence.blind_runs import BlindRuns, passed
from folkmoot.actors.verdicts.runners import series
from folkmoot.actors.verdicts.runners.observing import Observe
from folkmoot.actors.verdicts.runners.series import Series
from msgspec.structs import replace
from support.files import write

KINDS = [pytest.param(kind, marks=pytest.mark.sandbox(kind)) for kind in ("bubblewrap", "landlock")]
PROJECT = {"pyproject.toml": "", "data.txt": "first", "calc.py": "VALUE = 1\n"}
HEAD = "import calc, os, socket, subprocess, sys, tempfile\nfrom pathlib import Path\n\n"
# Each passes only where it has not run before, and says whether the sandbox can serve again.
LEAVES = {
    "memory": ("assert not hasattr(os, 'seen'); os.seen = os.environ['SEEN'] = '1'", True),
    "new files": (
        "os.mkdir('made'); open('made/a', 'x'); os.mkdir(tempfile.gettempdir() + '/made')",
        True,
    ),
    "a changed file": (
        "assert Path('data.txt').read_text() == 'first'; Path('data.txt').write_text('other')",
        False,
    ),
    "a removed file": ("os.remove('data.txt')", False),
    "a process": (
        "import fcntl; lock = open('data.txt'); fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB); "
        "subprocess.Popen(['sleep', '100'], stdin=lock, start_new_session=True)",
        False,
    ),
}
TAKES_A_PORT = (
    "server = socket.socket(); server.bind(('127.0.0.1', 8123)); server.listen(); "
    "client = socket.create_connection(('127.0.0.1', 8123)); server.accept()[0].close()"
)
LOADS_THE_COPY = "import sys; sys.path.reverse(); import calc; sys.path.reverse()\n"


@pytest.fixture
def sandboxes_started(monkeypatch):
    started = []
    start = series._ForkServer.__init__
    monkeypatch.setattr(series._ForkServer, "__init__", lambda *a: started.append(start(*a)))
    return started


def with_test(trial, body, files=None):
    tests = {"test_a.py": f"{HEAD}def test_a():\n    {body}\n"}
    trial.start(PROJECT | tests | (files or {}), baseline=False)
    return closing(Series(trial.runner, trial.tree))


def passes(runs, code=None, seconds=60):
    edits = {"calc.py": code.encode()} if code else {}
    return "test_a.py::test_a" in passed(runs.run(edits, [], seconds, Observe()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("leftover", LEAVES)
def test_a_run_finds_nothing_of_the_last(trial, sandboxes_started, kind, leftover):
    trial.kind = kind
    body, serves_again = LEAVES[leftover]
    with with_test(trial, body) as runs:
        assert passes(runs) and passes(runs)
    assert len(sandboxes_started) == (1 if serves_again else 2)


@pytest.mark.sandbox("bubblewrap")
def test_a_port_is_free_again(trial):
    with with_test(trial, TAKES_A_PORT) as runs:
        assert passes(runs) and passes(runs)


def test_edits_of_one_size_are_told_apart_also_by_a_program_that_caches_bytecode(trial):
    child = (
        "subprocess.check_output([sys.executable, '-E', '-c', 'import calc; print(calc.VALUE)'])"
    )
    with with_test(trial, f"assert calc.VALUE == 1 or int({child}) == 1") as runs:
        codes = [None, "VALUE = 2\n", "VALUE = 1\n", "VALUE = 3\n", None]
        assert [passes(runs, code) for code in codes] == [True, False, True, False, True]


def test_a_judging_run_finds_no_edit_in_the_workspace_that_it_takes_over(trial):
    with with_test(trial, "assert calc.VALUE == 1") as runs:
        assert passes(runs) and not passes(runs, "VALUE = 2\n")
    assert passed(trial.runner.run(trial.tree)) == {"test_a.py::test_a"}


def test_code_that_python_loads_as_it_starts_is_not_forked(trial):
    with with_test(trial, "assert calc.VALUE == 1", {"sitecustomize.py": "import calc"}) as runs:
        assert passes(runs) and not passes(runs, "VALUE = 2\n")


@pytest.mark.sandbox("bubblewrap")
def test_nor_is_code_that_it_loads_in_the_place_of_an_installed_copy(trial, tmp_path):
    """As when pytest needs the project, which `pip install .` has put beside it."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    installed = {"calc.py": "", "calc-1.dist-info/RECORD": "calc.py,,\n"}
    write(packages, installed | {"calc.pth": LOADS_THE_COPY})
    test = "import calc, unittest\nclass T(unittest.TestCase):\n    def test(self): 1 / calc.VALUE"
    files = {"pyproject.toml": "[project]\nname = 'calc'\n", "test_a.py": test}
    trial.start(PROJECT | files, runner="unittest", baseline=False)
    settings = trial.runner.settings
    trial.use(replace(settings, environment=str(tmp_path / "env")))
    with closing(Series(trial.runner, trial.tree)) as runs:
        assert passed(runs.run({}, [], 60, Observe())) == {"test_a.py::T::test"}
        assert not passed(runs.run({"calc.py": b"VALUE = 0\n"}, [], 60, Observe()))


@pytest.mark.sandbox("bubblewrap")
def test_the_series_goes_on_after_a_hang_a_crash_and_too_much_memory(trial, monkeypatch):
    monkeypatch.setattr(series.PythonLaunch, "grace", 0)
    with_test(trial, "assert calc.VALUE == 1")
    settings = trial.runner.settings
    trial.use(replace(settings, sandbox=replace(settings.sandbox, memory_mib=200)))
    hangs = b"import signal; signal.alarm(0); signal.pause()"
    grows = b"import time; kept = b'x' * (300 << 20); time.sleep(60)"
    with closing(Series(trial.runner, trial.tree)) as runs:
        assert runs.run({"calc.py": hangs}, [], 1, Observe()).timed_out
        assert passes(runs)
        assert "memory" in runs.run({"calc.py": grows}, [], 60, Observe()).why_no_cases
        assert not passes(runs, "import os; os.abort()")
        assert passes(runs)


def test_a_test_that_demands_a_clean_git_tree_passes_with_an_edit(trial):
    body = "assert not subprocess.check_output(['git', 'status', '--porcelain'])"
    write(trial.repo, PROJECT)
    author = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=trial.repo, check=True)
    with with_test(trial, body) as runs:
        assert passes(runs, "VALUE = 2\n")


@pytest.mark.parametrize("kind", KINDS)
def test_a_project_that_pytest_itself_imports_is_tested_and_not_pytests_copy(trial, kind):
    trial.kind = kind
    files = {"src/pygments/__init__.py": "", "src/pygments/util.py": "from calc import VALUE\n"}
    with with_test(trial, "from pygments.util import VALUE; assert VALUE == 1", files) as runs:
        assert passed(trial.runner.run(trial.tree)) == {"test_a.py::test_a"}
        assert passes(runs) and not passes(runs, "VALUE = 2\n")


def test_faults_that_are_tried_side_by_side_have_time_to_share_one_core(trial, monkeypatch):
    trial.start(PROJECT | {"test_a.py": f"{HEAD}def test_a():\n    assert calc.VALUE"})
    verdict = trial.submit({"calc.py": "VALUE = 2\n"})
    limits = set()
    monkeypatch.setattr(appraisal.spare_cores, "at_once", lambda *_: nullcontext(4))
    monkeypatch.setattr(BlindRuns, "try_fault", lambda *a: limits.add(a[3]) or "missed")
    run_without_faults = appraisal._run_without_faults
    monkeypatch.setattr(appraisal, "_run_without_faults", lambda *a: run_without_faults(*a) and 60)
    appraisal._appraise_change(trial.judge, verdict.change)
    assert min(limits) > 4 * 60


CODE = """import functools

LIMIT = 10


def plus_one(function):
    return lambda: function() + 1


@plus_one
def decorated():
    return LIMIT


def default(n=4):
    return n


@functools.cache
def cached():
    return 7


def in_a_program():
    return 5


def after_set_up():
    return 6
"""
CHECKS = {
    "decorated": "assert calc.decorated() == 11",
    "default": "assert ThreadPoolExecutor().submit(calc.default).result() == 4",
    "fills_the_cache": "calc.cached()",
    "reads_the_cache": "assert calc.cached() == 7",
    "program": "assert not subprocess.call([sys.executable, '-c', PROGRAM])",
    "sets_up": "calc.ready = True",
    "needs_the_set_up": "assert calc.ready and calc.after_set_up()",
    **{f"idle_{n}": "assert calc" for n in range(20)},
}
IMPORTS = """import calc, subprocess, sys, unittest
from concurrent.futures import ThreadPoolExecutor
PROGRAM = "import calc; assert calc.in_a_program() == 5"
class TestCalc(unittest.TestCase):
"""
MANAGE = """import sys
from django.conf import settings
from django.core.management import execute_from_command_line
settings.configure()
execute_from_command_line(sys.argv)
"""


@pytest.mark.parametrize("runner", ["pytest", "unittest", "django"])
def test_each_fault_has_the_fate_that_a_whole_fresh_run_gives_it(trial, monkeypatch, runner):
    methods = (
        f"    def test_{number:02}_{name}(self):\n        {line}\n"
        for number, (name, line) in enumerate(CHECKS.items())
    )
    files = {"calc.py": "", "manage.py": MANAGE, "test_calc.py": IMPORTS + "".join(methods)}
    trial.start(files, runner=runner, fault_seconds=600)
    verdict = trial.submit({"calc.py": CODE})
    try_fault = BlindRuns.try_fault

    def compared(runs, file, fault, seconds, unbuilt):
        tree = trial.edited(trial.tree, {file.path: fault.planted(file.data).decode()})
        fate = try_fault(runs, file, fault, 60, unbuilt)
        assert fate == runs.fate(trial.runner.run(tree), ""), fault.description
        return fate

    monkeypatch.setattr(BlindRuns, "try_fault", compared)
    found = appraisal._appraise_change(trial.judge, verdict.change)
    assert found.tried == found.possible > 8
    assert found.missed == ["calc.py:29: `6` as `7`"]
