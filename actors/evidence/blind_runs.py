"""Running the blind tests on altered copies of a passing branch."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..verdicts.blind import BlindTests
from ..verdicts.judging import Judge
from ..verdicts.runners.cases import file_of, function_of, has_failures
from ..verdicts.runners.observing import Observe
from ..verdicts.runners.report import Report
from ..verdicts.runners.series import Edits, Series
from .faults import ChangedFile, Fault

# A fault that is discarded does not compile, or breaks only a type check.
Fate = Literal["caught", "hung", "missed", "discarded"]
MANY_TESTS = 20  # With fewer, running some of them first saves nothing.


@dataclass
class BlindRuns:
    """The runs of one appraisal. Close it afterwards."""

    judge: Judge
    whole_suite: bool = False  # Whether all the tests of a submitted change count with them.
    only: Sequence[str] = ()  # The tests that the runner is asked for. With none, it runs all.
    passing: set[str] = field(default_factory=set[str])  # The blind tests that pass with no fault.
    known_errors: Collection[str] = ()  # The cases that do not.

    # The first tests that run a Python file's line, by its path and its number.
    reaching: dict[tuple[str, int], list[str]] = field(
        default_factory=dict[tuple[str, int], list[str]]
    )
    # By a few functions of tests, whether they pass with no fault when no others run.
    _pass_alone: dict[tuple[str, ...], bool] = field(default_factory=dict[tuple[str, ...], bool])

    @cached_property
    def _series(self) -> Series:
        layout = self.judge.work.layout
        tree = layout.delivered if self.whole_suite else layout.guarded
        return Series(self.judge.inputs.runner, tree)

    def close(self) -> None:
        self._series.close()

    def run(self, files: Edits, seconds: int = 0, marked: Sequence[str] = ()) -> Report:
        """Run the blind tests' files on the branch, with `files` in the place of its own."""
        observe = Observe(self.only, marked=marked, notes_reach=bool(marked))
        return self._series.run(files, self._test_files, seconds, observe)

    def try_fault(self, file: ChangedFile, fault: Fault, seconds: int, unbuilt: str) -> Fate:
        """Return what becomes of `fault`. `unbuilt` is as for `fate`.

        Most faults fail one of the first tests that reach them, so those go first. Only all the
        tests can miss one, since it may leave a wrong value that a later test finds.
        """
        files = {file.path: fault.planted(file.data)}
        reaching = set(self.reaching.get((file.path, fault.line), ())) & self.passing
        first = tuple(sorted(set(map(function_of, reaching))))
        if first and self._saves_time(first) and self._fail_alone(first, files, seconds):
            return "caught"
        observe = Observe(self.only, stop_at=self._decisive)
        return self.fate(self._series.run(files, self._test_files, seconds, observe), unbuilt)

    @property
    def _test_files(self) -> list[str]:
        return [] if self.whole_suite else sorted(set(map(file_of, self.judge.suite.tests)))

    @property
    def _decisive(self) -> list[str]:
        """The tests whose failure settles it, since no other case can pass in their place."""
        partly_failing = set(map(function_of, self.known_errors))
        return [test for test in self.passing if function_of(test) not in partly_failing]

    def _cases_of(self, functions: Collection[str]) -> list[str]:
        return [test for test in self.passing if function_of(test) in functions]

    def _saves_time(self, functions: Collection[str]) -> bool:
        return len(self.passing) >= max(MANY_TESTS, 2 * len(self._cases_of(functions)))

    def _fail_alone(self, functions: tuple[str, ...], files: Edits, seconds: int) -> bool:
        """Whether the tests of `functions` fail for the edits, and not for want of the others."""
        if self._pass_alone.get(functions) is False or self._passes(functions, files, seconds):
            return False
        if functions not in self._pass_alone:
            self._pass_alone[functions] = self._passes(functions, {}, seconds)
        return self._pass_alone[functions]

    def _passes(self, functions: Sequence[str], files: Edits, seconds: int) -> bool:
        test_files = list(dict.fromkeys(map(file_of, functions)))
        observe = Observe(functions, stop_at=self._decisive)
        report = self._series.run(files, test_files, seconds, observe)
        return _are_among(self._cases_of(functions), passed(report))

    def expect(self, report: Report) -> None:
        """Take `report` for what the tests give when there is no fault."""
        cases = report.cases or {}
        blind = BlindTests(self.judge.inputs, self.judge.suite).criteria(cases)
        self.passing = passed(report) if self.whole_suite else passed(report) & blind.keys()
        self.known_errors = cases.keys() - passed(report)

    def all_pass(self, report: Report) -> bool:
        return _are_among(self.passing, passed(report))

    def fate(self, report: Report, unbuilt: str) -> Fate:
        """Return what became of a fault, by the `report` of a run with it.

        `unbuilt` is a pattern for what a compiler says against it. Python has none.
        """
        if not unbuilt:
            return "missed" if self.all_pass(report) else "caught"
        cases = report.cases or {}
        new = {test: case for test, case in cases.items() if test not in self.known_errors}
        functions = set(map(function_of, self.passing))
        for test, case in new.items():
            is_blind = function_of(test) in functions
            if is_blind and case.outcome == "failed" and "TypeCheckError" not in case.message:
                return "caught"
        errors = [f"{c.message}\n{c.detail}" for c in new.values() if c.outcome != "passed"]
        if not self.all_pass(report):
            errors.append(report.output)
        if any(re.search(unbuilt, error) for error in errors):
            return "discarded"
        if report.timed_out:
            return "hung"
        has_broken = report.exit_code or not cases or has_failures(new)
        return "caught" if has_broken and not self.all_pass(report) else "missed"


def _are_among(tests: Collection[str], others: Collection[str]) -> bool:
    """Cases are counted by their function, since their ids may change from run to run."""
    return Counter(map(function_of, tests)) <= Counter(map(function_of, others))


def passed(report: Report) -> set[str]:
    return {name for name, case in (report.cases or {}).items() if case.outcome == "passed"}
