"""A change's new tests on the base's code, which shows whether they fail without the change."""

from dataclasses import dataclass, field

from ..findings import Finding
from ..runners.cases import Cases, file_of
from .pairing import PairedTests
from .reruns import cases_of, failures_among, run_alone
from .sources import Sources
from .work import SubmittedWork

MAX_NEW_TESTS = 1000


@dataclass
class NewTestsOnBase:
    work: SubmittedWork
    fails: dict[str, bool] = field(default_factory=dict[str, bool])  # By each test that was tried.
    findings: list[Finding] = field(default_factory=list[Finding])

    def run(self, new_tests: list[str], paired: PairedTests) -> None:
        """Try those of `new_tests` that pass on the change."""
        work = self.work
        inputs = work.inputs
        new = [test for test in new_tests if paired.own[test].outcome == "passed"]
        new = new[:MAX_NEW_TESTS]
        if not new or not work.test_changes or work.tests_on_base == work.change:
            return
        limit = min(inputs.time_limit, int(3 * inputs.baseline.seconds) + 60)
        report = run_alone(inputs.runner, work.tests_on_base, new, limit)
        self._record(new, cases_of(report), paired.after)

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
