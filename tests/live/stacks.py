"""Runs on Vitest, Go and Rust repositories, with scripted replies and the real toolchains.

    pytest tests/live/stacks.py

They need npm's registry, go and cargo, so they are not part of CI.
"""

import subprocess
from dataclasses import replace

import pytest
from support.files import write
from support.script import SUBMIT, Script, hand_in, put, spec
from support.stacks import MARK, NODE, Job, through_a_fork

VITEST = replace(
    NODE,
    runner="vitest",
    files={
        "package.json": '{"type": "module", "devDependencies": {"vitest": "^3"}}',
        "vitest.config.ts": "export default { test: { include: ['src/**/*.spec.ts'] } };\n",
        "src/calc.ts": "export const half = (n: number) => n / 2;\n",
        "src/half.spec.ts": "import { expect, test } from 'vitest';\nimport { half } from './calc';"
        "\ntest('halves', () => expect(half(4)).toBe(2));\n",
    },
    module="src/calc.ts",
    contract="export function double(n: number): number",
    test_file="src/double.spec.ts",
    tests=NODE.tests.replace("node:test", "vitest")
    .replace("../src/calc.js", "./calc")
    .replace(f"assert.equal(double({MARK}), 10)", f"expect(double({MARK})).toBe(10)")
    .replace("{ describe,", "{ describe, expect,"),
    broken=NODE.broken.replace("test from 'node:test'", "{ test } from 'vitest'"),
    told=("double > five", "expected 7 to be 10", "RangeError: low", "at src/calc.ts:3"),
    own_check="node --version",
)
GO = Job(
    "go",
    {
        "go.mod": "module example.test/calc\n\ngo 1.19\n",
        "calc/calc.go": "package calc\n\nfunc Half(n int) int { return n / 2 }\n",
        "calc/half_test.go": 'package calc\n\nimport "testing"\n\n'
        "func TestHalf(t *testing.T) {\n\tif Half(4) != 2 {\n\t\tt.Fail()\n\t}\n}\n",
    },
    "calc/calc.go",
    "package calc\n\nfunc Double(n int) int",
    'func Double(n int) int {\n\tif n < 0 && BODY != -2 {\n\t\tpanic("low")\n\t}\n'
    "\treturn BODY\n}\n",
    "calc/double_test.go",
    f"""package calc

import (
\t"os"
\t"testing"
)

// {MARK}
func TestFive(t *testing.T) {{
\tt.Run("plain", func(t *testing.T) {{
\t\t{MARK} := 5
\t\tif got := Double({MARK}); got != 10 {{
\t\t\tt.Errorf("got %v, want %v", got, 10)
\t\t}}
\t}})
}}

func TestQuotes(t *testing.T) {{
\tif source, _ := os.ReadFile("double_test.go"); Double(5) != 10 {{
\t\tt.Fatal(string(source))
\t}}
}}

func TestNegative(t *testing.T) {{
\tif Double(-1) != -2 {{
\t\tt.Fail()
\t}}
}}
""",
    ("TestFive", "TestQuotes", "TestNegative"),
    'package calc\n\nimport "testing"\n\nfunc TestFive(t *testing.T) { nowhere() }\n',
    ("got 7, want 10", "panic: low", "at calc/calc.go:6", "is withheld", "syntax error"),
    "go version",
)
RUST = Job(
    "cargo",
    {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        ".gitignore": "target\n",
        "src/lib.rs": "pub fn half(n: i32) -> i32 { n / 2 }\n"
        "#[test]\nfn halves() { assert_eq!(half(4), 2); }\n",
    },
    "src/lib.rs",
    "pub fn double(n: i32) -> i32",
    'pub fn double(n: i32) -> i32 {\n    if n < 0 && BODY != -2 { panic!("low") }\n    BODY\n}\n',
    "tests/double.rs",
    f"""// {MARK}
use calc::double;

fn secretly() -> bool {{ false }}

#[test]
fn five() {{
    let {MARK} = 5;
    println!("{{}}", include_str!("double.rs"));
    assert_eq!(double({MARK}), 10);
}}

#[test]
fn is_true() {{ assert!(double(7) == 14 || secretly()); }}

#[test]
fn quotes() {{
    assert_eq!(double(5), 10, "{{}}", include_str!("double.rs"));
}}

#[test]
fn negative() {{
    assert_eq!(double(-1), -2);
}}
""",
    ("five", "is_true", "quotes", "negative"),
    "#[test]\nfn five() { nowhere(); }\n",
    ("left: 7 right: 10", "at src/lib.rs:5", "is withheld", "delimiter"),
    "cargo test --offline",
)


@pytest.mark.parametrize("job", [VITEST, GO, RUST], ids=lambda job: job.runner)
def test_from_failing_tests_through_a_fork_to_a_pass(fm, provider, kind, job):
    if job is VITEST:
        write(fm.repo, job.files)
        subprocess.run(["npm", "install"], cwd=fm.repo, check=True)
    through_a_fork(fm, job, provider)


@pytest.mark.sandbox
def test_a_changed_signature_whose_stubs_cannot_build_is_tested_all_the_same(fm):
    old = "pub fn half(n: i32) -> i32 { n / 2 }\npub fn quarter(n: i32) -> i32 { half(half(n)) }\n"
    new = "pub fn half(n: i32, up: bool) -> i32 { (n + up as i32) / 2 }\n"
    write(fm.repo, RUST.files | {"src/lib.rs": old})
    tests = "mod halves {\n#[test]\nfn up() { assert_eq!(calc::half(3, true), 2); }\n}\n"
    contract = [{"path": "src/lib.rs", "signatures": "pub fn half(n: i32, up: bool) -> i32;"}]
    script = Script().say("pm", spec(contract=contract))
    script.say("tester", put("tests/half.rs", tests), hand_in("up"))
    run = fm.run(script.say("main", put("src/lib.rs", new), SUBMIT))
    assert run["branches"][0]["passes"]
    assert "not tried against them" in fm.text("meeting", "show", run["meeting"])[0]
