"""A change's new tests on the base's code, which shows whether they fail without the change."""

from dataclasses import dataclass, field

from ..findings import Finding
from ..runners.cases import Cases, file_of, load_failure
from ..runners.report import Report
from ..suite_runs import test_files
from .pairing import PairedTests
from .reruns import NOT_RUN, cases_of, failures_among, run_alone
from .sources import Sources
from .work import SubmittedWork

MAX_NEW_TESTS = 1000
_GO_TESTS = ("Test", "Example", "Fuzz")


@dataclass
class NewTestsOnBase:
    work: SubmittedWork
    fails: dict[str, bool] = field(default_factory=dict[str, bool])  # By each test that was tried.
    findings: list[Finding] = field(default_factory=list[Finding])
    _early: Report = NOT_RUN

    def run_early(self) -> Report:
        """In Go, build the new tests on the base at once, since the source gives their ids."""
        work = self.work
        runner = work.inputs.runner
        if runner.profile.format != "go" or work.tests_on_base == work.change:
            return NOT_RUN
        before = Sources(work, work.inputs.start)
        after = Sources(work, work.change)
        tests: list[str] = []
        for path in test_files(runner, work.test_changes):
            old = {block.text for block in before.blocks_in(path)}
            skips = [skip for skip in after.skips_in(path) if not skip.is_of_a_row]
            names = (
                block.names[-1]
                for block in after.blocks_in(path)
                if block.text not in old and not any(skip.covers(block.node) for skip in skips)
            )
            tests += [f"{path}::{name}" for name in names if name.startswith(_GO_TESTS)]
        if tests:
            self._early = self._run(tests)
        return self._early

    def run(self, new_tests: list[str], paired: PairedTests) -> None:
        """Try those of `new_tests` that pass on the change, unless the early run has done so."""
        work = self.work
        new = [test for test in new_tests if paired.own[test].outcome == "passed"]
        new = new[:MAX_NEW_TESTS]
        if not new or not work.test_changes or work.tests_on_base == work.change:
            return
        cases = cases_of(self._early)
        if not all(test in cases or load_failure(test, cases) for test in new):
            cases = cases_of(self._run(new))
        self._record(new, cases, paired.after)

    def _run(self, tests: list[str]) -> Report:
        inputs = self.work.inputs
        limit = min(inputs.time_limit, int(3 * inputs.baseline.seconds) + 60)
        return run_alone(inputs.runner, self.work.tests_on_base, tests, limit)

    def _record(self, new: list[str], cases: Cases, sources: Sources) -> None:
        failing = failures_among(new, cases)
        passing = [test for test in new if test in cases and cases[test].outcome == "passed"]
        self.fails = dict.fromkeys(passing, False) | dict.fromkeys(failing, True)
        with_a_failing_case = set(map(sources.family, failing))
        for family, test in {sources.family(test): test for test in passing}.items():
            if family not in with_a_failing_case:
                block = sources.block_of(test)
                path = block.path if block else file_of(test)
                message = "It is new, and passes without the change too."
                line = block.line if block else 0
                self.findings.append(Finding("passes_without", "note", message, family, path, line))
