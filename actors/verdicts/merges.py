"""Whether the merge of new work into an accepted line of work still passes."""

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
    """Each field but the first and the last is a tree."""

    runner: Runner
    origin: str  # What the line began from.
    base: str  # What the work began from.
    line: str
    work: str
    merged: str
    reviewed: bool  # Whether a meeting saw the work. If not, it may take no test away.

    def run_tests(self) -> SuiteRun:
        """What passes on either side must pass, unless the other side took it away. Nothing may
        fail that failed on neither."""
        line, work = self._results(self.line), self._results(self.work)
        if not (line.cases or work.cases):
            return SuiteRun({}, {})
        before = set(self._base.passed)
        ours, theirs = self._passing(line), self._passing(work)
        excusing = [self._base, line]
        if self.reviewed:
            excusing.append(work)
        else:
            theirs |= before
        expected = Expectations(sorted((ours & theirs) | ((ours | theirs) - before)))
        for side in map(Expectations.after, excusing):
            expected.may_fail |= side.may_fail.difference(expected.required)
            expected.may_skip |= side.may_skip.difference(expected.required)

        def is_unstable(test: str) -> bool:
            tree = self.base if test in before else self.line if test in ours else self.work
            return test in self._unstable[tree]

        def read(cases: Cases) -> tuple[Cases, Expectations]:
            return under_earlier_ids(cases, expected.required, is_unstable), expected

        return run_suite(self.runner, self.merged, line, read, files=self._files(self.merged))

    def run_command(self, command: str) -> commands.Checked:
        """A linter may report what it does on the line, or on work that a meeting saw."""
        checked = commands.check(self.runner, command, self.line, self.merged, self.merged)
        if checked.ok or not self.reviewed or command not in self.runner.settings.tests.lint:
            return checked
        return commands.check(self.runner, command, self.work, self.merged, self.merged)

    @cached_property
    def _base(self) -> Baseline:
        """Raises if the suite cannot run."""
        found = baseline(self.runner, self.base)
        return found if found.ran else self._results(self.base)

    @cached_property
    def _unstable(self) -> dict[str, UnstableIds]:
        sides = (self.base, self.line, self.work)
        return {tree: UnstableIds(self.runner, tree, self._files(tree)) for tree in sides}

    def _files(self, tree: str) -> list[str]:
        """Where the settings leave the repository's own tests out, only the added ones run."""
        if self.runner.settings.tests.baseline:
            return []
        return test_files(self.runner, trees.diff(self.runner.store, self.origin, tree))

    def _results(self, tree: str) -> Baseline:
        files = self._files(tree)
        if files or self.runner.settings.tests.baseline:
            return results(self.runner, tree, files)
        return Baseline()

    def _passing(self, side: Baseline) -> set[str]:
        """Under the base's ids, or one that changes from run to run would be new on each side."""
        return set(self._unstable[self.base].passing(side, self._base))
