"""The blind tests on a submitted change. They run among the base's tests, or else the change's."""

from dataclasses import dataclass
from functools import cached_property

from ..blind import BlindTests
from ..records import Suite
from ..runners.cases import Case, file_of
from ..runners.report import Report
from ..suite_runs import SuiteRun
from .marked_runs import MarkedRuns
from .reruns import cases_of
from .work import SubmittedWork


@dataclass
class BlindTrial:
    work: SubmittedWork
    suite: Suite
    marked: MarkedRuns
    tree: str = ""  # On which its result was reached.

    def run(self) -> SuiteRun:
        """Return the results of the blind tests, and of no others."""
        if not self.suite.tests:
            return SuiteRun({}, {})
        laid = self.work.layout
        self.tree = laid.guarded
        run = self._run_on(laid.guarded)
        cannot_load = any(case.outcome != "failed" for case in run.failed.values())
        if cannot_load and laid.delivered != laid.guarded and not laid.displaced:
            beside_own = self._run_on(laid.delivered)
            if len(beside_own.failed) < len(run.failed):
                self.tree = laid.delivered
                return beside_own
        return run

    def _run_on(self, tree: str) -> SuiteRun:
        """After a failure the tests run again, with no marks. Only what fails both times counts."""
        first = self._read(self.marked.run(tree, self._files))
        if not first.failed:
            return first
        run = self._read(self.work.inputs.runner.run(tree, self._files))
        for test, case in (first.failed | run.failed).items():
            is_once = (test in first.failed) != (test in run.failed)
            if is_once and case.outcome == "failed":
                run.flaky.append(test)
                run.failed.pop(test, None)
                run.cases[test] = Case("passed")
        return run

    @cached_property
    def _files(self) -> list[str]:
        if self.work.inputs.runner.settings.tests.command:
            return []
        return sorted(set(map(file_of, [*self.suite.tests, *self.suite.changed])))

    def _read(self, report: Report) -> SuiteRun:
        blind_tests = BlindTests(self.work.inputs, self.suite)
        cases, expected = blind_tests.read(cases_of(report))
        blind = {*blind_tests.criteria(cases), *self.suite.changed}
        failed = {test: case for test, case in expected.failures(cases).items() if test in blind}
        return SuiteRun({test: case for test, case in cases.items() if test in blind}, failed)
