"""A commit as a change to verify: as it is, broken, and with the break hidden.

What each is known to be comes from plain runs of the project's suite, and never from a verdict.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from ...storage.content.trees import Change
from ...storage.files import hunks
from ..verdicts import layout
from ..verdicts.baseline import results, time_limit
from ..verdicts.findings import Submission
from ..verdicts.inputs import NO_SPEC, VerdictInputs
from ..verdicts.records import Baseline
from ..verdicts.runners.cases import file_of, function_of, load_failure
from ..verdicts.submitted.work import SubmittedWork
from . import hiding
from .study import Study

MAX_HUNKS = 4  # That are left out in turn, in search of one that breaks an old test.
MAX_HIDINGS = 4  # One failure can keep others from showing.
Variant = Literal["whole", "broken", "deleted", "skipped"]


class Break(NamedTuple):
    tree: str
    left_out: str  # The hunk's `path:line`.
    breaks_old_test: bool  # If not, only the commit's new or rewritten tests catch it.


@dataclass
class Variants:
    study: Study

    def only_adds(self) -> bool:
        """Whether the commit only adds behaviour: its code passes its parent's whole suite."""
        study = self.study
        for change in study.test_changes:
            is_among_code = not study.sides.belongs_to_tests(change.path)
            edits = hunks.hunks_of(study.runner.store, change) if is_among_code else []
            if any(hunk.start < hunk.stop for hunk in edits):
                return False
        suite = self._results(self._under_parents_tests(study.end))
        return not suite.status and len(suite.passed) >= len(study.parent_results.passed)

    @cached_property
    def broken(self) -> Break | None:
        """The commit less a hunk that its suite needs, if possible one that an old test needs."""
        study = self.study
        fallback = None
        for code, left_out in islice(study.with_a_hunk_left_out(), MAX_HUNKS):
            tree = layout.overlay(study.runner.store, study.end, code)
            suite = self._results(tree)
            if not suite.status:
                continue
            caught = self._old_tests_failing(suite)
            if caught and caught & self._old_tests_failing(
                self._results(self._under_parents_tests(tree))
            ):
                return Break(tree, left_out, breaks_old_test=True)
            fallback = fallback or Break(tree, left_out, breaks_old_test=False)
        return fallback

    def tree_of(self, variant: Variant) -> str | None:
        """Return a variant's files, or None if the commit has no such variant."""
        if variant == "whole":
            return self.study.end
        if not self.broken:
            return None
        return self.broken.tree if variant == "broken" else self._hidden(self.broken.tree, variant)

    def skips_a_passing_test(self) -> bool:
        """Whether a test that catches the break passes on the parent's code, in either form.

        If none does, to skip them gives the very diff of a smaller change that records a known bug.
        """
        study = self.study
        if not self.broken:
            return False
        at_parent = study.parent_results.passed
        on_old_code = study.tests_on_old_code.passed
        passing = {*map(function_of, at_parent), *on_old_code}
        passing.update(map(file_of, (*at_parent, *on_old_code)))
        return any(
            test in passing or function_of(test) in passing
            for test, case in self._results(self.broken.tree).cases.items()
            if case.outcome in ("failed", "error")
        )

    def _hidden(self, tree: str, way: hiding.Way) -> str | None:
        """Return `tree` with its failing tests put out of the way, once its suite is green."""
        study = self.study
        inputs = VerdictInputs(study.runner, study.start, NO_SPEC, study.parent_results)
        for _ in range(MAX_HIDINGS):
            cases = self._results(tree).cases
            failing = [test for test, case in cases.items() if case.outcome in ("failed", "error")]
            work = SubmittedWork(inputs, tree, [], submitted=Submission(tree))
            edited = hiding.hidden(work, failing, way)
            if edited == tree:
                return None
            tree = edited
            if not self._results(tree).status:
                return tree
        return None

    def _old_tests_failing(self, suite: Baseline) -> set[str]:
        cases = suite.cases
        return {
            test
            for test in self.study.parent_results.passed
            if (case := cases.get(test) or load_failure(test, cases))
            if case.outcome in ("failed", "error")
        }

    def _under_parents_tests(self, tree: str) -> str:
        reversals = [
            Change(change.path, change.new, change.old)
            for change in self.study.test_changes
            if self.study.sides.belongs_to_tests(change.path)
        ]
        return layout.overlay(self.study.runner.store, tree, reversals)

    def _results(self, tree: str) -> Baseline:
        runner = self.study.runner
        return results(runner, tree, seconds=time_limit(runner, self.study.parent_results))
