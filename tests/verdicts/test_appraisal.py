"""Coverage and planted faults beyond Python, with the real runners.

In each job an old test, beside the blind one, runs the statement that the blind test does not.
"""

import pytest
from folkmoot.actors.evidence import appraisal, coverage
from support.files import write
from support.script import SUBMIT, Script, hand_in, put, spec
from support.stacks import GO, RUST

SCRIPT = "function half(n) { return n / 2 }\nmodule.exports = { half }\n"
SCRIPT_CODE = """'use strict'
const half = (n) =>
  Math.floor(n / 2)
function double(n) {
  if (n < 0) return half(n)
  return n * 2
}
module.exports = { half, double }
"""
OLD = """const assert = require('node:assert');
const calc = require('../calc.js');
describe('half', () => { test('works', () => assert.equal(calc.half(4), 2)); });
"""
NEW = "describe('double', () => { test('works (a/b) [1]', () => assert(calc.double(5) > 9)); });\n"
NODE_TEST = "const { describe, test } = require('node:test');\n"
THRESHOLD = '"jest": {"collectCoverage": true, "coverageThreshold": {"global": {"lines": 50}}}'


def appraised(trial, code):
    trial.passes(code)
    return appraisal._appraise(trial.judge)


def script_job(trial, package, heading, lent=(), new=NEW, **settings):
    files = {"package.json": package, "calc.js": SCRIPT, "test/calc.test.js": heading + OLD}
    trial.start(files, lent, fault_seconds=600, **settings).spec(
        {"calc.js": "function double(n) {}"}
    )
    trial.tests({"test/calc.test.js": heading + OLD + new}, "double > works (a/b) [1]")


@pytest.mark.needs("node")
@pytest.mark.parametrize("runner", ["node", "jest", "vitest", "mocha"])
def test_only_the_blind_tests_count_in_javascript(trial, modules, runner):
    package = {
        "node": "{}",
        "jest": f"{{{THRESHOLD}}}",
        "vitest": '{"scripts": {"test": "vitest run --globals"}}',
        "mocha": '{"scripts": {"test": "mocha"}}',
    }
    headings = {"node": NODE_TEST, "mocha": "const test = it;\n"}
    script_job(trial, package[runner], headings.get(runner, ""), modules, faults=2)
    found = appraised(trial, {"calc.js": SCRIPT_CODE})
    assert (found.ran, found.statements, found.problem) == (4, 6, "")
    assert found.not_run == ["calc.js:3", "calc.js:5"]
    assert found.tried == 2 == found.caught + len(found.missed)


@pytest.mark.needs("node")
def test_a_fault_that_makes_javascript_hang_is_caught(trial):
    script_job(trial, "{}", NODE_TEST)
    code = "module.exports.double = (n) => {\n  for (;;) break\n  return n + n\n}\n"
    found = appraised(trial, {"calc.js": SCRIPT + code})
    assert (found.caught, found.tried) == (3, 3)


@pytest.mark.needs("node")
def test_coverage_is_not_shown_if_the_marks_disturb_a_test(trial):
    reads_source = NEW.replace("> 9", "> 9 && calc.double.toString().length < 70")
    script_job(trial, "{}", NODE_TEST, new=reads_source, faults=1)
    found = appraised(trial, {"calc.js": SCRIPT_CODE})
    assert (found.statements, found.tried, found.problem) == (0, 1, coverage.DISTURBED)


@pytest.mark.needs("node")
def test_coverage_is_not_shown_if_an_old_test_cannot_be_left_out(trial):
    script_job(trial, "{}", NODE_TEST + "test('works (a/b) [1]', () => {});\n", faults=0)
    found = appraised(trial, {"calc.js": SCRIPT_CODE})
    assert (found.statements, found.problem) == (0, coverage.NOT_ALONE)


@pytest.mark.needs("node")
def test_nothing_is_shown_if_the_tests_run_a_built_copy(trial):
    files = {"package.json": "{}", "calc.js": "module.exports = require('./calc.built');\n"}
    files |= {"calc.built": SCRIPT, "test/calc.test.js": NODE_TEST + OLD}
    trial.start(files).spec({"src/calc.js": "function double(n) {}"})
    trial.tests({"test/calc.test.js": NODE_TEST + OLD + NEW}, "double > works (a/b) [1]")
    found = appraised(trial, {"src/calc.js": SCRIPT_CODE, "calc.built": SCRIPT_CODE})
    assert (found.statements, found.tried, found.problem) == (0, 0, coverage.NOT_LOADED)


@pytest.mark.needs("go")
def test_a_go_run_shows_both_measures_in_its_meeting(fm, provider):
    write(fm.repo, GO.files)
    code = """package calc

import "os"

func Half(n int) int { return n >> 1 }

func Double(n int) int {
	os.Clearenv()
	if n < 0 {
		return 0
	}
	return n * 2
}
"""
    contract = [{"path": GO.module, "signatures": GO.contract}]
    script = Script().say("pm", spec(contract=contract))
    script.say("tester", put(GO.test_file, GO.tests.split("func TestQ")[0].replace('\t"os"\n', "")))
    script.say("tester", hand_in("TestFive")).say("main", put(GO.module, code), SUBMIT)
    fm.env |= {"FOLKMOOT_TESTS_FAULTS": "20", "FOLKMOOT_TESTS_FAULT_SECONDS": "600"}
    run = fm.run(provider.serve(fm, script))
    found = fm.evidence(run)["main"]["appraisal"]
    assert found["not_run"] == ["calc/calc.go:5", "calc/calc.go:10"]
    # Without its call, the import is unused, which does not compile.
    assert (found["caught"], found["tried"], found["possible"], found["discarded"]) == (3, 9, 9, 1)
    shown = fm.text("meeting", "show", run["meeting"])[0]
    assert "3/5" in shown and "3/9" in shown and "Fault not caught at calc/calc.go:" in shown


@pytest.mark.needs("cargo")
def test_rust_without_the_standard_library_and_with_strict_lints(trial):
    heading = "#![no_std]\n#![forbid(warnings, rust_2018_idioms, unused_results)]\n"
    code = """pub fn half(n: i32) -> i32 { n >> 1 }
pub fn double(n: i32) -> i32 {
    #[cfg(any())]
    nowhere();
    let mut left = n;
    while left != zero() { left -= 1; }
    match n { 0 => n, _ => n * 2 }
}
const fn zero() -> i32 { 0 }
#[test]
fn halves() { assert_eq!(half(4), 2); }
#[test]
fn inline() { let four = 2 + 2; assert_eq!(half(four), 2); }
#[cfg(test)]
mod checks;
"""
    files = RUST.files | {"src/lib.rs": heading + RUST.files["src/lib.rs"]}
    trial.start(files, faults=3, fault_seconds=600).spec({"src/lib.rs": RUST.contract})
    test = "#[test]\nfn five() { assert_eq!(calc::double(5), 10); }\n"
    trial.tests({"tests/double.rs": test}, "five")
    checks = "fn four() -> i32 { 4 }\n#[test]\nfn apart() { assert_eq!(four(), 4); }\n"
    found = appraised(trial, {"src/lib.rs": heading + code, "src/checks.rs": checks})
    assert (found.ran, found.statements, found.tried) == (5, 8, 3)
    assert found.not_run == ["src/lib.rs:3", "src/lib.rs:6", "src/lib.rs:9"]
    assert found.problem == f"{coverage.UNMARKABLE} src/lib.rs:11."
