"""Testing a tree that is made of some of a project's changes, and of none of the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ....storage.content import trees
from ....storage.errors import Error
from ....storage.text import headline
from ...verdicts import commands
from ...verdicts.baseline import results
from ...verdicts.expectations import Expectations
from ...verdicts.records import Baseline
from ...verdicts.runners.cases import Cases
from ...verdicts.runners.runner import Runner
from ...verdicts.suite_runs import run_suite, test_files


@dataclass
class Trial:
    """Tests trees that are made from `start`. What fails there too is nobody's fault."""

    runner: Runner
    start: str

    def failures(self, tree: str, accepted: Sequence[str] = ()) -> list[str]:
        """Return the tests and the commands that fail on `tree`.

        `accepted` are trees that people have accepted, with whatever failed there.
        """
        if tree == self.start:
            return []
        return self._failing_tests(tree, accepted) or self._failing_commands(tree)

    def _failing_tests(self, tree: str, accepted: Iterable[str]) -> list[str]:
        files = self._files(tree)
        if not (files or self.runner.settings.tests.baseline):
            return []
        outcome = results(self.runner, tree, files)
        if not (outcome.ran or results(self.runner, self.start, self._files(self.start)).ran):
            raise Error(f"The tests cannot run: {headline(outcome.cases['.'].message, 300)}")
        failing = _failing(outcome)
        excused: set[str] = set()
        for other in (self.start, *accepted):
            if failing <= excused:
                return []
            excused |= _failing(results(self.runner, other, self._files(other)))
        if failing <= excused:
            return []

        def read(cases: Cases) -> tuple[Cases, Expectations]:
            return cases, Expectations([], may_fail=excused, may_skip=set(cases))

        again = run_suite(self.runner, tree, outcome, read, files=files)  # Some may be flaky.
        return sorted(again.failed) if outcome.ran else sorted(failing - excused)

    def _files(self, tree: str) -> list[str]:
        """Return the changed test files if the settings leave the old tests out, or else none."""
        if self.runner.settings.tests.baseline:
            return []
        return test_files(self.runner, trees.diff(self.runner.store, self.start, tree))

    def _failing_commands(self, tree: str) -> list[str]:
        def succeeds(command: str, on: str) -> bool:
            return commands.check(self.runner, command, self.start, on, on).ok

        return [
            f"`{command}`"
            for command in self.runner.settings.tests.verify
            if not succeeds(command, tree) and succeeds(command, self.start)
        ]


def _failing(outcome: Baseline) -> set[str]:
    return Expectations.after(outcome).may_fail
