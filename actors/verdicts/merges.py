"""Whether the merge of new work into a project's main line still passes."""

from dataclasses import dataclass
from functools import cached_property

from ...storage.content import trees
from . import commands
from .baseline import UnstableIds, baseline, results
from .expectations import Expectations, under_earlier_ids
from .records import Baseline
from .runners.cases import Cases
from .runners.runner import Runner
from .suite_runs import SuiteRun, run_suite, test_files


@dataclass
class MergeCheck:
    """Tests the merge of `work` into `main_line`. Each field that is a string is a tree."""

    runner: Runner
    origin: str  # The project's folder.
    base: str  # What the work began from.
    main_line: str
    work: str
    merged: str
    reviewed: bool  # Whether a meeting saw the work. If not, it may take no test away.

    def run_tests(self) -> SuiteRun:
        """Run the tests on the merged tree.

        What passes on either side must pass, unless the other side took it away. Nothing may fail
        that failed on neither.
        """
        on_main_line = self._results(self.main_line)
        on_work = self._results(self.work)
        if not (on_main_line.cases or on_work.cases):
            return SuiteRun({}, {})
        before = set(self._base.passed)
        ours = self._passing(on_main_line)
        theirs = self._passing(on_work)
        excusing = [self._base, on_main_line]
        if self.reviewed:
            excusing.append(on_work)
        else:
            theirs |= before
        expected = Expectations(sorted((ours & theirs) | ((ours | theirs) - before)))
        for side in map(Expectations.after, excusing):
            expected.may_fail |= side.may_fail.difference(expected.required)
            expected.may_skip |= side.may_skip.difference(expected.required)

        def is_unstable(test: str) -> bool:
            if test in before:
                return test in self._unstable[self.base]
            return test in self._unstable[self.main_line if test in ours else self.work]

        def read(cases: Cases) -> tuple[Cases, Expectations]:
            return under_earlier_ids(cases, expected.required, is_unstable), expected

        return run_suite(
            self.runner, self.merged, on_main_line, read, files=self._files(self.merged)
        )

    def run_command(self, command: str) -> commands.CommandResult:
        """Run `command` on the merged tree.

        A linter may report what it does on the main line, or on work that a meeting saw.
        """
        checked = commands.check(self.runner, command, self.main_line, self.merged, self.merged)
        if checked.ok or not self.reviewed or command not in self.runner.settings.tests.lint:
            return checked
        return commands.check(self.runner, command, self.work, self.merged, self.merged)

    @cached_property
    def _base(self) -> Baseline:
        """The results on `base`. Raises if the suite cannot run."""
        at_base = baseline(self.runner, self.base)
        return at_base if at_base.ran else self._results(self.base)

    @cached_property
    def _unstable(self) -> dict[str, UnstableIds]:
        sides = (self.base, self.main_line, self.work)
        return {tree: UnstableIds(self.runner, tree, self._files(tree)) for tree in sides}

    def _files(self, tree: str) -> list[str]:
        """Return the added test files if the settings leave the old tests out, or else none."""
        if self.runner.settings.tests.baseline:
            return []
        return test_files(self.runner, trees.diff(self.runner.store, self.origin, tree))

    def _results(self, tree: str) -> Baseline:
        files = self._files(tree)
        if files or self.runner.settings.tests.baseline:
            return results(self.runner, tree, files)
        return Baseline()

    def _passing(self, side: Baseline) -> set[str]:
        """Return the tests that pass on `side`, under the base's ids.

        Otherwise an id that changes from run to run would be new on each side.
        """
        return set(self._unstable[self.base].passing(side, self._base))
