"""Which changed statements the blind tests run, and the faults that could be planted in them.

Python is traced. The other languages are marked.
"""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..parsing import source
from ..verdicts.runners.cases import function_of
from ..verdicts.runners.report import Report
from . import marks, python_faults, statements, syntax_faults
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


def traced(runs: BlindRuns, changed: list[ChangedFile]) -> Coverage:
    """Measure Python files, with one run in which their lines are traced."""
    suite = runs.judge.suite
    # A test that did not load at the start is known only by a name, which may not be its id.
    runs.only = sorted(set(map(function_of, suite.tests))) if suite.all_loaded else []
    report = runs.run({}, trace=[file.path for file in changed])
    runs.expect(report)
    if not runs.passing:
        return Coverage(problem=NONE_PASSED)
    coverage = Coverage(seconds=report.seconds)
    for file in changed:
        reached = set(report.lines_run.get(file.path, ()))
        starts = python_faults.line_starts(file.data)
        module = source.parse_or_empty(file.data)
        for statement in python_faults.statements(module, file.added_lines):
            is_reached = not reached.isdisjoint(python_faults.head_lines(statement))
            coverage.count(file.path, statement.lineno, is_reached)
            for fault in _python_faults(statement, file, starts):
                coverage.candidates.append(Candidate(file, fault, is_reached))
    return coverage


def _python_faults(statement: ast.stmt, file: ChangedFile, starts: Sequence[int]) -> list[Fault]:
    try:
        return list(python_faults.faults(statement, file.added_lines, starts))
    except RecursionError:
        return []


def marked(runs: BlindRuns, changed: list[ChangedFile]) -> Coverage:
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
