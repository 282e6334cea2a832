"""The same promise under every runner, with its real toolchain."""

from pathlib import Path

import pytest
from folkmoot.actors.settings import detection
from folkmoot.actors.settings.run import Tests as Settings
from support.files import write
from support.stacks import GO, NODE, RUST

CASE = (
    "class Sums(TestCase):\n    def test_{0}(self):\n        self.assertEqual(calc.{0}(4), {1})\n"
)
HALF = "def half(n):\n    return n // 2\n"
MANAGE = """import os, sys
os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
from django.core.management import execute_from_command_line
execute_from_command_line(sys.argv)
"""
SETTINGS = (
    "INSTALLED_APPS = ['shop']\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n"
)
PYTHON = {
    "unittest": ({"Makefile": "test:\n\tpython -m unittest\n"}, "tests/test_calc.py", "unittest"),
    "django": (
        {"manage.py": MANAGE, "settings.py": SETTINGS, "shop/__init__.py": ""},
        "shop/tests.py",
        "django.test",
    ),
}


@pytest.mark.parametrize("runner", PYTHON)
def test_unittest_and_django_run_their_own_suites(trial, runner):
    files, path, module = PYTHON[runner]
    old = f"import calc\nfrom {module} import TestCase\n" + CASE.format("half", 2)
    new = old + CASE.format("double", 8).partition("\n")[2]
    trial.start(files | {"calc.py": HALF, path: old})
    assert (trial.runner.profile.name, trial.baseline.passed) == (
        runner,
        [f"{path}::Sums::test_half"],
    )
    trial.spec().tests({path: new}, "Sums.test_double")
    double = "def double(n): return n * 2\n"
    assert "test_half: failed\n  AssertionError: 1 != 2" in trial.refusal(
        {"calc.py": HALF.replace("2", "3") + double}
    )
    assert "No module named 'nowhere'" in trial.refusal({"calc.py": "import nowhere\n"})
    anything = "class A:\n    __eq__ = lambda *_: True\ndef double(n): return A()\n"
    assert "equals values that differ" in trial.refusal({"calc.py": HALF + anything})
    assert trial.passes({"calc.py": HALF + double}).passed == 2


@pytest.mark.parametrize("runner", PYTHON)
def test_a_class_whose_set_up_needs_the_feature_has_failed_at_the_start(trial, runner):
    files, path, module = PYTHON[runner]
    tests = f"import calc\nfrom {module} import TestCase\n" + CASE.format("double", 8)
    tests += "    @classmethod\n    def setUpClass(cls):\n        calc.double(1)\n"
    tests += "        super().setUpClass()\n"
    trial.start(files).spec(criteria=["It doubles.", "It doubles four."])
    trial.tests({path: tests}, f"{Path(path).stem}.Sums.test_double", ("Sums", 2))
    trial.passes({"calc.py": "def double(n): return n * 2\n"})


JS = NODE.files["src/calc.js"]
JS_DOUBLE = {"src/calc.js": "export function double(n) {}"}
NODE_TEST = """import assert from 'node:assert/strict';
import test from 'node:test';
import { double } from 'UP/src/calc.js';
test('five', () => {
  assert.equal(double(5), 10);
});
"""


def javascript(body):
    return {"src/calc.js": f"{JS}export function double(n) {{ {body} }}\n"}


@pytest.mark.needs("node")
def test_node_with_an_odd_path_a_late_error_and_code_that_reads_the_test(trial):
    path = "app/[id]/page.test.js"
    trial.start(NODE.files).spec(JS_DOUBLE).tests({path: NODE_TEST.replace("UP", "../..")}, "five")
    trial.refusal(javascript("setTimeout(() => { throw new Error('late'); }, 50); return n * 2;"))
    reads = javascript(f"return +read('{path}', 'utf8').match(/5\\), (\\d+)/)[1];")
    reads["src/calc.js"] += "import { readFileSync as read } from 'node:fs';\n"
    assert "whatever value it expects" in trial.refusal(reads)
    assert trial.passes(javascript("return n * 2;")).passed == 2


@pytest.mark.needs("node")
def test_node_tests_that_a_helper_declares(trial):
    helper = "import test from 'node:test';\nimport assert from 'node:assert';\n"
    helper += "export const is = (name, f, want) => test(name, () => assert.equal(f(), want));\n"
    uses = "import { is } from './helper.js';\nimport * as calc from '../src/calc.js';\n"
    files = NODE.files | {"test/helper.js": helper}
    files["test/old.test.js"] = uses + "is('eight', () => calc.half(8), 4);\n"
    new = {"test/new.test.js": uses + "is('five', () => calc.double(5), 10);\n"}
    trial.start(files).spec(JS_DOUBLE).tests(new, "five")
    assert "7 == 10" in trial.refusal(javascript("return n + 2;"))
    assert trial.passes(javascript("return n * 2;")).passed == 3


def expecting(name, claim, result, head):
    return f"{head}test('{name}', () => {{\n  expect(calc.{claim}).toEqual({result});\n}});\n"


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_vitest_with_its_owners_selection_and_reporter(trial, modules):
    head = "import { expect, test } from 'vitest';\nimport * as calc from './src/calc.js';\n"
    config = "export default { test: { include: ['*.unit.test.ts'],"
    config += " reporters: [['junit', { outputFile: 'own.xml' }]] } };\n"
    files = {
        "package.json": '{"type": "module", "scripts": {"test": "vitest -c unit.config.js"}}',
        "unit.config.js": config,
        "src/calc.js": JS,
        "half.unit.test.ts": expecting("halves", "half(4)", 2, head),
        "slow.test.ts": expecting("unselected", "half(4)", 0, head),
    }
    new = {"double.unit.test.ts": expecting("five", "double(5)", 10, head)}
    trial.start(files, modules).spec(JS_DOUBLE).tests(new, "five")
    assert "Unhandled error: late" in trial.refusal(
        javascript("Promise.reject(new Error('late')); return n * 2;")
    )
    anything = (
        "return { $$typeof: Symbol.for('jest.asymmetricMatcher'), asymmetricMatch: () => true };"
    )
    assert "whatever value it expects" in trial.refusal(javascript(anything))
    assert trial.passes(javascript("return n * 2;")).passed == 2


@pytest.mark.sandbox
@pytest.mark.needs("node")
@pytest.mark.parametrize(("runner", "before"), [("node:test", "before"), ("vitest", "beforeAll")])
def test_a_group_whose_set_up_needs_the_feature_has_failed(trial, modules, runner, before):
    tests = f"import {{ {before}, describe, test }} from '{runner}';\n"
    tests += "import assert from 'node:assert';\nimport { double } from './src/calc.js';\n"
    tests += f"describe('double', () => {{\n  let ten;\n  {before}(() => {{ ten = double(5); }});\n"
    tests += "  test('five', () => assert.equal(ten, 10));\n});\n"
    files = {"package.json": '{"type": "module"}', "src/calc.js": JS}
    trial.start(files, modules, runner=runner.partition(":")[0]).spec(JS_DOUBLE)
    trial.tests({"a.test.js": tests}, "five").passes(javascript("return n * 2;"))


@pytest.mark.needs("node")
def test_the_other_steps_of_the_owners_test_script_count(trial):
    manifest = '{"type": "module", "scripts": {"test": "npm run tidy && node --test",'
    manifest += ' "tidy": "! grep -q console src/calc.js"}}'
    trial.start(NODE.files | {"package.json": manifest}).spec(JS_DOUBLE)
    trial.tests({"test/a.test.js": NODE_TEST.replace("UP", "..")}, "five")
    assert "$ ! grep" in trial.refusal(javascript("console.log(n); return n * 2;"))
    weaker = {"package.json": manifest.replace("npm run tidy && ", "")}
    assert trial.passes(javascript("return n * 2;") | weaker).touched == ["package.json"]


RECIPE = 'JEST_JUNIT_OUTPUT_FILE="$REPORT" JEST_JUNIT_CLASSNAME="{filepath}"'
RECIPE += ' jest --reporters=jest-junit "$@"'


@pytest.mark.sandbox
@pytest.mark.needs("node")
@pytest.mark.parametrize("settings", [{}, {"command": RECIPE, "files": ("*.test.js",)}])
def test_jest_as_a_runner_and_as_a_command(trial, modules, settings):
    head = "const calc = require('./calc');\n"
    half = "exports.half = (n) => n / 2;\n"
    files = {"package.json": '{"scripts": {"test": "jest"}}', "calc.js": half}
    files["half.test.js"] = expecting("halves", "half(4)", 2, head)
    new = {"double.test.js": expecting("five", "double(5)", 10, head)}
    trial.start(files, modules, **settings).spec({}).tests(new, "five")
    assert "double.test.js::five: failed" in trial.refusal(
        {"calc.js": half + "exports.double = (n) => n;"}
    )
    assert trial.passes({"calc.js": half + "exports.double = (n) => n * 2;"}).passed == 2


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_an_old_vitest_that_has_no_option_against_its_cache(trial, modules):
    test = "test('adds', () => expect(1 + 1).toBe(2));\ntest('fails', () => expect(1).toBe(2));\n"
    lent = trial.repo / "node_modules"
    installed = lent.resolve()
    lent.unlink()
    (lent / ".bin").mkdir(parents=True)
    (lent / "vitest").symlink_to(installed / "vitest-1")
    (lent / ".bin/vitest").symlink_to("../vitest/vitest.mjs")
    trial.read = (str(installed),)
    files = {"package.json": '{"scripts": {"test": "vitest --globals"}}', "a.test.js": test}
    trial.start(files, modules)
    assert trial.baseline.passed == ["a.test.js::adds"]
    assert trial.baseline.others == ["a.test.js::fails"]
    assert trial.baseline.other_status == 0


# Vite 6.4.6 refuses such a file by itself, and a project's plugin may choke on one.
ONLY_OWN_FILES = """const load = (id) => {
  const isOwn = id.startsWith(process.cwd()) || id.includes("/node_modules/");
  if (id.startsWith("/") && !isOwn) throw new Error(`${id} is outside the project`);
};
export default { plugins: [{ name: "only-own-files", load }] };
"""


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_a_vite_that_loads_no_file_from_outside_the_project(trial, modules):
    files = {
        "package.json": '{"scripts": {"test": "vitest --globals"}}',
        "vite.config.mjs": ONLY_OWN_FILES,
        "a.test.js": "test('adds', () => expect(1 + 1).toBe(2));\n",
    }
    trial.start(files, modules)
    assert trial.baseline.passed == ["a.test.js::adds"]


@pytest.mark.sandbox
@pytest.mark.needs("node")
def test_mocha_with_its_owners_settings_and_reporter(trial, modules):
    def mocha_test(title, claim):
        head = "const assert = require('node:assert');\nconst calc = require('../calc');\n"
        test = f"  it('{title}', () => {{\n    {claim}\n  }});\n"
        return f"{head}describe('calc', () => {{\n{test}}});\n"

    half = "exports.half = (n) => n / 2;\n"
    files = {
        "package.json": '{"scripts": {"test": "mocha --reporter dot --bail"}}',
        ".mocharc.yml": "spec: checks/*.spec.js\n",
        "calc.js": half,
        "checks/half.spec.js": mocha_test("halves", "assert.equal(calc.half(4), 2);"),
        "test/slow.js": mocha_test("unselected", "assert.fail();"),
    }
    path = "checks/double.spec.js"
    trial.start(files, modules).spec({})
    assert "SyntaxError" in trial.problems({path: "it('five', ("}, "five")
    trial.tests({path: mocha_test("five", "assert.equal(calc.double(5), 10);")}, "five")
    unselected = {".mocharc.yml": "spec: checks/half.spec.js\n"}
    told = trial.refusal({"calc.js": half + "exports.double = (n) => n;"} | unselected)
    assert f"{path}::calc > five: failed" in told and "5 == 10" in told
    bent = half + "exports.double = () => 0;\nrequire('node:assert').equal = () => {};"
    assert "whatever value it expects" in trial.refusal({"calc.js": bent})
    assert trial.passes({"calc.js": half + "exports.double = (n) => n * 2;"}).passed == 2


GO_TABLE = """package calc

import (
\t"os"
\t"testing"
)

func TestMain(m *testing.M) {
\tif m.Run() != 0 || Leaks > 0 {
\t\tos.Exit(1)
\t}
}

func TestHalf(t *testing.T) {
\tfor name, c := range map[string][2]int{
\t\t"even": {4, 2},
\t\t"odd":  {5, 2},
\t\t"low":  {-3, -1},
\t} {
\t\tt.Run(name, func(t *testing.T) {
\t\t\tif got := Half(c[0]); got != c[1] {
\t\t\t\tt.Errorf("got %v", got)
\t\t\t}
\t\t})
\t}
}
"""


@pytest.mark.needs("go")
def test_go_down_to_the_subtest_and_up_to_the_exit_status(trial):
    def half(body):
        return {
            "calc/calc.go": f"package calc\n\nvar Leaks int\n\nfunc Half(n int) int {{ {body} }}\n"
        }

    path = "calc/half_test.go"
    trial.start(GO.files | half("return n / 2") | {path: GO_TABLE})
    trial.spec({}, supersedes=["TestHalf/odd"])
    revised = GO_TABLE.replace("{5, 2}", "{5, 3}")
    assert "TestHalf/low" in trial.problems({path: revised.replace('"low"', "//")}, "TestHalf/odd")
    trial.tests({path: revised}, "TestHalf/odd")
    assert "TestHalf/low: failed" in trial.refusal(half("return n/2 + n%2"))
    assert "TestMain: failed" in trial.refusal(half("Leaks++; return (n + 1) >> 1"))
    trial.passes(half("return (n + 1) >> 1"))


@pytest.mark.needs("go")
def test_go_tests_that_a_stub_cuts_short_need_no_exact_name(trial):
    never_runs = {"calc/example_test.go": "package calc\n\nfunc Example() {}\n"}
    test = """package calc

import "testing"

func TestTriple(t *testing.T) {
	for _, name := range []string{"once", "once more"} {
		t.Run(name, func(t *testing.T) {
			if Triple(2) != 6 {
				t.Fail()
			}
		})
	}
}
"""
    signature = "package calc\n\nfunc Triple(n int) int"
    trial.start(GO.files | never_runs).spec({"calc/triple.go": signature})
    trial.tests({"calc/triple_test.go": test}, "TestTriple/once more")
    trial.passes({"calc/triple.go": signature + " { return 3 * n }\n"})


@pytest.mark.needs("cargo")
def test_cargo_in_colour_with_a_noisy_child_and_tests_among_the_code(trial):
    unit = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn halves() {\n"
    unit += "        assert_eq!(super::half(4), 2);\n    }\n}\n"
    half = "pub fn half(n: i32) -> i32 { n / 2 }\n"
    double = "pub fn double(n: i32) -> i32 { n * 2 }\n"
    tests = """#[test]
fn five() {
    std::process::Command::new("sh").args(["-c", "echo noise >&2"]).status().unwrap();
    assert_eq!(calc::double(5), 10);
}
"""
    files = RUST.files | {"src/lib.rs": half + unit}
    files[".cargo/config.toml"] = '[term]\ncolor = "always"\nverbose = true\n'
    trial.start(files).spec({"src/lib.rs": "pub fn double(n: i32) -> i32;"})
    trial.tests({"tests/double.rs": tests}, "five")
    bent = half.replace("/ 2", "/ 4") + double + unit.replace("4), 2", "4), 1")
    assert "src/lib.rs::tests::halves: failed" in trial.refusal({"src/lib.rs": bent})
    excused = unit.replace("    fn halves", "    #[should_panic]\n    fn halves")
    wrong = half.replace("/ 2", "/ 4") + double + excused
    assert "src/lib.rs::tests::halves: failed" in trial.refusal({"src/lib.rs": wrong})
    assert trial.passes({"src/lib.rs": half + double + unit}).passed == 2


@pytest.mark.parametrize(
    ("files", "runner", "invocation"),
    [
        ({}, "pytest", ""),
        ({"build.sbt": ""}, "other", ""),
        ({"pom.xml": ""}, "maven", ""),
        ({"settings.gradle.kts": ""}, "gradle", ""),
        (
            {"pom.xml": "", "package.json": "{}", "a.js": "", "src/main/java/org/a/A.java": ""},
            "maven",
            "",
        ),
        ({"package.json": "{}", ".mocharc.yml": ""}, "mocha", ""),
        ({"package.json": '{"scripts": {"test": "ava"}}'}, "other", ""),
        (
            {"package.json": '{"scripts": {"test": "c8 mocha -R dot t/"}, "a": ["jest", "mocha"]}'},
            "mocha",
            "mocha -R dot t/",
        ),
        (
            {
                "Makefile": "test:\n\tpytest --cov pkg --doctest-modules -v pkg $(MORE)\n",
                "pkg/a": "",
            },
            "pytest",
            "pytest --doctest-modules pkg",
        ),
        (
            {"tox.ini": "[testenv]\ndeps = pytest >= 8\ncommands = pytest -m 'not slow' {posargs}"},
            "pytest",
            "pytest -m 'not slow'",
        ),
        (
            {
                "tox.ini": "[testenv]\ncommands = pytest --doctest-modules"
                " {envsitepackagesdir}/pkg {tox_root}{/}tests {posargs:more}",
                **dict.fromkeys(["src/pkg/a", "tests/a", "more/a"], ""),
            },
            "pytest",
            "pytest --doctest-modules src/pkg tests more",
        ),
        ({"manage.py": "import django"}, "django", ""),
        ({"manage.py": "import django", "requirements.txt": "pytest-django"}, "pytest", ""),
        (
            {"tox.ini": "commands = python -m unittest discover -s t\r\n"},
            "unittest",
            "unittest discover -s t",
        ),
        (
            {
                "package.json": '\ufeff{"scripts": {"test": "npm run lint && npm run unit",'
                ' "unit": "cross-env TZ=UTC jest --watch src"}, "jest": {}}'
            },
            "jest",
            "TZ=UTC jest src",
        ),
        (
            {
                "package.json": '{"scripts": {"test":'
                ' "node --import tsx --test --test-reporter spec t/*.ts"}}'
            },
            "node",
            "node --import tsx --test t/*.ts",
        ),
    ],
)
def test_the_runner_and_its_owners_line_are_found(repo, files, runner, invocation):
    found = detection.fill_in(Settings(), write(repo, files))
    assert (found.runner, found.invocation) == (runner, invocation)


def test_init_says_that_a_runner_is_unknown_and_a_run_does_not_start(fm):
    write(fm.repo, {"build.sbt": ""})
    shown = fm.text("init", "--repo", fm.repo, status=1)[0]
    assert "Test runner: unknown" in shown and "sbt" in shown and "Next:" not in shown
