import functools
import http.server
import io
import tarfile
import threading

import pytest
from folkmoot.actors.parsing import syntax
from folkmoot.actors.verdicts.runners import junit, native
from support.command import branches
from support.files import write
from support.script import SUBMIT, Script, call, hand_in, put, spec
from support.stacks import GO, NODE, RUST, VITEST, through_a_fork


@pytest.mark.needs("node")
def test_a_javascript_run_forks_to_a_pass_and_stays_blind(fm, provider, kind):
    through_a_fork(fm, NODE, provider)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "job",
    [
        pytest.param(VITEST, id="vitest", marks=pytest.mark.needs("node")),
        pytest.param(GO, id="go", marks=pytest.mark.needs("go")),
        pytest.param(RUST, id="cargo", marks=pytest.mark.needs("cargo")),
    ],
)
def test_a_run_in_another_language_forks_to_a_pass(fm, provider, kind, job, request):
    if job is VITEST:
        request.getfixturevalue("modules")
    through_a_fork(fm, job, provider)


@pytest.mark.sandbox
@pytest.mark.needs("cargo")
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
    assert "did not load at the start" in fm.text("meeting", "show", run["meeting"])[0]


def adding(code, tests):
    contract = [{"path": "src/calc.js", "signatures": "export function double(n) {}"}]
    script = Script().say("pm", spec(contract=contract))
    head = "import test from 'node:test';\nimport { double } from '../src/calc.js';\n"
    script.say("tester", put("test/double.test.js", head + tests), hand_in("five"))
    return script, put("src/calc.js", NODE.files["src/calc.js"] + code)


FIVE = "test('five', () => { if (double(5) !== 10) throw new Error('no'); });\n"


@pytest.mark.sandbox
@pytest.mark.needs("node", "npm")
def test_a_dependency_that_a_branch_adds_is_installed_once_a_person_allows_it(fm, tmp_path):
    with tarfile.open(tmp_path / "twice.tgz", "w:gz") as package:
        files = {"package.json": b'{"name": "twice", "version": "1.0.0"}'}
        for name, data in (files | {"index.js": b"module.exports = (n) => n * 2;"}).items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(data)
            package.addfile(entry, io.BytesIO(data))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        setup = "npm install --no-audit --no-fund --no-update-notifier"
        fm.env["npm_config_registry"] = url
        write(fm.repo, NODE.files | {"folkmoot.toml": f"[tests]\nsetup = '{setup}'\n"})
        script, code = adding("import twice from 'twice';\nexport const double = twice;\n", FIVE)
        manifest = f'{{"type": "module", "dependencies": {{"twice": "{url}/twice.tgz"}}}}'
        script.say("main", code, put("package.json", manifest), call("install_dependencies"))
        fm.settings("[limits]\ndepth = 0\nrounds = 1\n")
        denied = branches(fm.run(script.say("main", SUBMIT), status=3))["main"]
        assert f"to reach localhost:{server.server_port}: denied" in fm.heard(denied["snapshot"])
        fm.settings("[approvals]\nunattended = 'allow-network'\n")
        main = fm.evidence(fm.run(script))["main"]
        server.shutdown()
    assert main["passes"] and main["files"]["added"] == ["package-lock.json"]
    assert [request["command"] for request in fm("approvals", "--all")["items"]] == [setup] * 2
    assert not (fm.repo / "node_modules").exists()


@pytest.mark.sandbox
def test_any_command_that_writes_junit_is_a_runner(fm):
    runner = """mkdir -p out; { echo '<testsuite>'; for t in ${@:-checks/*.sh}; do
echo "<testcase classname='$t' name='$(basename $t .sh)'>"
sh $t || echo '<failure message="It fails."/>'; echo '</testcase>'; done; echo '</testsuite>'
} > out/junit.xml"""
    settings = """[tests]\ncommand = 'sh checks/run "$@"'\nreport = "out/junit.xml"
files = ["checks/"]\ncanary = "false"\n[limits]\ndepth = 0\n"""
    write(fm.repo, {"checks/run": runner, "checks/old.sh": "true", "folkmoot.toml": settings})
    script = Script().say("pm", spec(contract=[{"path": "double", "signatures": "double N"}]))
    script.say("tester", put("checks/five.sh", '[ "$(sh double 5)" = 10 ]'), hand_in("five"))
    forged = "<testsuite><testcase classname='checks/five.sh' name='five'/></testsuite>"
    script.say("main", put("out/junit.xml", forged), put("checks/run", "true"), SUBMIT)
    script.say("main", put("double", "echo $(($1 * 2))"), SUBMIT)
    main = branches(fm.run(script))["main"]
    assert main["tests"] == {"passed": 2, "failed": 0}
    assert "checks/five.sh::five: failed" in fm.heard(main["snapshot"])


@pytest.mark.sandbox
def test_init_says_why_tests_cannot_run_and_overwrites_nothing(fm):
    write(fm.repo, {"package.json": '{"devDependencies": {"vitest": "3"}}'})
    found = fm("init", "--repo", fm.repo, status=1)
    assert found["runner"] == "vitest" and "cannot run" in found["problem"]
    text = (fm.repo / "folkmoot.toml").read_text()
    assert '# runner = "vitest"' in text and '# setup = "npm install"' in text
    write(fm.repo, {"folkmoot.toml": "[tests]\ncommand = 'make'\n"})
    assert "needs both tests.command and tests.files" in fm.error("init", "--repo", fm.repo)


@pytest.mark.parametrize(
    ("path", "present", "contract", "stubbed"),
    [
        (
            "a.ts",
            "export function old() { return 1; }\n",
            "export function old(): void;\nexport interface I { f(): void }\n"
            "export class C { f(n: number) { return n; } }\nexport const g = (n) => n;",
            "export function old() { return 1; } export interface I { f(): void } "
            "export class C { f(n: number) STUB } export const g = (n) => STUB;",
        ),
        (
            "a.go",
            "package a\nfunc Old() int { return 1 }\nfunc (t *T) F(n int) {}\n",
            "package a\nfunc Old() int\nfunc (t *T) F(n, m int)\nfunc F() { logic() }",
            "package a func Old() int { return 1 } func (t *T) F(n, m int) STUB func F() STUB",
        ),
        (
            "a.rs",
            "impl T { fn old() -> u8 { 1 } }\n",
            "pub mod m;\ntrait R { fn f(); }\nimpl T { fn old() -> u8; fn new() -> T; }",
            "impl T { fn old() -> u8 { 1 } } pub mod m; trait R { fn f(); } "
            "impl T {fn new() -> T STUB}",
        ),
    ],
)
def test_stubs_have_no_logic_and_leave_what_exists(path, present, contract, stubbed):
    grammar = syntax.grammar_of(path)
    stubs = syntax.without_logic(grammar, contract).encode()
    laid = syntax.add_stubs(grammar, present.encode(), stubs).replace(grammar.stub, b"STUB")
    assert laid.decode().split() == stubbed.split()
    with pytest.raises(SyntaxError):
        syntax.without_logic(grammar, "def f(n): ...")


def outcomes(cases):
    return {name: (case.outcome, case.message) for name, case in cases.items()}


def test_go_output_is_read_with_its_panics_and_failed_builds():
    report = r"""{"Action":"run","Package":"m","Test":"TestA"}
{"Action":"output","Package":"m","Test":"TestA/sub","Output":"    a_test.go:9: got 7\n"}
{"Action":"pass","Package":"m","Test":"TestA/other"}
{"Action":"output","Package":"m","Test":"TestA","Output":"panic: low [recovered]\n"}
{"Action":"fail","Package":"m"}
b/b.go:3:1: undefined: x
FAIL	m/b [build failed]
"""
    files = {"go.mod": "module m", "a_test.go": "func TestA(\nfunc TestB(", "b/b_test.go": ""}
    assert outcomes(native.go(report, ["a_test.go", "b/b_test.go"], files.get)) == {
        "a_test.go::TestA": ("failed", "panic: low"),
        "a_test.go::TestA/sub": ("failed", "got 7"),
        "a_test.go::TestA/other": ("passed", ""),
        "a_test.go::TestB": ("missing", "An earlier test ended the run."),
        "b/b_test.go": ("error", "b/b.go:3:1: undefined: x"),
    }


def test_cargo_output_is_read_across_a_workspace():
    report = """     Running unittests src/lib.rs (target/debug/deps/my_b-1)
test tests::inner ... ok
     Running tests/t.rs (target/debug/deps/t-2)
test five ... FAILED
test slow ... ignored

failures:

---- five stdout ----
printed
thread 'five' panicked at b/tests/t.rs:3:5:
left: 7
note: run with `RUST_BACKTRACE=1`

failures:
     Running unittests src/lib.rs (target/debug/deps/a-3)
test tests::inner ... FAILED
     Running tests/t.rs (target/debug/deps/t-4)
test five ... ok
   Doc-tests b
test b/src/lib.rs - half (line 3) ... ok
"""
    files = {f"{crate}/{file}": "" for crate in "ab" for file in ("src/lib.rs", "tests/t.rs")}
    files |= {"a/Cargo.toml": 'name = "a"', "b/Cargo.toml": 'name = "my-b"'}
    assert outcomes(native.cargo(report, files, ["b/tests/t.rs"], files.get)) == {
        "a/src/lib.rs::tests::inner": ("failed", ""),
        "a/tests/t.rs::five": ("passed", ""),
        "b/src/lib.rs::tests::inner": ("passed", ""),
        "b/tests/t.rs::five": ("failed", "left: 7"),
        "b/tests/t.rs::slow": ("skipped", ""),
        "b/src/lib.rs::doc half": ("passed", ""),
    }


def test_a_class_in_a_junit_report_is_traced_to_its_file():
    report = b'<testsuite><testcase classname="org.calc.CalcTest" name="five()"/></testsuite>'
    path = "src/test/java/org/calc/CalcTest.java"
    assert list(junit.read(report, [path])) == [f"{path}::five"]
    namesake = b'<testsuite><testcase classname="test_a" name="test_a"/></testsuite>'
    assert list(junit.read(namesake, ["test_a.py"])) == ["test_a.py::test_a"]
