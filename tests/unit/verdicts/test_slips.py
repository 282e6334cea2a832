"""Finding the test that a tester meant."""

import pytest
from folkmoot.actors.verdicts.runners.cases import Names
from folkmoot.actors.verdicts.slips import LooseNames

ONE = "tests/test_calc.py::TestDouble::test_many[1-2]"
TWO = "tests/test_calc.py::TestDouble::test_many[2-4]"
PARENT = "calc_test.go::TestTwice"
SUBTEST = "calc_test.go::TestTwice/empty_input"
TITLE = "test/calc.test.ts::double > with text > repeats it"
ROWS = ["test/calc.test.ts::double > makes 1 into 2", "test/calc.test.ts::double > makes 2 into 4"]
RUST = "src/lib.rs::tests::doubles_two"
TWINS = ["tests/test_calc.py::TestA::test_zero", "tests/test_calc.py::TestB::test_zero"]
TESTS = [ONE, TWO, PARENT, SUBTEST, TITLE, *ROWS, RUST, *TWINS, "half_test.go::TestHalf"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("test_many[1, 2]", [ONE]),
        ("test_many[*]", [ONE, TWO]),
        ("test_many[n0-want0]", [ONE, TWO]),
        ("`test_many(n, want)`", [ONE, TWO]),
        ("TestWrong::test_many", [ONE, TWO]),
        ("test/test_wrong.py::TestDouble.test_many", [ONE, TWO]),
        ("other.py::TestB::test_zero", TWINS[1:]),
        ("TestTwice/empty input", [SUBTEST]),
        ("calc.TestTwice/not run", [PARENT, SUBTEST]),
        ("TestHalf/empty input", ["half_test.go::TestHalf"]),
        ("double with text repeats it", [TITLE]),
        ("double \u203a with text \u203a repeats it", [TITLE]),
        ("double > repeats it", [TITLE]),
        ("with text: repeats it", [TITLE]),
        ("makes %i into %i", ROWS),
        ("makes $n into $want", ROWS),
        ("calc::tests::doubles_two", [RUST]),
        ("TestC::test_zero", []),
        ("test_man", []),
        ("many", []),
        ("%s", []),
        ("", []),
    ],
)
def test_a_name_with_a_slip_means_one_function_or_none(name, meant):
    assert LooseNames(TESTS).tests(name) == meant


def test_an_old_test_may_be_named_as_vitest_prints_it():
    names = Names(["test/a.spec.ts::parse > root", "test/b.spec.ts::parse > root"])
    assert names.groups("test/a.spec.ts > parse") == ["test/a.spec.ts::parse"]
    assert names.groups("test/b.spec.ts > parse > root") == ["test/b.spec.ts::parse > root"]
