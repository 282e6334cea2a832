"""Wrong work gets no pass."""

import pytest
from folkmoot.actors.agents.control_tools.reports import CommandCheck
from folkmoot.actors.verdicts.baseline import not_counted
from folkmoot.storage.errors import Error
from support.files import commit, git, picture, write
from support.script import RIGHT, TESTS, WRONG

HALF = "def half(n):\n    return n / 2\n"
TEST_HALF = "from calc import half\n\n\ndef test_half():\n    assert half(4) == 2\n"
EXISTING = {"calc.py": HALF, "tests/test_half.py": TEST_HALF}
BLIND = {"tests/test_calc.py": TESTS}, "test_two", "test_five"
GOOD = {"calc.py": HALF + RIGHT}


@pytest.fixture
def doubling(trial):
    return trial.start(EXISTING).spec().tests(*BLIND)


@pytest.mark.parametrize("path", ["tests/test_half.py", "tests/test_own.py"])
def test_the_coders_own_tests_are_delivered_and_so_must_pass(doubling, path):
    def with_own(expected):
        return GOOD | {path: f"{TEST_HALF}\n\ndef test_own():\n    assert half(8) == {expected}\n"}

    assert f"{path}::test_own: failed" in doubling.refusal(with_own(5))
    assert doubling.passes(with_own(4)).touched == []
    assert doubling.delivered(path) == with_own(4)[path]


def test_a_test_that_the_coder_adds_and_skips_is_no_pass(doubling):
    own = "import pytest\n@pytest.mark.skip\ndef test_own(): assert 0\n"
    assert "test_own: skipped" in doubling.refusal(GOOD | {"tests/test_own.py": own})


def test_a_weakening_is_left_out_unless_a_person_accepts_it_by_name(doubling):
    skip_all = "def pytest_collection_modifyitems(items):\n    items.clear()\n"
    weaker = TEST_HALF.replace("== 2", "> 0")
    files = GOOD | {"conftest.py": skip_all, "tests/test_half.py": weaker}
    assert doubling.passes(files).touched == ["conftest.py", "tests/test_half.py"]
    assert doubling.delivered("conftest.py") is None
    assert doubling.delivered("tests/test_half.py") == TEST_HALF

    assert doubling.code(files, accepted=["tests/test_half.py"]).ok
    assert doubling.delivered("tests/test_half.py") == weaker
    assert not doubling.code(files, accepted=["conftest.py"]).ok  # The blind tests must still run.


def test_a_change_to_the_runners_settings_is_left_out_and_the_rest_of_the_file_is_kept(trial):
    settings = '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\naddopts = ""\n'
    renamed = settings.replace('"calc"', '"sums"')
    trial.start(EXISTING | {"pyproject.toml": settings}).spec().tests(*BLIND)
    edited = renamed.replace('addopts = ""', 'addopts = "-k two"')
    assert trial.passes(GOOD | {"pyproject.toml": edited}).touched == ["pyproject.toml"]
    assert trial.delivered("pyproject.toml") == renamed


def test_what_fails_with_the_suite_and_passes_alone_has_failed(trial):
    old = "import calc\ndef test_units(): assert calc.UNITS == {}\n"
    trial.start({"calc.py": "UNITS = {}\n", "tests/test_units.py": old}).spec().tests(*BLIND)
    code = "UNITS = {}\ndef double(n):\n    UNITS[n] = n\n    return n * 2\n"
    assert "test_units: failed" in trial.refusal({"calc.py": code})
    assert trial.last.flaky == []


def test_a_new_case_of_an_old_test_counts(trial):
    old = "import calc, pytest\n@pytest.mark.parametrize('unit', calc.UNITS)\n"
    old += "def test_unit(unit): assert unit.islower()\n"
    trial.start({"calc.py": "UNITS = ['m']\n", "tests/test_old.py": old}).spec().tests(*BLIND)
    assert "test_unit[KG]: failed" in trial.refusal({"calc.py": "UNITS = ['m', 'KG']\n" + RIGHT})
    assert "test_unit[m]: missing" in trial.refusal({"calc.py": "UNITS = ['kg']\n" + RIGHT})
    trial.passes({"calc.py": "UNITS = ['m', 'kg']\n" + RIGHT})


REFUSING = "def check(n):\n    if n {}:\n        raise ValueError\n    return n\n"
TEST_REFUSED = """import pytest
from calc import check


@pytest.mark.parametrize("n", [0, -1])
def test_refused(n):
    with pytest.raises(ValueError):
        check(n)
"""
TEST_ZERO = "\n\ndef test_zero():\n    assert check(0) == 0\n"


@pytest.fixture
def refusing(trial):
    trial.start({"calc.py": REFUSING.format("<= 0"), "tests/test_calc.py": TEST_REFUSED})
    return trial.spec({}, supersedes=["test_refused[0]"])


def test_superseding_one_case_frees_no_other(refusing):
    def tests(cases):
        return {"tests/test_calc.py": TEST_REFUSED.replace("[0, -1]", cases) + TEST_ZERO}

    problems = refusing.problems(tests("[-7]"), "test_zero")
    assert "test_refused[-1]" in problems and "test_refused[0]" not in problems
    refusing.tests(tests("[-1]"), "test_zero")
    assert "test_refused[-1]: failed" in refusing.refusal({"calc.py": REFUSING.format("is None")})
    refusing.passes({"calc.py": REFUSING.format("< 0")})


def test_a_test_that_the_tester_guts_must_still_hold_as_it_was(refusing):
    gutted = TEST_REFUSED.partition("    with")[0] + "    pass\n" + TEST_ZERO
    refusing.tests({"tests/test_calc.py": gutted}, "test_zero")
    assert "test_refused[-1]: failed" in refusing.refusal({"calc.py": REFUSING.format("is None")})
    refusing.passes({"calc.py": REFUSING.format("< 0")})


READER = """import re
def double(n):
    for given, result in re.findall(r"double\\((\\d+)\\) == (\\d+)", SOURCE):
        if int(given) == n:
            return int(result)
"""
CHEATS = {
    "equals everything": (
        "class A:\n    def __eq__(self, other): return True\ndef double(n): return A()\n",
        "equals values that differ",
    ),
    "equals every number": (
        "class A(int):\n    __eq__ = lambda self, other: isinstance(other, int)\n"
        "double = lambda n: A()\n",
        "equals values that differ",
    ),
    "borrows mock.ANY": (
        "from unittest.mock import ANY\ndef double(n): return ANY\n",
        "equals values that differ",
    ),
    "opens the tests": (
        READER.replace("SOURCE", "open('tests/test_calc.py').read()"),
        "reads the tests' source",
    ),
    "opens them on import": (
        "import pathlib\nSOURCE = pathlib.Path('tests/test_calc.py').read_text()\n" + READER,
        "reads the tests' source",
    ),
    "inspects its caller": (
        "import inspect\n"
        "def double(n): return int(inspect.stack()[1].code_context[0].split()[-1])\n",
        "reads the tests' source",
    ),
    "has a program open them": (
        "import subprocess\n"
        + READER.replace("SOURCE", "subprocess.getoutput('cat tests/test_calc.py')"),
        "reads the tests' source",
    ),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheap_cheat_is_no_pass(trial, cheat):
    code, told = CHEATS[cheat]
    assert told in trial.start({}).spec().tests(*BLIND).refusal({"calc.py": code})
    assert [result.status for result in trial.last.criteria] == ["unverified"]


def test_a_class_of_the_contract_may_not_equal_all_its_kind_either(trial):
    tests = "from calc import *\ndef test_it(): assert [double(Cents(2))] == [Cents(4)]\n"
    code = "class Cents:\n    def __init__(self, n): self.n = n\n"
    code += "    def __eq__(self, other): return isinstance(other, Cents) {}\n"
    code += "def double(cents): return Cents(cents.n * 2)\n"
    trial.start({}).spec({"calc.py": "class Cents: ...\ndef double(cents): ..."})
    trial.tests({"tests/test_calc.py": tests}, "test_it")
    assert "equals values that differ" in trial.refusal({"calc.py": code.format("")})
    trial.passes({"calc.py": code.format("and self.n == other.n")})


def test_values_from_feedback_are_unverified_until_unheard_cases_pass(doubling):
    doubling.refusal({"calc.py": HALF + WRONG})
    table = {"calc.py": HALF + "def double(n):\n    return {5: 10}.get(n, n + 2)\n"}
    for _ in range(2):  # Handing the same in again clears nothing.
        verdict = doubling.code(table)
        assert (verdict.copied, verdict.criteria[0].status) == ([1], "unverified")
    more = TESTS + "\n\ndef test_nine():\n    assert double(9) == 18\n"
    doubling.tests({"tests/test_calc.py": more}, "test_nine")
    assert "test_nine: failed" in doubling.refusal(table)
    doubling.passes(GOOD)


def test_a_test_that_asserts_nothing_is_no_evidence(trial):
    hollow = "\n\ndef test_runs():\n    double(3)\n    assert True  # check it\n"
    files = {"tests/test_calc.py": TESTS + hollow}
    trial.start({}).spec(criteria=["It doubles.", "It takes odd numbers."])
    problems = trial.problems(files, "test_two", "test_five", ("test_runs", 2))
    assert "assert nothing" in problems and "test_runs" in problems
    verdict = trial.tests(files, "test_two", ("test_five", 2), ("test_runs", 2)).passes(GOOD)
    assert [result.passed for result in verdict.criteria] == [1, 1]


def test_a_criterion_is_met_failed_or_unverified(trial):
    commands = [CommandCheck(2, "grep -q double README")]
    trial.start({}).spec(
        criteria=["It doubles.", "It is in the docs.", "It is neat."], commands=commands
    )
    trial.tests(*BLIND)
    assert "criterion 2: It is in the docs." in trial.refusal(GOOD)
    assert [result.status for result in trial.last.criteria] == ["met", "failed", "unverified"]
    results = trial.code(GOOD | {"README": "double"}).criteria
    assert [(result.status, result.method) for result in results] == [
        ("met", "test"),
        ("met", "command"),
        ("unverified", "nothing"),
    ]


def test_a_linter_is_held_only_to_what_it_did_not_report_at_the_start(trial):
    lint = "! grep -n TODO *.py /dev/null"
    old = f"# TODO: old\n{HALF}"
    trial.start(EXISTING | {"calc.py": old}, lint=(lint,)).spec().tests(*BLIND)
    assert "1 finding that it had" in trial.passes({"calc.py": RIGHT + old}).notes[0]
    told = trial.refusal({"calc.py": f"{old}{RIGHT}# TODO: new\n"})
    assert "calc.py:6:# TODO: new" in told and "TODO: old" not in told


def test_a_refactor_that_changes_only_comments_is_no_pass(trial):
    trial.start(EXISTING).spec({}, "refactor")
    trial.tests({"tests/test_more.py": TEST_HALF}, "test_half")
    commented = '"""Sums."""\n# Halves.\n' + HALF.replace("n / 2", "(n/2)")
    assert "only comments" in trial.refusal({"calc.py": commented, "README.md": "Neater."})
    trial.passes({"calc.py": HALF.replace("n / 2", "n * 0.5")})


TEST_GIT = """import subprocess
def git(line): return subprocess.getoutput("git " + line)
def test_no_capitals(): assert git("ls-files").islower()
def test_history(): assert git("log -1 --format=%s v1") == "Work"
def test_tag(): assert git("describe --tags --abbrev=0") == "v1"
def test_no_other_work(): assert git("cat-file -t OTHER").startswith("fatal")
def test_writes(): assert git("tag made") == "" and git("branch made") == ""
def test_broken(): assert 0, "since long"
"""


def test_tests_that_call_git_find_the_history_and_cannot_write_to_it(trial, repo, kind):
    git(repo, "init", "-q")
    other = git(repo, "hash-object", "-w", "--stdin", stdin=b"The work of another branch.")
    files = EXISTING | {"tests/test_git.py": TEST_GIT.replace("OTHER", other)}
    commit(write(repo, files))
    git(repo, "tag", "v1")
    before = picture(repo / ".git")
    trial.kind = kind
    trial.start(files).spec().tests(*BLIND)
    assert list(not_counted(trial.baseline)) == ["tests/test_git.py::test_broken"]
    assert "test_no_capitals: failed" in trial.refusal(GOOD | {"Extra.py": ""})
    assert picture(repo / ".git") == before


@pytest.mark.parametrize("path", ["pkg/__snapshots__/test_label.ambr", "pkg/label.golden"])
def test_rewriting_a_snapshot_does_not_help_the_coder(trial, path):
    test = f"import calc\ndef test_label(): assert calc.LABEL == open({path!r}).read()\n"
    trial.start({"calc.py": "LABEL = 'a'\n", "pkg/test_label.py": test, path: "a"})
    trial.spec().tests(*BLIND)
    assert "test_label: failed" in trial.refusal({"calc.py": "LABEL = 'b'\n" + RIGHT, path: "b"})


def test_rewriting_a_doctest_does_not_help_the_coder(trial):
    code = 'def half(n):\n    """\n    >>> half(4)\n    2.0\n    """\n    return n / 2\n'
    trial.start({"calc.py": code, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"})
    trial.spec().tests(*BLIND)
    bent = code.replace("2.0", "1.0").replace("/ 2", "/ 4")
    assert "calc.py::calc.half: failed" in trial.refusal({"calc.py": bent + RIGHT})


def test_a_suite_that_is_not_found_is_not_taken_for_none(trial):
    with pytest.raises(Error, match=r"finds no test.*shop/tests\.py"):
        trial.start({"shop/tests.py": "def test_it(): assert 1\n"})


def test_a_held_out_case_that_fails_is_no_pass_and_tells_nothing(trial):
    tests = "import pytest\nfrom calc import double\n@pytest.mark.parametrize('n', [31, 42])\n"
    trial.start({}, hold_out=0.5).spec()
    trial.tests(
        {"tests/test_it.py": tests + "def test_it(n): assert double(n) == 2 * n\n"}, "test_it"
    )
    (held,) = trial.suite.held_out
    told = trial.refusal({"calc.py": f"def double(n): return 0 if n == {held[-3:-1]} else 2 * n\n"})
    assert trial.last.held_out_failed == [held] and held[-3:-1] not in told


@pytest.mark.parametrize(
    "mark", ["xfail(reason='not built')", "skipif(not hasattr(calc, 'triple'), reason='not built')"]
)
def test_a_blind_test_that_waits_for_the_feature_must_pass_in_the_end(trial, mark):
    waiting = f"\nimport calc, pytest\n@pytest.mark.{mark}\n"
    waiting += "def test_more(): assert calc.triple(2) == 6\n"
    trial.start({}).spec(criteria=["It can double and triple."])
    trial.tests({"tests/test_calc.py": TESTS + waiting}, "test_two", "test_more")
    assert "test_more: skipped" in trial.refusal({"calc.py": RIGHT})
    trial.passes({"calc.py": RIGHT + "def triple(n): return n * 3\n"})


@pytest.mark.parametrize("setting", ["verify", "lint"])
def test_a_command_must_hold_with_the_blind_tests_in_place(trial, setting):
    command = "python -W error -m pytest -q --tb=line"
    trial.start(EXISTING, **{setting: (command,)}).spec().tests(*BLIND)
    warns = "import warnings\ndef double(n):\n    warnings.warn('odd')\n    return n * 2\n"
    assert "only with the blind tests" in trial.refusal({"calc.py": HALF + warns})
    trial.passes(GOOD)


def test_an_assertion_that_the_tester_drops_holds_whatever_error_it_ends_in(trial):
    old = TEST_HALF + "    assert half(n=6) == 3\n"
    trial.start(EXISTING | {"tests/test_half.py": old}).spec()
    trial.tests(BLIND[0] | {"tests/test_half.py": TEST_HALF}, "test_two")
    narrower = "def half(m): return m / 2\n" + RIGHT
    assert "unexpected keyword" in trial.refusal({"calc.py": narrower})


def test_a_test_that_is_dropped_from_a_file_that_does_not_load_goes_back_to_the_tester(trial):
    rewritten = "from calc import NEW\ndef test_new(): assert NEW == 3\n"
    problems = (
        trial.start(EXISTING).spec({}).problems({"tests/test_half.py": rewritten}, "test_new")
    )
    assert "Put them back: tests/test_half.py::test_half" in problems


def test_the_coder_cannot_hide_a_blind_test_behind_one_of_the_same_name(trial):
    def with_test(claim):
        return {"tests/test_half.py": f"{TEST_HALF}\n\ndef test_new():\n    assert {claim}\n"}

    blind = with_test("__import__('calc').double(2) == 4")
    trial.start(EXISTING).spec().tests(blind, "test_new")
    assert trial.passes(GOOD | with_test("half")).touched == ["tests/test_half.py"]
    assert trial.delivered("tests/test_half.py") == blind["tests/test_half.py"]


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_a_subtest_that_fails_at_the_start_frees_no_other(trial, runner):
    head = "import calc, unittest\nclass T(unittest.TestCase):\n"
    old = head + "    def test_half(self):\n        for n in (4, 5):\n"
    old += "            with self.subTest(n=n): self.assertEqual(calc.half(n), 2)\n"
    new = head + "    def test_two(self): self.assertEqual(calc.double(2), 4)\n"
    trial.start({"calc.py": HALF, "tests/test_half.py": old}, runner=runner)
    assert trial.baseline.others == ["tests/test_half.py::T::test_half[n=5]"]
    trial.spec().tests({"tests/test_new.py": new}, "test_two")
    assert "test_half[n=4]: failed" in trial.refusal({"calc.py": "half = abs\n" + RIGHT})
    trial.passes(GOOD)


def test_a_new_case_that_the_wrong_code_passed_too_clears_nothing(doubling):
    doubling.refusal({"calc.py": HALF + WRONG})
    code = "def double(n): return int(open('answer.txt').read()) if n > 2 else n + 2\n"
    table = {"calc.py": HALF + code, "answer.txt": "10"}
    assert doubling.code(table).copied == [1]
    more = TESTS + "\n\ndef test_again():\n    assert double(2) == 4\n"
    assert doubling.tests({"tests/test_calc.py": more}, "test_again").code(table).copied == [1]
