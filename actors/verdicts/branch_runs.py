"""The test runs that a branch must pass, in turn, up to the first that fails."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...storage.content import trees
from . import layout
from .blind import BlindTests
from .expectations import Expectations
from .inputs import VerdictInputs
from .records import Suite
from .runners.cases import Cases, file_of, lacks_a_name
from .suite_runs import Reading, SuiteRun, run_suite, test_files
from .work import BranchWork

SLOW_SUITE = 20  # Seconds. Past that, the blind tests are first run alone.


@dataclass
class BranchRuns:
    inputs: VerdictInputs
    suite: Suite
    work: BranchWork
    known_failures: Collection[str]  # The tests that failed last time, which need no second try.
    ran_whole_suite: bool = False
    flaky: set[str] = field(default_factory=set[str])

    def run(self) -> SuiteRun:
        """Return the run that failed, or else the one on the tree that is delivered."""
        inputs = self.inputs
        trees_to_test = self.work.layout
        blind_files = test_files(inputs.runner, self.suite.files)
        if inputs.baseline.seconds > SLOW_SUITE and blind_files:
            alone = self._run(
                "the blind tests", trees_to_test.guarded, self._read_blind_alone, blind_files
            )
            if alone.failed:
                return alone
        self.ran_whole_suite = True
        last = self._run_whole("the tests", trees_to_test.guarded, self._blind.read)
        if last.ok and trees_to_test.delivered != trees_to_test.guarded:
            last = self._run_whole(
                "the tests as delivered", trees_to_test.delivered, self._read_delivered
            )
        if last.ok and inputs.baseline.ran and self._rewritten:
            old = self._run("the old tests", self.work.without_blind_tests.guarded, self._read_old)
            last.failed = old.failed
        return last

    @cached_property
    def _blind(self) -> BlindTests:
        return BlindTests(self.inputs, self.suite)

    def _run_whole(self, what: str, tree: str, read: Reading) -> SuiteRun:
        """Run the whole suite or, if the settings leave the old tests out, the changed files."""
        inputs = self.inputs
        if inputs.baseline.ran:
            return self._run(what, tree, read)
        files = test_files(inputs.runner, trees.diff(inputs.store, inputs.start, tree))
        return self._run(what, tree, read, files) if files else SuiteRun({}, {})

    def _run(self, what: str, tree: str, read: Reading, files: Sequence[str] = ()) -> SuiteRun:
        runner = self.inputs.runner
        runner.job.progress = f"running {what}"
        run = run_suite(runner, tree, self.inputs.baseline, read, self.known_failures, files)
        self.flaky.update(run.flaky)
        return run

    def _read_blind_alone(self, cases: Cases) -> tuple[Cases, Expectations]:
        """Count only a blind test's own failure, since others may need the rest of the suite."""
        blind = self._blind.criteria(cases)
        ran = {test: case for test, case in cases.items() if test in blind or "::" not in test}
        return ran, Expectations([], may_skip=set(ran), may_fail=set(self.inputs.baseline.others))

    def _read_delivered(self, cases: Cases) -> tuple[Cases, Expectations]:
        """Let a change that a person accepted remove or skip old tests. None may fail."""
        cases, expected = self._blind.read(cases)
        blind = self._blind.criteria(cases)
        accepted = self.work.accepted
        reaches_all = any(
            not self.inputs.runner.profile.is_test(path.encode()) for path in accepted
        )
        freed = {
            test
            for test in expected.required
            if test not in blind and (reaches_all or file_of(test) in accepted)
        }
        expected.required = [test for test in expected.required if test not in freed]
        expected.may_skip |= freed
        return cases, expected

    @cached_property
    def _rewritten(self) -> set[str]:
        """The files in which the tester did more than add."""
        inputs = self.inputs
        return layout.rewritten_files(inputs.store, self.suite.files, self.work.sides, inputs.start)

    def _read_old(self, cases: Cases) -> tuple[Cases, Expectations]:
        """Require each rewritten test to hold as it was too, unless the spec supersedes it.

        That cannot be asked of a test whose fixture or golden file was rewritten, nor of one that
        the tester moved from a name that is gone to one that is new.
        """
        inputs = self.inputs
        by_data = {test for test in self.suite.changed if file_of(test) not in self._rewritten}
        moved = {*self.suite.changed, *self.suite.renamed}

        def follows_a_rename(test: str) -> bool:
            return lacks_a_name(cases[test]) and (test in moved or not self.suite.all_loaded)

        kept = Expectations.after(inputs.baseline, inputs.spec.supersedes).required
        counted = {
            test: cases[test]
            for test in kept
            if test in cases and test not in by_data
            if cases[test].outcome == "failed" and not follows_a_rename(test)
        }
        return counted, Expectations([])
