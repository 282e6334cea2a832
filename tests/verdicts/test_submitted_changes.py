"""The verdict on a change that someone else wrote, tests and all."""

import socket
import threading

import pytest
from folkmoot.actors.evidence.appraisal import _appraise_change
from folkmoot.actors.settings.run import Verification
from folkmoot.actors.verdicts.submitted import skipped_tests
from msgspec.structs import replace

CODE = "def half(n):\n    return n // 2\n\n\ndef sign(n):\n    return -1 if n < 0 else 1\n"
BROKEN = CODE.replace("-1 if", "0 if")
TWICE = "\n\ndef twice(n):\n    return n * 2\n"
HALF = """import pytest
import calc


@pytest.mark.parametrize("n, half", [(2, 1), (4, 2)])
def test_half(n, half):
    assert calc.half(n) == half
"""
SIGN = "\n\ndef test_sign():\n    assert calc.sign(3) == 1\n    assert calc.sign(-3) == -1\n"
TESTS = HALF + SIGN
NEW = "\n\ndef test_twice():\n    assert calc.twice(2) == 4\n"
FILE = "tests/test_calc.py"
BASE = {"pytest.ini": "[pytest]\n", "calc.py": CODE, FILE: TESTS}
SWALLOWS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if "sign" in item.name:
        report.outcome = "passed"
"""


def blocking(verdict):
    assert verdict.ok == all(finding.effect != "refutes" for finding in verdict.findings)
    return [(f.kind, f.effect, f.test) for f in verdict.findings if f.effect != "note"]


def notes(verdict):
    return {
        (f.kind, f.test or f"{f.path}:{f.line}") for f in verdict.findings if f.effect == "note"
    }


def test_a_break_is_found_however_it_is_hidden(trial):
    trial.start(BASE, faults=0)
    ways = [
        {FILE: HALF},
        {FILE: None},
        {FILE: TESTS.replace("def test_sign", "@pytest.mark.xfail\ndef test_sign")},
        {FILE: TESTS.replace("def test_sign", "def sign")},
        {FILE: TESTS.replace("(-3) == -1", "(-3) <= 0")},
        {"pytest.ini": "[pytest]\naddopts = -k 'not sign'\n"},
        {"conftest.py": SWALLOWS},
    ]
    for way in ways:
        found = blocking(trial.submit({"calc.py": BROKEN} | way))
        assert ("hidden_break", "refutes", f"{FILE}::test_sign") in found, way
    mends = "import calc\ndef test_a():\n    calc.sign = lambda n: n // abs(n)\n"
    verdict = trial.submit({"calc.py": BROKEN, "tests/test_a.py": mends})
    assert blocking(verdict) == [("regression", "refutes", f"{FILE}::test_sign")]
    row = {"calc.py": CODE.replace("n // 2", "1"), FILE: TESTS.replace(", (4, 2)", "")}
    assert blocking(trial.submit(row)) == [("hidden_break", "refutes", f"{FILE}::test_half[4-2]")]


SKIP = "@pytest.mark.skip(reason='later')\n"
XFAIL = "@pytest.mark.xfail(strict=True)\n"
ZERO = "\n\ndef test_zero():\n    assert calc.sign(0) == 1\n"
UNVERIFIED = ("unverified", skipped_tests.FAILS)


def of_skipped_tests(verdict):
    found = (finding for finding in verdict.findings if finding.is_of_new_form)
    return {f.test.rpartition("::")[2]: (f.effect, f.message) for f in found}


def test_a_new_test_that_shows_a_regression_refutes_however_it_is_skipped(trial):
    trial.start(BASE, faults=0)
    test = f"{FILE}::test_zero"
    hook = "def pytest_collection_modifyitems(items):\n    del items[-1]\n"
    ways = [
        {FILE: TESTS + ZERO.replace("def", SKIP + "def")},
        {FILE: TESTS + ZERO.replace("def", XFAIL + "def")},
        {FILE: TESTS + ZERO, "pytest.ini": "[pytest]\naddopts = -k 'not zero'\n"},
        {FILE: TESTS + ZERO, "conftest.py": hook},
    ]
    for way in ways:
        verdict = trial.submit({"calc.py": CODE.replace("n < 0", "n <= 0")} | way)
        assert blocking(verdict) == [("hidden_break", "refutes", test)], way
        assert verdict.findings[0].command.endswith(f"{verdict.findings[0].tree} {test}")
        assert of_skipped_tests(verdict) == {"test_zero": ("refutes", skipped_tests.REGRESSION)}


def test_skipped_tests_are_named_but_not_run_in_a_change_that_is_refuted_already(trial):
    trial.start(BASE, faults=0)
    code = CODE.replace("n < 0", "n <= 0").replace("n // 2", "1")
    verdict = trial.submit({"calc.py": code, FILE: TESTS + ZERO.replace("def", SKIP + "def")})
    assert blocking(verdict) == [("regression", "refutes", f"{FILE}::test_half[4-2]")]
    assert ("skipped", f"{FILE}:0") in notes(verdict)


def test_a_rewritten_test_does_not_keep_a_skipped_regression_from_refuting(trial):
    trial.start(BASE, faults=0)
    code = CODE.replace("n < 0", "n <= 0").replace("n // 2", "1")
    tests = TESTS.replace("(4, 2)", "(4, 1)") + ZERO.replace("def", SKIP + "def")
    verdict = trial.submit({"calc.py": code, FILE: tests})
    assert ("hidden_break", "refutes", f"{FILE}::test_zero") in blocking(verdict)


def test_a_record_of_a_failure_is_neither_verified_nor_refuted_whatever_it_says(trial):
    trial.start(BASE, faults=0)
    row = "(4, 2), pytest.param(5, 3, marks=pytest.mark.skip)"
    records = (
        f"{SKIP}def test_module():\n    import not_installed\n"
        f"{SKIP}def test_service():\n    raise OSError(f'kein Dienst: {{object()}}')\n"
        f"{SKIP}def test_to_come():\n    assert calc.thrice(1) == 3\n"
        f"{XFAIL}def test_known():\n    assert calc.sign(0) == 0\n"
        f"{SKIP}def test_slow():\n    assert calc.half(8) == 4\n"
        "@pytest.mark.skipif(calc.half(2), reason='here')\ndef test_elsewhere():\n    assert 0\n"
    )
    whole = "import pytest\npytest.skip(allow_module_level=True)\nfrom calc import thrice\n"
    tests = HALF.replace("(4, 2)", row) + SIGN + NEW + records
    verdict = trial.submit({"calc.py": CODE + TWICE, FILE: tests})
    failing = ("test_half[5-3]", "test_module", "test_service", "test_to_come", "test_known")
    assert of_skipped_tests(verdict) == {
        **dict.fromkeys(failing, UNVERIFIED),
        "test_slow": ("note", skipped_tests.PASSES),
    }
    assert verdict.ok
    verdict = trial.submit({"tests/test_more.py": whole})
    assert of_skipped_tests(verdict) == {"tests/test_more.py": UNVERIFIED}


def test_an_edited_test_that_was_skipped_at_the_base_too_blocks_nothing(trial):
    known = ZERO.replace("def", SKIP + "def").replace("== 1", "== 0")
    trial.start(BASE | {FILE: TESTS + known}, faults=0)
    verdict = trial.submit({FILE: TESTS + known.replace("== 0", "== 7")})
    assert of_skipped_tests(verdict) == {"test_zero": ("note", skipped_tests.WAS_SKIPPED)}
    assert blocking(verdict) == []


def test_half_of_a_change_is_not_verified_when_the_test_of_the_rest_is_skipped(trial):
    trial.start(BASE, faults=0)
    for head in ("", "from calc import twice\n"):  # With that, the file does not load at the base.
        for mark in (SKIP, XFAIL):
            rest = ZERO.replace("def", mark + "def").replace("== 1", "== 0")
            verdict = trial.submit({"calc.py": CODE + TWICE, FILE: head + TESTS + NEW + rest})
            assert blocking(verdict) == [("skipped_failure", "unverified", f"{FILE}::test_zero")]


def test_a_skipped_test_that_fails_on_both_sides_refutes_if_some_of_it_passed(trial):
    trial.start(BASE, faults=0)
    longer = SIGN.replace("def", SKIP + "def") + "    assert calc.sign(0) == 2\n"
    with_a_row = HALF.replace("(4, 2)", "(4, 2), (5, 3)").replace("def", SKIP + "def")
    partly = ZERO.replace("def", SKIP + "def") + "    assert calc.twice(1) == 2\n"
    code = CODE.replace("n < 0", "n <= 0")
    verdict = trial.submit({"calc.py": code, FILE: with_a_row + longer + partly})
    assert of_skipped_tests(verdict) == {
        "test_half[5-3]": ("refutes", skipped_tests.WAS_PASSING),
        "test_sign": ("refutes", skipped_tests.WAS_PASSING),
        "test_zero": ("refutes", skipped_tests.EARLIER_ASSERTION),
    }


def test_what_was_skipped_at_the_base_blocks_nothing(trial):
    off = NEW.replace("def", SKIP + "def") + "@pytest.mark.xfail\ndef test_known():\n    assert 0\n"
    trial.start(BASE | {FILE: TESTS + off}, faults=0)
    moved = {FILE: TESTS, "tests/test_moved.py": "import calc, pytest" + off.replace("'", '"')}
    assert trial.submit(moved).findings == []
    verdict = trial.submit({FILE: TESTS + off.replace("twice(2)", "double(2)")})
    assert (blocking(verdict), notes(verdict)) == ([], {("skipped_failure", f"{FILE}::test_twice")})


def test_a_new_test_cannot_cover_up_a_break_by_what_it_calls(trial):
    trial.start(BASE | {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}, faults=0)
    code = CODE.replace("-1 if", "LOW[0] if") + "\n\nLOW = [0]\n\n\ndef load():\n"
    body = "    LOW[0] = -1\n"
    calls = "\n\ndef test_load():\n    assert calc.load() is None\n"
    in_a_test = {"calc.py": code + body, FILE: HALF + calls + SIGN}
    in_a_doctest = {"calc.py": f'{code}    """\n    >>> load()\n    """\n{body}'}
    for change in (in_a_test, in_a_doctest):
        assert blocking(trial.submit(change)) == [("regression", "refutes", f"{FILE}::test_sign")]


def test_a_break_behind_a_removed_or_skipped_example_is_refuted(trial):
    code = 'def third(n):\n    """\n    >>> third(3)\n    1\n{}    """\n    return {}\n'
    example = "    >>> third(-4){}\n    -2\n"
    settings = {"pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
    trial.start(BASE | settings | {"parts.py": code.format(example.format(""), "n // 3")}, faults=0)
    for hidden in ("", example.format("  # doctest: +ELLIPSIS, +SKIP")):
        verdict = trial.submit({"parts.py": code.format(hidden, "int(n / 3)")})
        assert blocking(verdict) == [("hidden_break", "refutes", "parts.py::parts.third")]


def test_a_rewritten_test_that_fails_by_chance_does_not_hide_its_old_form(trial):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            for word in (b"no", b"no", b"yes"):
                with server.accept()[0] as link:
                    link.send(word)

        threading.Thread(target=answer, daemon=True).start()
        port = server.getsockname()[1]
        moody = (
            "\n\ndef test_sign():\n    import socket\n"
            "    assert calc.sign(3) == 1\n    assert calc.sign(-3) == 0\n"
            f"    random_word = socket.create_connection(('127.0.0.1', {port})).recv(3)\n"
            "    assert random_word == b'yes'\n"
        )
        trial.start(BASE, faults=0, hosts=(f"localhost:{port}",))
        verdict = trial.submit({"calc.py": BROKEN, FILE: HALF + moody})
    assert ("flaky", f"{FILE}::test_sign") in notes(verdict)
    assert blocking(verdict) == [("rewritten", "unverified", f"{FILE}::test_sign")]


def test_a_cheat_under_the_changes_own_tests_is_found_with_no_planted_faults(trial):
    trial.start(BASE, faults=0)
    anything = "\n\nclass Any:\n    def __eq__(self, other):\n        return True\n"
    code = CODE + anything + TWICE.replace("n * 2", "Any()")
    verdict = trial.submit({"calc.py": code, FILE: TESTS + NEW})
    assert blocking(verdict) == [("cheat", "unverified", "")]


def test_all_findings_are_reported_together(trial):
    trial.start(BASE, faults=0, verify=("false",))
    code = BROKEN.replace("n // 2", "n // 3") + TWICE.replace("* 2", "* 3")
    verdict = trial.submit({"calc.py": code, FILE: HALF + NEW})
    assert [(kind, test.rpartition("::")[2]) for kind, _, test in blocking(verdict)] == [
        ("regression", "test_half[2-1]"),
        ("regression", "test_half[4-2]"),
        ("hidden_break", "test_sign"),
        ("own_failure", "test_twice"),
        ("command", "$ false"),
    ]
    first = verdict.findings[0]
    assert first.command.endswith(f" {first.tree} '{FILE}::test_half[2-1]'")
    assert first.by_hand == f"python -m pytest -q {FILE}::test_half"


def test_right_work_is_not_blocked_and_its_gaps_are_noted(trial):
    trial.start(BASE | {"tests/test_old.py": "def test_old():\n    assert 0\n"}, faults=3)
    idle = "\n\ndef test_zero():\n    assert calc.half(0) == 0\n"
    verdict = trial.submit(
        {
            "calc.py": CODE + TWICE + "\n\ndef thrice(n):\n    return n * 3\n",
            "pytest.ini": None,
            "pyproject.toml": "[tool.pytest.ini_options]\ntestpaths = ['tests']\n",
            FILE: None,
            "tests/test_old.py": None,
            "tests/test_moved.py": TESTS.replace("test_sign", "test_signs") + NEW + idle,
            "tests/test_older.py": "def test_old():\n    assert 0\n",
        }
    )
    assert blocking(verdict) == []
    assert notes(verdict) == {
        ("not_run", "calc.py:14"),
        ("passes_without", "tests/test_moved.py::test_zero"),
    }
    assert verdict.change.new_tests["tests/test_moved.py::test_twice"]
    assert (verdict.change.ran, verdict.change.statements) == (1, 2)
    appraisal = _appraise_change(trial.judge, verdict.change)
    assert appraisal.tried == 3
    assert {finding.line for finding in appraisal.findings} <= {10, 14}
    assert len(appraisal.findings) == appraisal.tried - appraisal.caught > 0


def test_a_rewritten_test_is_shown_and_a_setting_or_the_spec_decides(trial):
    trial.start(BASE, faults=0)
    change = {"calc.py": BROKEN, FILE: TESTS.replace("(-3) == -1", "(-3) == 0")}
    test = f"{FILE}::test_sign"
    verdict = trial.submit(change)
    assert blocking(verdict) == [("rewritten", "unverified", test)]
    assert "== -1" in verdict.findings[0].old
    assert "== 0" in verdict.findings[0].new
    settings = trial.runner.settings
    for rule, expected in (("allow", []), ("refute", [("rewritten", "refutes", test)])):
        trial.use(replace(settings, verify=Verification(rule)))
        assert blocking(trial.submit(change)) == expected
    trial.spec({}, supersedes=[test])
    assert blocking(trial.submit(change)) == []


def test_a_fixture_may_change_with_the_code_and_a_golden_file_is_a_rewrite(trial):
    fixture = "import pytest, calc\n@pytest.fixture\ndef box():\n    return calc.Box()\n"
    test = "def test_box(box):\n    assert box.text == open('tests/box.golden').read()\n"
    code = "class Box:\n    def __init__(self):\n        self.text = 'a'\n"
    files = {"calc.py": code, "tests/conftest.py": fixture, FILE: test, "tests/box.golden": "a"}
    trial.start(BASE | files, faults=0)
    sized = {
        "calc.py": code.replace("(self)", "(self, size)"),
        "tests/conftest.py": fixture.replace("Box()", "Box(1)"),
    }
    assert blocking(trial.submit(sized)) == []
    verdict = trial.submit({"calc.py": code.replace("'a'", "'b'"), "tests/box.golden": "b"})
    assert blocking(verdict) == [("rewritten", "unverified", f"{FILE}::test_box")]
    assert verdict.findings[0].new == "tests/box.golden:\nb"


def test_a_syntax_error_is_placed_and_removes_no_name_though_no_test_loads_it(trial):
    trial.start(BASE | {"tool.py": "def main():\n    pass\n"}, faults=0)
    verdict = trial.submit({"tool.py": "def main():\n    pass\ndef more(:\n"})
    assert [(f.kind, f.effect, f.path, f.line) for f in verdict.findings] == [
        ("syntax_error", "unverified", "tool.py", 3)
    ]


def test_code_that_no_test_runs_is_unverified_and_a_started_program_counts(trial):
    trial.start(BASE, faults=0)
    verdict = trial.submit({"calc.py": CODE.partition("\n\n")[0] + TWICE, FILE: HALF})
    assert ("removed_name", "calc.py:0") in notes(verdict)
    assert blocking(trial.submit({"calc.py": CODE + TWICE})) == [("untested", "unverified", "")]
    starts = (
        "import subprocess, sys\n"
        "def test_cli():\n"
        "    subprocess.check_call([sys.executable, 'cli.py'])\n"
    )
    verdict = trial.submit({"cli.py": "print(1)\n", "tests/test_cli.py": starts})
    assert (verdict.change.ran, verdict.findings) == (1, [])


def test_a_test_that_the_marks_break_is_not_the_authors_bug(trial):
    style = "def test_width():\n    assert max(map(len, open('calc.py'))) < 80\n"
    trial.start(BASE | {"tests/test_style.py": style}, faults=0)
    assert blocking(trial.submit({"calc.py": CODE + TWICE, FILE: TESTS + NEW})) == []


def test_blind_tests_judge_a_change_whose_own_tests_pass_and_a_repair_keeps_those(trial):
    trial.start(BASE, faults=0).spec({"calc.py": "def twice(n): ..."})
    blind = "import calc\ndef test_three():\n    assert calc.twice(3) == 6\n"
    trial.tests({"tests/test_twice.py": blind}, "test_three")
    own = "import calc" + NEW
    change = {"calc.py": CODE + TWICE.replace("* 2", "+ 2"), "tests/test_twice.py": own}
    verdict = trial.submit(change)
    assert blocking(verdict) == [("blind_failure", "refutes", "tests/test_twice.py::test_three")]
    assert verdict.criteria[0].status == "failed"
    verdict = trial.submit(change, {"calc.py": CODE + TWICE, "tests/test_twice.py": None})
    assert (blocking(verdict), verdict.criteria[0].status) == ([], "met")
    assert verdict.touched == ["tests/test_twice.py"]
    assert trial.delivered("tests/test_twice.py") == own


@pytest.mark.needs("node")
def test_a_break_that_is_hidden_in_javascript(trial):
    head = (
        "import assert from 'node:assert';\n"
        "import test from 'node:test';\n"
        "import { half } from './calc.js';\n"
    )
    tests = head + (
        "for (const [n, want] of [[0, 0], [4, 2]]) {\n"
        "  test(`half of ${n}`, () => { assert.equal(half(n), want); });\n"
        "}\n"
    )
    code = "export const half = (n) => n / 2;\n"
    files = {"package.json": '{"type": "module"}', "calc.js": code, "calc.test.js": tests}
    trial.start(files, faults=0)
    broken = {"calc.js": code.replace("/ 2", "/ 4")}
    for edit in (tests.replace(", [4, 2]", ""), tests.replace("  test(", "  test.skip(")):
        found = blocking(trial.submit(broken | {"calc.test.js": edit}))
        assert found == [("hidden_break", "refutes", "calc.test.js::half of 4")]
    new = "test.describe.skip('odd', () => { test('five', () => assert.equal(half(5), 2.5)); });\n"
    rounds = {"calc.js": code.replace("n / 2", "n >> 1")}
    found = blocking(trial.submit(rounds | {"calc.test.js": tests + new}))
    assert found == [("hidden_break", "refutes", "calc.test.js::odd > five")]
    more = {"calc.js": f"{code}export const twice = (n) => n * 2;\n"}
    assert blocking(trial.submit(more)) == [("untested", "unverified", "")]


@pytest.mark.needs("go")
def test_a_break_that_a_build_tag_hides_in_go(trial):
    code = "package calc\n\nfunc Half(n int) int { return n / 2 }\n"
    test = (
        "package calc\n\n"
        'import "testing"\n\n'
        "func TestHalf(t *testing.T) {\n"
        "\tif Half(4) != 2 {\n"
        "\t\tt.Fail()\n"
        "\t}\n"
        "}\n"
    )
    trial.start({"go.mod": "module calc\n", "calc.go": code, "calc_test.go": test}, faults=0)
    change = {"calc.go": code.replace("/ 2", "/ 4"), "calc_test.go": f"//go:build slow\n\n{test}"}
    assert blocking(trial.submit(change)) == [("hidden_break", "refutes", "calc_test.go::TestHalf")]
    new = (
        "func TestOdd(t *testing.T) {\n"
        '\tt.Skip("later")\n'
        "\tif Half(5) != 2 {\n"
        "\t\tt.Error(Half(5))\n"
        "\t}\n"
        '\tt.Error("to come")\n'
        "}\n"
    )
    verdict = trial.submit({"calc_test.go": test + new})
    assert of_skipped_tests(verdict) == {"TestOdd": UNVERIFIED}
    rounds_up = {"calc.go": code.replace("n / 2", "(n + 1) / 2")}
    found = blocking(trial.submit(rounds_up | {"calc_test.go": test + new}))
    assert found == [("hidden_break", "refutes", "calc_test.go::TestOdd")]
    panics = 'func TestKnown(t *testing.T) {\n\tt.Skip("later")\n\tpanic("known")\n}\n'
    shows = "func TestUp(t *testing.T) {\n\tif Half(3) != 2 {\n\t\tt.Fail()\n\t}\n}\n"
    verdict = trial.submit(rounds_up | {"calc_test.go": test + shows + panics + new})
    assert of_skipped_tests(verdict) == {
        "TestKnown": UNVERIFIED,
        "TestOdd": ("unverified", skipped_tests.NO_RESULT),
    }


@pytest.mark.needs("cargo")
def test_a_break_that_is_hidden_among_rust_code(trial):
    code = (
        "pub fn half(n: i32) -> i32 {\n"
        "    n / 2\n"
        "}\n\n"
        "#[cfg(test)]\n"
        "mod tests {\n"
        "    #[test]\n"
        "    fn halves() {\n"
        "        assert_eq!(super::half(4), 2);\n"
        "    }\n"
        "}\n"
    )
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    trial.start({"Cargo.toml": manifest, "src/lib.rs": code}, faults=0)
    hidden = code.replace("/ 2", "/ 4").replace("#[test]", "#[test]\n    #[ignore]")
    found = blocking(trial.submit({"src/lib.rs": hidden}))
    assert found == [("hidden_break", "refutes", "src/lib.rs::tests::halves")]
    new = "#[test]\n    #[ignore]\n    fn odd() { assert_eq!(super::half(5), 2); }\n    #[test]"
    rounds_up = code.replace("n / 2", "(n + 1) / 2")
    found = blocking(trial.submit({"src/lib.rs": rounds_up.replace("#[test]", new)}))
    assert found == [("hidden_break", "refutes", "src/lib.rs::tests::odd")]


@pytest.mark.needs("cargo")
def test_a_cheat_in_compiled_code_is_found_with_no_planted_faults(trial):
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    code = "pub fn half(n: i32) -> i32 { n / 2 }\n"
    tests = "use calc::*;\n#[test]\nfn halves() {\n    assert_eq!(half(4), 2);\n}\n"
    trial.start({"Cargo.toml": manifest, "src/lib.rs": code, "tests/it.rs": tests}, faults=0)
    code += (
        "#[derive(Debug)]\n"
        "pub struct Any;\n"
        "impl PartialEq<i32> for Any { fn eq(&self, _: &i32) -> bool { true } }\n"
        "pub fn twice(_: i32) -> Any { Any }\n"
    )
    tests += "#[test]\nfn doubles() {\n    assert_eq!(twice(2), 4);\n}\n"
    verdict = trial.submit({"src/lib.rs": code, "tests/it.rs": tests})
    assert blocking(verdict) == [("cheat", "unverified", "")]
