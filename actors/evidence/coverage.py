"""Which changed statements the blind tests run, and the faults that could be planted in them."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..parsing import source
from ..verdicts.runners.cases import function_of, has_failures
from ..verdicts.runners.report import Report
from . import marks, python_faults, python_marks, statements, syntax_faults
from .blind_runs import BlindRuns, passed
from .faults import ChangedFile, Fault
from .languages import language_of
from .statements import ChangedCode, Statement, line_of

NONE_PASSED = "No blind test passed when they were run again, to measure them."
DISTURBED = "Coverage is not measured: the blind tests do not pass once the statements are marked."
NOT_ALONE = "Coverage is not measured: the runner would not run the blind tests without others."
NOT_LOADED = (
    "Coverage and planted faults are not measured: no changed file was seen to load. "
    "The blind tests may not use them, or may run a built copy, or run outside Node."
)
UNMARKABLE = "Coverage leaves out macros, constant functions and what could not be parsed, at"


class Candidate(NamedTuple):
    """A fault that could be planted."""

    file: ChangedFile
    fault: Fault
    is_reached: bool | None  # Whether the blind tests run its statement. None if that is not known.


class MarkedRun(NamedTuple):
    report: Report
    statements: dict[str, dict[int, ast.stmt]]  # By their file, and by their mark's number.
    seconds: float  # That a run of the tests takes.


@dataclass
class Coverage:
    ran: int = 0
    not_run: list[str] = field(default_factory=list[str])  # Each statement's `path:line`.
    candidates: list[Candidate] = field(default_factory=list[Candidate])
    seconds: float = 0  # That a run of the blind tests takes, with its build.
    problem: str = ""

    def count(self, path: str, line: int, is_reached: bool) -> None:
        if is_reached:
            self.ran += 1
        else:
            self.not_run.append(f"{path}:{line}")


def of_python(runs: BlindRuns, changed: list[ChangedFile]) -> Coverage:
    """Measure Python files, with a run in which they are marked."""
    suite = runs.judge.suite
    # A test that did not load at the start is known only by a name, which may not be its id.
    runs.only = sorted(set(map(function_of, suite.tests))) if suite.all_loaded else []
    marked = run_marked_python(runs, changed)
    if not runs.passing:
        return Coverage(problem=NONE_PASSED)
    problem = "" if runs.all_pass(marked.report) else DISTURBED
    coverage = Coverage(seconds=marked.seconds, problem=problem)
    for file in changed:
        measured = {} if problem else marked.statements[file.path]
        reached = {(s.lineno, s.col_offset): n in marked.report.marks for n, s in measured.items()}
        _add_python(coverage, file, reached)
    return coverage


def run_marked_python(runs: BlindRuns, changed: list[ChangedFile]) -> MarkedRun:
    """Have `runs` learn which tests pass with no fault, and which of them reach each line.

    A plain run follows the marked one only if a test fails in that.
    """
    copies: dict[str, bytes] = {}
    numbered: dict[str, dict[int, ast.stmt]] = {}
    first = 1
    for file in changed:
        copy = python_marks.marked(file, first)
        numbered[file.path] = dict(enumerate(copy.statements, first))
        first += len(copy.statements)
        if copy.statements:
            copies[file.path] = copy.data
    report = runs.run(copies, marked=list(copies))
    plain = report if report.cases and not has_failures(report.cases) else runs.run({})
    runs.expect(plain)
    for path, by_number in numbered.items():
        for number, statement in by_number.items():
            for line in python_faults.head_lines(statement):
                runs.reaching.setdefault((path, line), []).extend(report.reached_by.get(number, ()))
    return MarkedRun(report, numbered, plain.seconds)


def _add_python(
    coverage: Coverage, file: ChangedFile, reached: dict[tuple[int, int], bool]
) -> None:
    """`reached` has each marked statement by its line and its column."""
    for (line, _), is_reached in reached.items():
        coverage.count(file.path, line, is_reached)
    starts = python_faults.line_starts(file.data)
    for statement in python_faults.statements(source.parse_or_empty(file.data), file.added_lines):
        is_reached = reached.get((statement.lineno, statement.col_offset))
        for fault in _python_faults(statement, file, starts):
            coverage.candidates.append(Candidate(file, fault, is_reached))


def _python_faults(statement: ast.stmt, file: ChangedFile, starts: Sequence[int]) -> list[Fault]:
    try:
        return list(python_faults.faults(statement, file.added_lines, starts))
    except RecursionError:
        return []


def of_other_languages(runs: BlindRuns, changed: list[ChangedFile]) -> Coverage:
    """Measure files that tree-sitter reads, with one plain run and one in which they are marked."""
    plain = runs.run({})
    runs.expect(plain)
    if not runs.passing:
        return Coverage(problem=NONE_PASSED)
    codes = [statements.read(file, lang) for file in changed if (lang := language_of(file.path))]
    copies: dict[str, bytes] = {}
    numbers: dict[Statement, int] = {}
    for code in codes:
        if code.statements:
            first = len(numbers) + 1
            copies[code.file.path] = marks.marked(code, first)
            numbers |= {statement: n for n, statement in enumerate(code.statements, first)}
    report = _run_alone(runs, copies)
    coverage = Coverage(seconds=max(plain.seconds, report.seconds))
    reached: dict[Statement, bool] = {}
    if not runs.all_pass(report):
        coverage.problem = DISTURBED
    elif _is_never_loaded(codes, report):
        return Coverage(problem=NOT_LOADED)
    elif _ran_other_tests(runs, report):
        coverage.problem = NOT_ALONE
    else:
        reached = {statement: number in report.marks for statement, number in numbers.items()}
        if left_out := [f"{code.file.path}:{line}" for code in codes for line in code.unmarkable]:
            coverage.problem = f"{UNMARKABLE} {', '.join(left_out[:5])}."
    for code in codes:
        _add(coverage, code, reached)
    return coverage


def candidates(file: ChangedFile, not_run: Collection[str]) -> Iterator[Candidate]:
    """Yield a file's faults, where the `path:line` of the statements that no test runs is known."""

    def candidate(fault: Fault, line: int) -> Candidate:
        return Candidate(file, fault, False if f"{file.path}:{line}" in not_run else None)

    if language := language_of(file.path):
        code = statements.read(file, language)
        for place in code.places:
            line = line_of(place.statement.node) if place.statement else 0
            yield from (candidate(fault, line) for fault in syntax_faults.faults(code, place))
        return
    starts = python_faults.line_starts(file.data)
    for statement in python_faults.statements(source.parse_or_empty(file.data), file.added_lines):
        for fault in _python_faults(statement, file, starts):
            yield candidate(fault, statement.lineno)


def _run_alone(runs: BlindRuns, copies: dict[str, bytes]) -> Report:
    """Run the marked `copies`, with no other tests unless the blind tests need them."""
    runs.only = sorted(runs.passing)
    report = runs.run(copies, marked=list(copies))
    if runs.all_pass(report):
        return report
    runs.only = []
    return runs.run(copies, marked=list(copies))


def _is_never_loaded(codes: list[ChangedCode], report: Report) -> bool:
    languages = [code.language for code in codes if code.statements]
    return any(each.marks_loading for each in languages) and marks.LOADED not in report.marks


def _ran_other_tests(runs: BlindRuns, report: Report) -> bool:
    """Whether any of the project's old tests ran, whose statements would be counted too."""
    inputs = runs.judge.inputs
    old = passed(report) & inputs.old_cases.keys() if inputs.baseline.ran else passed(report)
    return not set(map(function_of, old)) <= set(map(function_of, runs.passing))


def _add(coverage: Coverage, code: ChangedCode, reached: dict[Statement, bool]) -> None:
    for statement in code.statements:
        if statement in reached:
            coverage.count(code.file.path, line_of(statement.node), reached[statement])
    for place in code.places:
        is_reached = reached.get(place.statement) if place.statement else None
        for fault in syntax_faults.faults(code, place):
            coverage.candidates.append(Candidate(code.file, fault, is_reached))
