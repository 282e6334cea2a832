"""A runner as its owners have set it up, from the installed command. Model replies are scripted.

Each job's first code is wrong in a way that only the runner shows, and its second is right.
"""

from dataclasses import dataclass

import pytest
from support.files import write
from support.script import SUBMIT, Script, hand_in, put, spec
from support.stacks import GO, RUST

pytestmark = [pytest.mark.heavy, pytest.mark.sandbox]


@dataclass
class Job:
    files: dict
    module: str
    wrong: str
    right: str
    test_file: str
    tests: str
    test: str
    told: str


def with_pytest(options):
    tests = "import calc, pytest\n@pytest.mark.unit\ndef test_{}(): assert calc.{}\n"
    files = {
        "pytest.ini": f"[pytest]\nmarkers = unit\naddopts = {options}\n",
        "calc.py": "A = 1\n",
        "test_old.py": tests.format("old", "A") + "def test_slow(): assert calc.A\n",
    }
    code = "A = 1\ndef double(n):\n    return n {}\n"
    blind = tests.format("five", "double(5) == 10")
    wrong, right = code.format("+ 2"), code.format("* 2")
    return Job(files, "calc.py", wrong, right, "test_new.py", blind, "test_five", "7 == 10")


JEST_TEST = "test('{}', () => {{\n  expect(require('./calc').{}).toBe(10);\n}});\n"
JEST = Job(
    {
        "package.json": '{"scripts": {"test": "jest"}}',
        ".gitignore": "node_modules\n",
        "calc.js": "exports.ten = 10;\n",
        "old.test.js": JEST_TEST.format("ten", "ten"),
    },
    "calc.js",
    "exports.ten = 10;\nexports.double = (n) => n + 2;\n",
    "exports.ten = 10;\nexports.double = (n) => n * 2;\n",
    "new.test.js",
    JEST_TEST.format("five", "double(5)"),
    "five",
    "Received: 7",
)
GO_CODE = GO.files["calc/calc.go"] + "var Leaks int\n"
GO_HEAD = 'package calc\nimport ("os"; "testing")\n'
LEAK_CHECK = "func TestMain(m *testing.M) { os.Exit(m.Run() + Leaks) }\n"
GO_MAIN = Job(
    GO.files | {"calc/calc.go": GO_CODE, "calc/main_test.go": GO_HEAD + LEAK_CHECK},
    "calc/calc.go",
    GO_CODE + "func Double(n int) int { Leaks = 1; return n * 2 }\n",
    GO_CODE + "func Double(n int) int { return n * 2 }\n",
    "calc/new_test.go",
    'package calc\nimport "testing"\nfunc TestFive(t *testing.T) {\n'
    "\tif Double(5) != 10 { t.Fail() }\n}\n",
    "TestFive",
    "TestMain: failed",
)
CARGO = Job(
    RUST.files | {".cargo/config.toml": '[term]\ncolor = "always"\nverbose = true\n'},
    "src/lib.rs",
    "pub fn double(n: i32) -> i32 { n + 2 }\n" + RUST.files["src/lib.rs"],
    "pub fn double(n: i32) -> i32 { n * 2 }\n" + RUST.files["src/lib.rs"],
    "tests/new.rs",
    '#[test]\nfn five() {\n    std::process::Command::new("ls").arg("noise").status().unwrap();\n'
    "    assert_eq!(calc::double(5), 10);\n}\n",
    "five",
    "left: 7",
)


def mended(fm, job):
    fm.settings("[limits]\ndepth = 0\n")
    write(fm.repo, job.files)
    script = Script().say("pm", spec(contract=[]))
    script.say("tester", put(job.test_file, job.tests), hand_in(job.test))
    script.say("main", put(job.module, job.wrong), SUBMIT)
    script.say("main", put(job.module, job.right), SUBMIT)
    run = fm.run(script)
    assert job.told in fm.heard(run["branches"][0]["snapshot"])
    assert fm("meeting", "show", run["meeting"])["recommended"] == "main"
    return run


@pytest.mark.parametrize("options", ["-m unit", "-p pytest_cov --cov=calc", "-p xdist -n2"])
def test_pytests_options_cost_no_evidence(fm, options):
    fm.env["FOLKMOOT_TESTS_FAULTS"] = "3"
    appraisal = fm.evidence(mended(fm, with_pytest(options)))["main"]["appraisal"]
    assert appraisal["ran"] == appraisal["statements"] > 0
    assert appraisal["caught"] == appraisal["tried"] > 0


@pytest.mark.needs("node")
def test_jest(fm, modules):
    mended(fm, JEST)


@pytest.mark.needs("go")
def test_gos_test_main(fm):
    mended(fm, GO_MAIN)


@pytest.mark.needs("cargo")
def test_cargo_in_colour_with_a_noisy_child(fm):
    mended(fm, CARGO)


CARGO_SETTINGS = """[registry]
token = "MARKED"
[registries.own]
index = "sparse+https://me:MARKED@crates.example/"
token = "MARKED"
[http]
proxy = "me:MARKED@localhost:1"
[env]
DATABASE_KEY = "MARKED"
[build]
rustflags = ["--cfg", "owners"]
"""


@pytest.mark.needs("cargo")
def test_cargo_has_the_users_settings_without_their_secrets(trial, kind, tmp_path, monkeypatch):
    home = write(tmp_path / "cargo", {"config.toml": CARGO_SETTINGS, "registry/crate": "fetched"})
    monkeypatch.setenv("CARGO_HOME", str(home))
    trial.kind = kind
    code = "#[cfg(owners)]\n#[test]\nfn flagged() {}\n"
    trial.start({"Cargo.toml": RUST.files["Cargo.toml"], "src/lib.rs": code})
    assert trial.baseline.passed == ["src/lib.rs::flagged"]
    line = f"cat {home}/config.toml $CARGO_HOME/config.toml $CARGO_HOME/registry/crate"
    output = trial.runner.command(trial.tree, line).output
    assert "crates.example" in output and "fetched" in output
    assert "MARKED" not in output
