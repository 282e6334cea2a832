"""One small job in each language, with a marker in every part of its blind tests."""

from dataclasses import dataclass, replace

from support.command import branches
from support.files import write
from support.script import GIVE_UP, SUBMIT, Script, fork, hand_in, put, shell, spec

MARK = "planted_in_tests_7f3a"


@dataclass
class Job:
    runner: str
    files: dict  # The repository, which has one test that passes.
    module: str
    contract: str
    code: str  # It ends the module, with BODY for the result.
    test_file: str
    tests: str
    names: tuple
    broken: str  # A test file that does not load or build.
    told: tuple  # What the coder must learn of `n + 2`.
    own_check: str
    subtests: int = 0


NODE = Job(
    "node",
    {
        "package.json": '{"name": "calc", "type": "module"}',
        "src/calc.js": "export const half = (n) => n / 2;\n",
        "test/half.test.js": "import test from 'node:test';\nimport { half } from '../src/calc.js';"
        "\ntest('halves', () => { if (half(4) !== 2) throw new Error(); });\n",
    },
    "src/calc.js",
    "export function double(n) { return 'logic that the tester must not get'; }",
    "export function double(n) {\n  if (n < 0 && BODY !== -2) throw new RangeError('low');\n"
    "  return BODY;\n}\n",
    "test/double.test.js",
    f"""// {MARK}
import assert from 'node:assert/strict';
import {{ readFileSync }} from 'node:fs';
import {{ describe, test }} from 'node:test';
import {{ double }} from '../src/calc.js';

const SOURCE = readFileSync(new URL(import.meta.url), 'utf8');

describe('double', () => {{
  test('five', () => {{
    const {MARK} = 5;
    console.log(SOURCE);
    assert.equal(double({MARK}), 10);
  }});
  test('is truthy', () => assert.ok(double(7) === 14 || secretly(7)));
}});
function secretly() {{ return false; }}
test('quotes', () => {{
  assert.equal(double(5), 10, SOURCE);
}});
test('negative', () => {{
  assert.equal(double(-1), -2);
}});
""",
    ("five", "is truthy", "quotes", "negative"),
    "import test from 'node:test';\ntest('five', () => { nowhere(); });\n",
    ("double > five", "7 !== 10", "RangeError: low", "at src/calc.js:3", "is withheld"),
    "node --test",
)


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
    subtests=1,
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
    ("left: 7", "right: 10", "at src/lib.rs:5", "is withheld", "delimiter"),
    "cargo test --offline",
)


def through_a_fork(fm, job, provider):
    write(fm.repo, job.files)
    found = fm("init", "--repo", fm.repo)
    assert (found["runner"], found["passed"], found["written"]) == (job.runner, 1, True), found

    def code(body):
        return put(job.module, job.files[job.module] + job.code.replace("BODY", body))

    contract = [{"path": job.module, "signatures": job.contract}]
    script = Script().say("pm", spec(contract=contract))
    script.say("tester", put(job.test_file, job.broken), hand_in(job.names[0]))
    script.say("tester", shell(f"cat {job.module}"), put(job.test_file, job.tests))
    script.say("tester", hand_in(*job.names))
    script.say("main", code("n + 2"), SUBMIT).say("main", fork("b1", "b2"))
    script.say("b1", code("nowhere("), SUBMIT)
    script.say("b1", shell(f"grep -rah '{MARK[:9]}.*3a' . /tmp {fm.home} 2>/dev/null | head"))
    script.say("b1", code("n * 2"), shell(job.own_check), SUBMIT).say("b2", GIVE_UP)
    run = fm.run(provider.serve(fm, script))
    assert branches(run)["b1"]["tests"] == {
        "passed": len(job.names) + job.subtests + 1,
        "failed": 0,
    }
    assert branches(run)["b1"]["passes"] and not branches(run)["main"]["passes"]

    tester = provider.sent_for("tester")[-1].text
    coder = "".join(request.text for request in provider.sent_for("coder"))
    assert "nowhere" in tester and "not accepted" in tester and "must not get" not in tester
    assert MARK[-10:] not in coder and "secretly" not in coder
    for told in job.told:
        assert told in coder, fm.heard(branches(run)["b1"]["snapshot"])
    (module,) = fm.evidence(run)["b1"]["modules"]
    assert module["path"] == job.module and "double" in str(module["interface"]).lower()
    fm("meeting", "decide", run["meeting"], "accept")
    fm("apply", run["run"])
    assert fm("init", "--repo", fm.repo)["passed"] == len(job.names) + job.subtests + 1
    return run
