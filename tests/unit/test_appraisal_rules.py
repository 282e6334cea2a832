"""The statements, marks and faults that tree-sitter finds, and what becomes of a fault."""

import re

import pytest
from folkmoot.actors.evidence import languages, marks, statements, syntax_faults
from folkmoot.actors.evidence.blind_runs import BlindRuns
from folkmoot.actors.evidence.faults import ChangedFile
from folkmoot.actors.parsing import syntax
from folkmoot.actors.settings.runner_profiles import shipped
from folkmoot.actors.verdicts.runners.cases import Case
from folkmoot.actors.verdicts.runners.observing import selection
from folkmoot.actors.verdicts.runners.report import Report


def read(path, text, lines=None):
    file = ChangedFile(path, text.encode(), set(lines or range(1, text.count("\n") + 2)))
    return statements.read(file, languages.language_of(path))


def statement_lines(code):
    return [statements.line_of(statement.node) for statement in code.statements]


def faults_in(code):
    return [fault for place in code.places for fault in syntax_faults.faults(code, place)]


def described(path, text, lines=None):
    return [fault.description for fault in faults_in(read(path, text, lines))]


TYPESCRIPT = """#!/usr/bin/env node
import { a } from './a'
type Size = 1 | 'é'
export const twice = (n: number) =>
  n * 2
export function sign(n: Size) {
  // A comment.
  for (let i = 0; i < 3; i++) a(i)
  if (n > 0) return 1
  else if (n < 0) {
    throw new Error('low')
  }
}
if (import.meta.vitest) { a(1 + 1) }
"""
GO = """package calc
import "fmt"
const Most = 9
func Sum(all []int) (sum int) {
outer:
	for _, n := range all {
		if n > Most { continue outer } else if n < 0 { goto end }
		sum += n
	}
end:
	fmt.Println(sum)
	return
}
"""
RUST = """macro_rules! one { () => { 1 } }
const fn zero() -> u8 { 0 }
static LATE: Lazy<u8> = Lazy::new(|| 2);
fn pick(pair: (u8, u8)) -> u8 {
    use std::cmp;
    #[cfg(unix)]
    log(1);
    match pair.0 {
        0 => zero(),
        _ => { cmp::max(pair.1, 3u8) }
    }
}
#[cfg(test)]
mod tests { fn helper() -> u8 { 1 + 1 } }
"""
SAMPLES = {"a.ts": TYPESCRIPT, "a.go": GO, "a.rs": RUST}


def test_statements_are_what_runs_without_types_imports_and_inline_tests():
    assert statement_lines(read("a.ts", TYPESCRIPT)) == [4, 5, 8, 8, 9, 9, 10, 11]
    assert statement_lines(read("a.go", GO)) == [5, 7, 7, 7, 7, 8, 11, 12]
    assert statement_lines(read("a.rs", RUST)) == [3, 7, 8, 9, 10]


def test_a_changed_line_counts_only_its_own_statement():
    assert statement_lines(read("a.ts", TYPESCRIPT, [11])) == [11]
    assert statement_lines(read("a.ts", TYPESCRIPT, [7, 12, 13])) == []
    assert statement_lines(read("a.js", "f(\n  1,\n  2,\n)\n", [3])) == [1]
    assert described("a.js", "f(\n  1,\n  2,\n)\n", [3]) == ["`2` as `3`"]


def test_code_that_can_have_no_mark_is_named():
    assert read("a.rs", RUST).unmarkable == [1, 2]
    assert read("a.js", "f(1)\nlet @@ 3 ###\n").unmarkable == [2]
    assert read("a.js", "f(1)\nlet @@ 3 ###\n", [1]).unmarkable == []


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("path", SAMPLES)
def test_the_marked_file_and_every_fault_still_parse(path, ending):
    code = read(path, SAMPLES[path].replace("\n", ending))
    copies = [marks.marked(code, 1), *(fault.planted(code.file.data) for fault in faults_in(code))]
    assert len({code.file.data, *copies}) == len(copies) + 1 > 5
    for copy in copies:
        assert not syntax.parse(syntax.grammar_of(path), copy).has_error, copy.decode()


def test_marks_keep_shebangs_labels_and_attributes_in_their_places():
    script = marks.marked(read("a.ts", TYPESCRIPT), 1).decode()
    assert script.startswith("#!/usr/bin/env node\n// @ts-nocheck\n")
    assert "(folkmootMark1(2), n * 2)" in script
    go = marks.marked(read("a.go", GO), 1).decode()
    assert '"1"); outer:\n\tfor' in go and "end:\n\tfolkmootMark1(" in go
    rust = marks.marked(read("a.rs", RUST, [7]), 1).decode()
    assert re.search(r"#\[cfg\(unix\)\]\{ extern .*; #\[cfg\(unix\)\]\n    log", rust)


def test_the_faults_of_each_language():
    assert described("a.ts", TYPESCRIPT, [2, 3, 9, 11, 14]) == [
        "`(n > 0)` as `(!(n > 0))`",
        "`n > 0` as `n >= 0`",
        "`0` as `1`",
        "`return 1` as `{}`",
        "`1` as `2`",
        "`throw new Error('low')` as `{}`",
    ]
    assert described("a.go", GO, [2, 3, 8, 11, 12]) == [
        "`9` as `10`",
        "`sum += n` as `sum -= n`",
        "`fmt.Println(sum)` as `{}`",
    ]
    assert described("a.rs", RUST, [8, 10, 14]) == ["`3u8` as `4u8`"]
    assert described("a.rs", "fn f() { if let Some(a) = b { c = !true } }") == [
        "`!true` as `true`",
        "`true` as `false`",
    ]
    assert described("a.js", "x = a ?? b ?? c + 'd'") == ["`'d'` as `'Xd'`"]


def test_a_long_expression_is_shown_around_its_fault():
    terms = " * ".join(["factor"] * 3000)
    last = described("a.js", f"x = {terms} - end")[-1]
    assert "factor - end" in last and "factor + end" in last and len(last) < 130


PASSED = {"t::a": Case("passed")}
TYPE_ERROR = "TypeCheckError: Type 'string' is not assignable"
BUILDING = "   Compiling calc v0.1.0\n"
BUILT = f"{BUILDING}    Finished `test` profile\n     Running tests/t.rs (t)\n"


def error(message):
    return {"t": Case("error", message)}


@pytest.mark.parametrize(
    ("language", "report", "fate"),
    [
        ("SCRIPT", Report(PASSED, "A test prints SyntaxError", exit_code=1), "missed"),
        ("SCRIPT", Report(PASSED | {"old": Case("error", TYPE_ERROR)}, ""), "missed"),
        ("SCRIPT", Report(PASSED | error(TYPE_ERROR), ""), "discarded"),
        ("SCRIPT", Report({"t::a": Case("failed", TYPE_ERROR)}, ""), "discarded"),
        ("SCRIPT", Report({"t::a": Case("failed", "1 != 2")} | error(TYPE_ERROR), ""), "caught"),
        ("SCRIPT", Report(error("a.ts:1:2 - error TS2322: Type"), ""), "discarded"),
        ("SCRIPT", Report(error("RangeError: thrown as it loads"), ""), "caught"),
        ("SCRIPT", Report({"t::a at 12:00": Case("passed")}, "", exit_code=0), "missed"),
        ("SCRIPT", Report(None, "", timed_out=True), "hung"),
        ("GO", Report(error("a.go:1:2: unused"), "FAIL\tcalc [build failed]"), "discarded"),
        ("GO", Report(error("panic: in init"), "FAIL\tcalc\t0.1s"), "caught"),
        ("RUST", Report(error(""), f"{BUILDING}error: could not compile `calc`"), "discarded"),
        ("RUST", Report(None, BUILDING, timed_out=True), "discarded"),
        ("RUST", Report(None, BUILT, timed_out=True), "hung"),
    ],
)
def test_what_becomes_of_a_fault(language, report, fate):
    runs = BlindRuns(judge=None, passing={"t::a"}, known_errors={"old"})
    assert runs.fate(report, getattr(languages, language).unbuilt) == fate


def test_each_runner_is_told_which_tests_to_run():
    pattern = selection(shipped("jest"), ["t.js::sum > adds (1+1) [a]", "t.js::two\nlines #2"])
    assert re.search(pattern, "sum adds (1+1) [a]") and re.search(pattern, "two\nlines")
    assert not re.search(pattern, "other adds (1+1) [a]")
    assert selection(shipped("node"), ["t.js::sum > adds"]) == "^ ?(adds)$"
    assert selection(shipped("go"), ["a_test.go::TestA/x", "a_test.go::TestA"]) == "^ ?(TestA)$"
    assert selection(shipped("cargo"), ["c/tests/it.rs::m::a"]) == "--test=it -- --exact m::a"
    assert selection(shipped("jest"), [f"t.js::title {n}" for n in range(20_000)]) == ""
