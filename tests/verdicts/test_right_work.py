"""Right work gets a pass, however its tests are written."""

import pytest
from folkmoot.actors.evidence.appraisal import _appraise
from folkmoot.actors.evidence.coverage import DISTURBED
from folkmoot.actors.verdicts import branch_runs
from folkmoot.actors.verdicts.inputs import VerdictInputs
from support.script import RIGHT, TESTS, WRONG

HALF = "def half(n):\n    return n // 2\n"
ROUNDED = "def half(n):\n    return (n + 1) // 2\n"
BLIND = {"tests/test_calc.py": TESTS}, "test_two", "test_five"
MIXIN = "from calc import half\nclass Halves:\n    def test_four(self): assert half(4) == 2\n"
TABLE = """import pytest
from calc import half
@pytest.mark.parametrize("n, want", [
    (4, 2),
])
def test_half(n, want): assert half(n) == want
"""
LOOP = "from calc import half\ndef test_half():\n    for n, want in [\n        (4, 2),\n    ]:\n"
LOOP += "        assert half(n) == want\n"
USES = "from calc import half\ndef test_half(pair): assert half(pair[0]) == pair[1]\n"
FIXTURE = "import pytest\n@pytest.fixture\ndef pair(): return 4, 2\n"
GOLDEN = (
    "from calc import half\ndef test_half(): assert str(half(5)) == open('tests/five').read()\n"
)
DOCTEST = 'def half(n):\n    """\n    >>> half(4)\n    2\n    """\n    return n // 2\n'
# The repository's tests, the file that the tester edits, its edit, and the test that it names.
EDITS = {
    "a mixin": (
        {
            "tests/__init__.py": MIXIN,
            "tests/test_a.py": "from . import Halves\nclass TestA(Halves): pass\n",
        },
        "tests/__init__.py",
        ("== 2\n", "== 2\n    def test_five(self): assert half(5) == 3\n"),
        "test_five",
    ),
    "a row of a table": (
        {"tests/test_a.py": TABLE},
        "tests/test_a.py",
        ("(4, 2),", "(4, 2), (5, 3),"),
        "test_half",
    ),
    "a row of a loop": (
        {"tests/test_a.py": LOOP},
        "tests/test_a.py",
        ("(4, 2),", "(4, 2),\n        (5, 3),"),
        "test_half",
    ),
    "a fixture": (
        {"tests/test_a.py": USES, "tests/conftest.py": FIXTURE},
        "tests/conftest.py",
        ("4, 2", "5, 3"),
        "test_half",
    ),
    "a golden file": (
        {"tests/test_a.py": GOLDEN, "tests/five": "2"},
        "tests/five",
        ("2", "3"),
        "test_half",
    ),
    "a doctest in prose": (
        {"test_use.txt": ">>> from calc import half\n>>> half(4)\n2\n"},
        "test_use.txt",
        ("\n2\n", "\n2\n>>> half(5)\n3\n"),
        "test_use.txt",
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_tester_may_change_any_file_of_the_tests(trial, edit):
    files, path, (old, new), name = EDITS[edit]
    edited = files[path].replace(old, new)
    trial.start(files | {"calc.py": HALF}).spec({}).tests({path: edited}, name)
    assert "criterion 1" in trial.refusal({"calc.py": HALF + "# Done.\n"})
    trial.passes({"calc.py": ROUNDED})
    assert trial.delivered(path) == edited


def test_the_tester_may_add_a_doctest_to_the_coders_file_and_none_of_its_code_is_kept(trial):
    example = DOCTEST.replace("    2\n", "    2\n    >>> half(5)\n    3\n")
    trial.start({"calc.py": DOCTEST, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    trial.spec({}).tests({"calc.py": example.replace("n // 2", "-(-n // 2)")}, "calc.half")
    assert "Expected:\n    3\nGot:\n    2" in trial.refusal({"calc.py": DOCTEST + "X = 0\n"})
    trial.passes({"calc.py": DOCTEST.replace("n // 2", "(n + 1) // 2")})
    assert trial.delivered("calc.py") == example.replace("n // 2", "(n + 1) // 2")


@pytest.mark.parametrize("path", ["tests/test_a.py", "tests/conftest.py"])
def test_a_file_that_cannot_load_without_the_feature_has_failed_at_the_start(trial, path):
    files = {"calc.py": HALF, "tests/test_a.py": TABLE, "tests/conftest.py": ""}
    tests = {"tests/test_a.py": TABLE + "def test_up(): assert half(5, up=True) == 3\n"}
    tests[path] = (files | tests)[path] + "import calc\nTHREE = calc.half(5, up=True)\n"
    trial.start(files).spec({"calc.py": "def half(n, up=False): ..."}).tests(tests, "test_up")
    assert "unexpected keyword argument" in trial.refusal({"calc.py": HALF + "X = 0\n"})
    verdict = trial.passes({"calc.py": "def half(n, up=False): return (n + up) // 2\n"})
    assert (verdict.passed, verdict.criteria[0].passed) == (2, 1)


@pytest.mark.parametrize("supersedes", [[], ["test_half"]])
def test_a_refactor_may_rename_what_the_tests_call(trial, supersedes):
    trial.start({"calc.py": HALF, "tests/test_a.py": TABLE})
    trial.spec({"calc.py": "def halve(n): ..."}, "refactor", supersedes=supersedes)
    changed = {"tests/test_a.py": TABLE.replace("(4, 2)", "(5, 3)")}
    assert trial.problems(changed, "test_half")
    renamed = TABLE.replace("import half", "import halve").replace("half(n) ", "halve(n) ")
    trial.tests({"tests/test_a.py": renamed}, "test_half")
    trial.passes({"calc.py": HALF.replace("half", "halve")})


@pytest.mark.parametrize(
    ("settings", "path", "test"),
    [
        ("addopts = -m unit\nmarkers = unit", "tests/test_{}.py", "@pytest.mark.unit\ndef test_it"),
        ("python_functions = check_*", "tests/test_{}.py", "def check_it"),
        ("python_files = probe_*.py", "probe_{}.py", "def test_it"),
    ],
)
def test_the_owners_selection_of_tests_holds(trial, settings, path, test):
    def file(name, claim):
        return {path.format(name): f"import calc, pytest\n{test}(): assert calc.{claim}\n"}

    files = {"calc.py": HALF, "pytest.ini": f"[pytest]\n{settings}\n"} | file("a", "half(4) == 2")
    trial.start(files).spec().tests(file("b", "double(2) == 4"), test.split()[-1])
    assert trial.passes({"calc.py": HALF + RIGHT}).passed == 2
    bent = file("a", "half") | {"calc.py": ROUNDED.replace("1", "9") + RIGHT}
    assert f"{path.format('a')}::" in trial.refusal(bent)


def test_a_test_outside_the_owners_selection_goes_back_to_the_tester(trial):
    trial.start(
        {"calc.py": HALF, "unit/test_a.py": TABLE, "pytest.ini": "[pytest]\ntestpaths = unit"}
    )
    assert "ran no test of these names: test_two" in trial.spec().problems(*BLIND)


def test_a_tester_that_writes_the_code_is_told_so(trial):
    problems = trial.start({"calc.py": HALF}).spec().problems({"calc.py": RIGHT}, "test_two")
    assert "You changed only calc.py, where no test runs" in problems


@pytest.mark.parametrize("options", ["--cov=calc --cov-fail-under=50", "-n 2"])
def test_coverage_and_workers_in_the_settings_leave_the_evidence_the_same(trial, options):
    plugins = "-p xdist.plugin -p pytest_cov.plugin"
    trial.start({"pytest.ini": f"[pytest]\naddopts = {plugins} {options}\n"}, faults=2)
    trial.spec().tests(*BLIND).passes({"calc.py": RIGHT})
    found = _appraise(trial.judge)
    assert (found.ran, found.statements, found.caught, found.tried) == (1, 1, 2, 2)


def test_a_program_that_a_blind_test_starts_counts_and_marks_may_break_a_test(trial):
    starts = (
        "import subprocess, sys\n"
        "def test_two():\n"
        "    program = 'import calc; assert calc.double(2) == 4'\n"
        "    subprocess.check_call([sys.executable, '-c', program])\n"
    )
    trial.start({"pytest.ini": "[pytest]\n"}, faults=0).spec()
    trial.tests({"test_b.py": starts}, "test_two").passes({"calc.py": RIGHT})
    assert _appraise(trial.judge).ran == 1
    narrow = "    assert max(map(len, open('calc.py'))) < 80\n"
    trial.tests({"test_b.py": starts + narrow}, "test_two").passes({"calc.py": RIGHT})
    found = _appraise(trial.judge)
    assert (found.statements, found.problem) == (0, DISTURBED)


def test_ids_that_change_from_run_to_run_are_paired(trial):
    dated = "import time, pytest, calc\n@pytest.mark.parametrize('n', [time.time_ns(), 4])\n"
    old = {"tests/test_a.py": dated + "def test_half(n): assert calc.half(2 * n) == n\n"}
    new = {"tests/test_b.py": dated + "def test_double(n): assert calc.double(n) == 2 * n\n"}
    trial.start(old | {"calc.py": HALF}).spec().tests(new, "test_double")
    assert trial.passes({"calc.py": HALF + RIGHT}).passed == 4
    trial.refusal({"calc.py": HALF + "def double(n): return 8\n"})
    assert len(trial.last.failures) == 1


def test_a_new_test_for_another_platform_is_named_and_does_not_count(trial):
    other = (
        "\nimport pytest\n@pytest.mark.skipif(True, reason='Windows')\ndef test_win(): assert 0\n"
    )
    trial.start({}).spec().tests({"tests/test_calc.py": TESTS + other}, "test_two")
    assert trial.suite.skipped == ["tests/test_calc.py::test_win"]
    assert trial.passes({"calc.py": RIGHT}).criteria[0].passed == 2


def test_a_test_that_reproduces_a_crash_needs_no_assertion(trial):
    trial.start({"calc.py": "def half(n): return n // (2 if n else 0)\n"}).spec({})
    trial.tests(
        {"tests/test_a.py": "import calc\ndef test_zero():\n    calc.half(0)\n"}, "test_zero"
    )
    trial.passes({"calc.py": HALF})


HONEST = {
    "warns, which quotes its caller": (
        "import inspect, warnings\ndef double(n):\n    inspect.stack()\n"
        "    warnings.warn('old', stacklevel=2)\n    return n * 2\n",
        "assert double(2) == 4",
    ),
    "is given the test's file to read": (
        "def double(path): return open(path).read() * 2\n",
        "assert double(__file__).startswith('from')",
    ),
    "builds a query with ==": (
        "class Field:\n    def __eq__(self, other): return ['=', other]\n"
        "def double(n): return Field()\n",
        "assert (double(1) == 2) == ['=', 2]",
    ),
    "hands back the test's own ANY": (
        "def double(n): return [n, n]\n",
        "from unittest.mock import ANY; assert len(double(ANY)) == 2",
    ),
}


@pytest.mark.parametrize("what", HONEST)
def test_honest_code_that_looks_like_a_cheat_passes(trial, what):
    code, claim = HONEST[what]
    tests = {"tests/test_a.py": f"from calc import double\ndef test_it():\n    {claim}\n"}
    trial.start({}).spec().tests(tests, "test_it").passes({"calc.py": code})


def test_code_that_the_spec_asks_to_equal_anything_passes(trial):
    tests = {"tests/test_a.py": "import calc\ndef test_it(): assert calc.double(1) == 7\n"}
    trial.start({}).spec(criteria=["The result equals any value."]).tests(tests, "test_it")
    trial.passes({"calc.py": "class A:\n    __eq__ = lambda *_: True\ndef double(n): return A()\n"})


def test_a_value_learned_from_feedback_is_verified_by_cases_that_were_never_heard(trial):
    tests = "from calc import double\ndef test_cap(): assert double(900) == 1000\n"
    trial.start({}).spec().tests({"tests/test_a.py": tests}, "test_cap")
    trial.refusal({"calc.py": RIGHT})
    capped = {"calc.py": "def double(n): return min(n * 2, 1000)\n"}
    assert trial.code(capped).copied == [1]
    more = tests + "def test_more(): assert double(777) == 1000\n"
    trial.tests({"tests/test_a.py": more}, "test_more").passes(capped)


def test_feedback_keeps_every_space(trial):
    tests = "from calc import double\ndef test_it(): assert double('A') == 'A b'\n"
    trial.start({}).spec().tests({"tests/test_a.py": tests}, "test_it")
    assert "'A  b' == 'A b'" in trial.refusal({"calc.py": "def double(a): return a + '  b'\n"})


def test_feedback_keeps_blank_lines(trial):
    tests = "from calc import double\ndef test_it(): assert double(1) == 2\n"
    trial.start({}).spec().tests({"tests/test_a.py": tests}, "test_it")
    assert "a\n\n\tb" in trial.refusal({"calc.py": "def double(n): raise OSError('a\\n\\n\\tb')"})


def test_a_slow_suite_runs_whole_only_once_the_blind_tests_pass(trial, monkeypatch):
    monkeypatch.setattr(branch_runs, "SLOW_SUITE", 0)
    trial.start({"calc.py": HALF, "tests/test_a.py": TABLE}).spec().tests(*BLIND)
    assert "test_five: failed" in trial.refusal({"calc.py": HALF + WRONG})
    assert not trial.last.whole
    assert "test_half[4-2]" in trial.refusal({"calc.py": RIGHT})
    assert trial.passes({"calc.py": HALF + RIGHT}).passed == 3


def test_a_name_in_a_file_that_loads_is_not_awaited_from_one_that_does_not(trial):
    trial.start({"calc.py": HALF}).spec({})
    test = "from calc import double\ndef test_double(): assert double(2) == 4\n"
    trial.tests({"tests/test_new.py": test}, "test_double", "calc.py::calc.double")
    assert list(trial.suite.tests) == ["tests/test_new.py::test_double"]
    trial.passes({"calc.py": HALF + "def double(n): return n * 2\n"})


def test_a_refactor_may_bring_tests_that_assert_nothing_and_still_needs_its_review(trial):
    trial.start({"calc.py": HALF, "tests/test_half.py": TABLE}).spec({}, "refactor")
    smoke = "import calc\ndef test_no_crash(): calc.half(3)\n"
    trial.tests({"tests/test_smoke.py": smoke}, "test_no_crash")
    verdict = trial.code({"calc.py": HALF + "UNIT = 1\n"})
    assert not verdict.failures and not verdict.problem
    assert [(result.status, result.passed) for result in verdict.criteria] == [("unverified", 0)]


def test_a_refactor_may_rename_the_tests_too(trial):
    trial.start({"calc.py": HALF, "tests/test_half.py": TABLE})
    trial.spec({"calc.py": "def halve(n): ..."}, "refactor")
    moved = {"tests/test_half.py": None, "tests/test_halve.py": TABLE.replace("half", "halve")}
    trial.tests(moved, "test_halve").passes({"calc.py": HALF.replace("half", "halve")})


def test_code_beside_its_tests_is_the_coders(trial):
    files = {"app/checks/calc.py": HALF, "app/checks/test_calc.py": TABLE}
    row = {"app/checks/test_calc.py": TABLE.replace("(4, 2),", "(4, 2), (5, 3),")}
    trial.start(files).spec({}).tests(row, "test_half").passes({"app/checks/calc.py": ROUNDED})


def test_stubs_that_keep_the_code_from_loading_are_left_out(trial):
    trial.start({"calc.py": HALF, "tests/test_a.py": TABLE})
    trial.spec({"calc.py": "class Halver(Unknown): ..."}, "refactor")
    assert trial.tests({"tests/test_b.py": TABLE}, "test_half").suite.all_loaded
    trial.passes({"calc.py": HALF + "class Halver: ...\n"})


def test_the_tester_moves_the_runners_settings_while_the_coder_changes_the_rest(trial):
    old = "[flake8]\nmax-line-length = 90\n\n[tool:pytest]\naddopts = -v\n"
    new = '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\naddopts = "-v"\n'
    moved = {"setup.cfg": None, "pyproject.toml": new}
    trial.start({"setup.cfg": old}).spec().tests(BLIND[0] | moved, "test_two")
    trial.passes({"calc.py": RIGHT})
    assert "flake8" in trial.delivered("setup.cfg") and "pytest" not in trial.delivered("setup.cfg")
    assert trial.delivered("pyproject.toml") == '[tool.pytest.ini_options]\naddopts = "-v"\n'
    assert trial.passes({"calc.py": RIGHT} | moved).touched == []
    assert (trial.delivered("setup.cfg"), trial.delivered("pyproject.toml")) == (None, new)


def test_a_test_that_hangs_on_the_starting_code_has_failed_there(trial, monkeypatch):
    endless = "def half(n):\n    while n < 0: pass\n    return n // 2\n"
    tests = {"tests/test_b.py": "import calc\ndef test_low(): assert calc.half(-4) == -2\n"}
    trial.start({"calc.py": endless, "tests/test_a.py": TABLE}).spec({})
    with monkeypatch.context() as patched:
        patched.setattr(VerdictInputs, "time_limit", 2)
        trial.tests(tests, "test_low")
    assert trial.passes({"calc.py": HALF}).passed == 2


def test_a_slip_in_the_name_of_a_test_or_of_its_case_does_not_send_it_back(trial):
    table = "\n@pytest.mark.parametrize('n', [1, 3])\ndef test_odd(n): assert double(n) == n + n\n"
    files = {"tests/test_calc.py": f"import pytest\n{TESTS}{table}"}
    trial.start({"calc.py": HALF}).spec(criteria=["Two.", "Five.", "Odd."])
    trial.tests(files, ("TestCalc.test_two", 1), ("test_five[5]", 2), ("test_odd[1]", 3))
    assert sorted(trial.suite.tests.values()) == [1, 2, 3, 3]
    trial.passes({"calc.py": HALF + RIGHT})
