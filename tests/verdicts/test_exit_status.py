"""The runner's own exit status counts, also where a test has failed since the start."""

import pytest
from support.stacks import GO, RUST

pytestmark = pytest.mark.parametrize("red", [False, True], ids=["green", "red"])
RIGHT = "def double(n): return n * 2\n"
PASSING = "import calc\ndef test_old(): assert calc\n"
BLIND = {"test_double.py": "import calc\ndef test_it(): assert calc.double(4) == 8\n"}
UNTESTED = "def other():\n" + "    print()\n" * 20
LEAK_CHECK = """import calc
def pytest_sessionfinish(session):
    if getattr(calc, "LEAK", 0) and not session.exitstatus: session.exitstatus = 1
"""


def python_project(red):
    return {"calc.py": "", "test_old.py": PASSING + f"def test_known(): assert not {red}\n"}


def test_a_pytest_plugin_that_fails_the_session(trial, red):
    trial.start(python_project(red) | {"conftest.py": LEAK_CHECK}).spec().tests(BLIND, "test_it")
    assert "ended with status 1" in trial.refusal({"calc.py": f"LEAK = 1\n{RIGHT}"})
    trial.passes({"calc.py": RIGHT})


def test_a_coverage_limit_in_several_processes(trial, red):
    settings = "[pytest]\naddopts = -p xdist -p pytest_cov -n2 --cov=calc --cov-fail-under=80\n"
    files = python_project(red) | {"pytest.ini": settings, "calc.py": "A = 1\n"}
    trial.start(files).spec().tests(BLIND, "test_it")
    assert "ended with status 1" in trial.refusal({"calc.py": RIGHT + UNTESTED})
    trial.passes({"calc.py": RIGHT})


def test_a_cause_that_was_there_at_the_start_is_not_held_against_a_branch(trial, red):
    files = python_project(red) | {"conftest.py": LEAK_CHECK, "calc.py": "LEAK = 1\n"}
    trial.start(files).spec().tests(BLIND, "test_it").passes({"calc.py": f"LEAK = 1\n{RIGHT}"})


UNITTEST = """import unittest, calc
class {0}(unittest.TestCase):
    def test_{0}(self): self.assertEqual({1})
"""


def test_an_exit_handler_under_unittest(trial, red):
    old = UNITTEST.format("Old", "calc.__name__, 'calc'") + UNITTEST.format("Known", f"0, {red}")
    trial.start({"calc.py": "", "test_old.py": old}, runner="unittest").spec()
    trial.tests({"test_new.py": UNITTEST.format("New", "calc.double(4), 8")}, "test_New")
    leak = "import atexit, os\natexit.register(os._exit, 1)\n"
    assert "ended with status 1" in trial.refusal({"calc.py": leak + RIGHT})
    trial.passes({"calc.py": RIGHT})


@pytest.mark.heavy
def test_a_thread_that_keeps_python_from_ending(trial, red):
    trial.start(python_project(red)).spec().tests(BLIND, "test_it")
    waiting = "import threading as t\nt.Thread(target=t.Event().wait, name='poller').start()\n"
    assert "keeps Python from ending: poller" in trial.refusal({"calc.py": waiting + RIGHT})
    pool = "import concurrent.futures as f\nPOOL = f.ThreadPoolExecutor()\nPOOL.submit(int)\n"
    trial.passes({"calc.py": pool + RIGHT})


def javascript(imports, red):
    """The old tests, and the blind ones."""
    head = f"{imports}\nconst assert = require('node:assert');\nconst calc = require('./calc');\n"
    old = "test('old', () => { calc.start(); assert.ok(calc); });\n"
    old += f"test('known', () => assert.equal({int(red)}, 0));\n"
    blind = "test('five', () => {\n  assert.equal(calc.double(5), 10);\n});\n"
    return {"old.test.js": head + old, "calc.js": module("")}, {"new.test.js": head + blind}


def module(start, double=""):
    return f"exports.start = () => {{ {start} }};\nexports.double = (n) => {{ {double} }};\n"


@pytest.mark.needs("node")
def test_an_error_after_a_node_test_has_ended(trial, red):
    files, blind = javascript("const test = require('node:test');", red)
    trial.start(files | {"package.json": "{}"}).spec({}).tests(blind, "five")
    late = "setTimeout(() => { throw new Error('late'); }, 50);"
    assert "late" in trial.refusal({"calc.js": module(late, "return n * 2;")})
    trial.passes({"calc.js": module("", "return n * 2;")})


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_jests_coverage_limit(trial, modules, red):
    files, blind = javascript("", red)
    settings = '{"collectCoverage": true, "coverageThreshold": {"global": {"statements": 60}}}'
    files["package.json"] = f'{{"scripts": {{"test": "jest"}}, "jest": {settings}}}'
    trial.start(files, modules).spec({}).tests(blind, "five")
    assert "status 1" in trial.refusal({"calc.js": module("", "return n * 2;" + " n++;" * 20)})
    trial.passes({"calc.js": module("", "return n * 2;")})


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_an_unhandled_rejection_in_vitest(trial, modules, red):
    files, blind = javascript("import { test } from 'vitest';", red)
    files["package.json"] = '{"scripts": {"test": "vitest run"}}'
    trial.start(files, modules).spec({}).tests(blind, "five")
    rejection = "Promise.reject(new Error('unheard'));"
    assert "unheard" in trial.refusal({"calc.js": module(rejection, "return n * 2;")})
    trial.passes({"calc.js": module("", "return n * 2;")})


GO_TESTS = """package calc

import ("os"; "testing")

func TestMain(m *testing.M) {
\tif m.Run() != 0 || Leaks > 0 { os.Exit(1) }
}

func TestOld(t *testing.T) { Start() }

func TestKnown(t *testing.T) { t.Run("case", func(t *testing.T) { FAIL }) }
"""
GO_BLIND = """package calc

import "testing"

func TestFive(t *testing.T) {
\tif Double(5) != 10 { t.Fail() }
}
"""


@pytest.mark.needs("go")
def test_a_leak_check_in_gos_test_main(trial, red):
    def code(start, double):
        functions = f"func Start() {{ {start} }}\nfunc Double(n int) int {{ return {double} }}\n"
        return {"calc/calc.go": f"package calc\n\nvar Leaks int\n{functions}"}

    old = {"calc/old_test.go": GO_TESTS.replace("FAIL", "t.Fail()" if red else "")}
    trial.start({"go.mod": GO.files["go.mod"]} | code("", "0") | old).spec({})
    trial.tests({"calc/new_test.go": GO_BLIND}, "TestFive")
    assert "TestMain: failed" in trial.refusal(code("Leaks++", "n * 2"))
    trial.passes(code("", "n * 2"))


@pytest.mark.needs("cargo")
def test_a_cargo_test_without_the_harness(trial, red):
    def code(unit, double):
        text = f"pub const UNIT: i32 = {unit};\npub fn double(n: i32) -> i32 {{ {double} }}\n"
        return {"src/lib.rs": text}

    files = {
        "Cargo.toml": RUST.files["Cargo.toml"] + '\n[[test]]\nname = "own"\nharness = false\n',
        "tests/own.rs": "fn main() { assert_eq!(calc::UNIT, 1); }\n",
        "tests/old.rs": f"#[test] fn old() {{}} #[test] fn known() {{ assert!({int(red)} < 1) }}",
    }
    blind = {"tests/new.rs": "#[test]\nfn five() {\n    assert_eq!(calc::double(5), 10);\n}\n"}
    trial.start(files | code(1, "n")).spec({}).tests(blind, "five")
    assert "tests/own.rs::main: failed" in trial.refusal(code(2, "n * 2"))
    trial.passes(code(1, "n * 2"))
