"""One commit, taken apart into what a perfect pm, tester and coder would each hand in."""

import dataclasses
import random
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.errors import Error
from ...storage.files import commits, hunks
from ...storage.files.hunks import Hunk
from ...storage.test_repository import surroundings
from ...storage.text import clip, headline, path_text, title_of
from ..agents.control_tools.reports import Covers, Spec, SubmitTests
from ..parsing import source
from ..plugins.script import Script
from ..verdicts import layout
from ..verdicts.baseline import UnstableIds, baseline, results, time_limit
from ..verdicts.records import Baseline
from ..verdicts.runners.cases import file_of, function_of
from ..verdicts.runners.runner import Runner
from ..verdicts.sides import Sides

MAX_MESSAGE = 20_000


class Study:
    """One commit, and the test runs that are needed to make a `Script` of it."""

    def __init__(self, runner: Runner, id: str) -> None:
        self._repo = Path(runner.settings.repo)
        self._store = runner.store
        self.commit = commits.read(self._repo, id)
        self.requirement = clip(self.commit.message, MAX_MESSAGE) or f"Commit {id[:10]}"
        self._current_runner = runner

    @cached_property
    def runner(self) -> Runner:
        """The runner at the commit's parent, where a run would start."""
        return self._runner_at(self.commit.parent)

    def _runner_at(self, commit: str) -> Runner:
        settings = replace(
            self._current_runner.settings,
            head=commit,
            surroundings=surroundings.of_commit(self._store, self._repo, commit),
        )
        return dataclasses.replace(self._current_runner, settings=settings)

    @cached_property
    def start(self) -> str:
        return commits.tree_of(self._store, self._repo, self.commit.parent)

    @cached_property
    def end(self) -> str:
        return commits.tree_of(self._store, self._repo, self.commit.id)

    @cached_property
    def parent_results(self) -> Baseline:
        return baseline(self.runner, self.start)

    @cached_property
    def _commit_runner(self) -> Runner:
        return self._runner_at(self.commit.id)

    @cached_property
    def after(self) -> Baseline:
        """The results of the commit's own suite."""
        return results(self._commit_runner, self.end)

    def _passing(self, later: Baseline) -> list[str]:
        """Return the tests that pass, under the parent's ids where ids change from run to run."""
        return self._unstable.passing(later, self.parent_results)

    @cached_property
    def _unstable(self) -> UnstableIds:
        return UnstableIds(self.runner, self.start)

    @cached_property
    def tests_on_old_code(self) -> Baseline:
        tree = layout.overlay(self._store, self.start, self.test_changes)
        return results(self.runner, tree, seconds=time_limit(self.runner, self.parent_results))

    @cached_property
    def sides(self) -> Sides:
        paths = [*trees.files(self._store, self.start), *trees.files(self._store, self.end)]
        both = Baseline(
            passed=[*self.parent_results.passed, *self.after.passed],
            mixed=[*self.parent_results.mixed, *self.after.mixed],
        )
        return Sides(self.runner.profile, paths, both)

    @cached_property
    def _changes(self) -> list[Change]:
        changes = trees.diff(self._store, self.start, self.end)
        files = (Change(c.path, trees.leaf(c.old), trees.leaf(c.new)) for c in changes)
        return [change for change in files if change.old or change.new]

    @cached_property
    def test_changes(self) -> list[Change]:
        return layout.test_side(self._store, self._changes, self.sides)

    @cached_property
    def _code_changes(self) -> list[Change]:
        return [change for change in self._changes if not self.sides.belongs_to_tests(change.path)]

    def _changes_logic(self, change: Change) -> bool:
        is_source = path_text(change.path).endswith(self.runner.profile.sources)
        return is_source and source.changes_code(self._store, change)

    def may_change_both(self) -> bool:
        """Whether the commit may change code and tests, to go by its files' names alone."""
        profile = self._current_runner.profile
        paths = commits.changed_paths(self._repo, self.commit)
        by_name = Sides(profile, paths)
        others = [path for path in paths if not by_name.belongs_to_tests(path)]
        may_hold_tests = any(b"test" in path or path.endswith(b".rs") for path in others)
        has_tests = len(others) < len(paths) or may_hold_tests
        has_code = any(path_text(path).endswith(profile.sources) for path in others)
        return has_tests and has_code

    def why_not_eligible(self) -> str:
        """Return why the commit cannot be tried, or "" if it can.

        An eligible commit changes both code and tests, and it and its parent are green.
        """
        try:
            if self.parent_results.status or not self.parent_results.passed:
                return (
                    f"Its parent's suite is not green here. {_first_failure(self.parent_results)}"
                )
        except Error as error:
            return f"At its parent: {headline(error.message, 300)}"
        if self.after.status or not self.after.passed:
            return f"Its suite is not green here. {_first_failure(self.after)}"
        if not self.test_changes or not any(map(self._changes_logic, self._code_changes)):
            return "It does not change both code and tests."
        return ""

    def script(self) -> Script:
        """Return the commit as a script. Its message is the spec, with one criterion."""
        claims = [Covers(function, criterion=1) for function in self._blind_functions()]
        fails_at_start = self.tests_on_old_code.status != 0
        spec = Spec(
            kind="change" if fails_at_start else "refactor",
            description=self.requirement,
            criteria=[title_of(self.requirement)],
            contract=[],
            supersedes=self._superseded,
        )
        return Script(spec, SubmitTests(claims), tests=self.test_changes, code=self._code_changes)

    def _blind_functions(self) -> list[str]:
        """Return the test functions that best show what the commit does."""
        passed = self._passing(self.after)
        passed_at_start = set(self._passing(self.tests_on_old_code))
        old = set(self.parent_results.passed)
        edited = {path_text(change.path) for change in self.test_changes}
        new = [test for test in passed if test not in old]
        fixed = [test for test in passed if test not in passed_at_start]
        new_or_rewritten = new + [test for test in fixed if file_of(test) in edited]
        in_edited_files = [test for test in passed if file_of(test) in edited]
        tests = new_or_rewritten or fixed or in_edited_files or passed
        return list(dict.fromkeys(map(function_of, tests)))

    @cached_property
    def _superseded(self) -> list[str]:
        """The old tests that are gone, and those that fail on the new code as they were."""
        holding = set(self._passing(self.after))
        holding -= self._old_tests_failing_on_new_code()
        holding -= self._tests_rewritten_in_mixed_files()
        return [test for test in self.parent_results.passed if test not in holding]

    def _old_tests_failing_on_new_code(self) -> set[str]:
        if not layout.rewritten_files(self._store, self.test_changes, self.sides, self.start):
            return set()
        reversals = [
            Change(change.path, change.new, change.old)
            for change in self.test_changes
            if self.sides.belongs_to_tests(change.path)
        ]
        cases = results(self.runner, layout.overlay(self._store, self.end, reversals)).cases
        return {test for test, case in cases.items() if case.outcome == "failed"}

    def _tests_rewritten_in_mixed_files(self) -> set[str]:
        mixed = {
            path_text(change.path)
            for change in self.test_changes
            if not self.sides.belongs_to_tests(change.path)
        }
        if not mixed:
            return set()
        old_tests = {test for test in self.parent_results.passed if file_of(test) in mixed}
        return old_tests - set(self._passing(self.tests_on_old_code))

    def broken_script(self) -> tuple[Script, str]:
        """Return the script with one hunk of its code left out, and that hunk's `path:line`."""
        for code, where in self.with_a_hunk_left_out():
            return replace(self.script(), code=code), where
        raise Error(f"Commit {self.commit.id[:10]} has no hunk of code to leave out.")

    def with_a_hunk_left_out(self) -> Iterator[tuple[list[Change], str]]:
        """Yield the changes to code less each hunk in turn, with that hunk's `path:line`.

        The commit's id seeds the order.
        """
        options = [
            (change, hunk)
            for change in filter(self._changes_logic, self._code_changes)
            for hunk in hunks.hunks_of(self._store, change)
        ]
        random.Random(self.commit.id).shuffle(options)
        for change, hunk in options:
            partial = self._without_hunk(change, hunk)
            if self._changes_logic(Change(change.path, partial.new, change.new)):
                code = [partial if other == change else other for other in self._code_changes]
                yield code, f"{path_text(change.path)}:{hunk.start + 1}"

    def _without_hunk(self, change: Change, hunk: Hunk) -> Change:
        rest = [other for other in hunks.hunks_of(self._store, change) if other != hunk]
        if not rest or not change.new:
            return Change(change.path, change.old, change.old)
        data = hunks.apply(hunks.lines_of(self._store, change.old), rest)
        return Change(change.path, change.old, trees.put_bytes(self._store, data, change.new.kind))

    def grade(self, tree: str) -> int:
        """Return how many of the commit's own passing tests pass on the code of `tree`."""
        laid = layout.lay_out(
            self._store, self.start, tree, self.test_changes, self.sides, self._superseded
        )
        unstable = UnstableIds(self._commit_runner, self.end)
        passing = unstable.passing(results(self.runner, laid.guarded), self.after)
        return len(set(passing) & set(self.after.passed))


def _first_failure(suite: Baseline) -> str:
    for test, case in suite.reasons.items():
        if case.outcome != "skipped":
            return headline(f"{test}: {case.message}", 200)
    return f"{len(suite.passed)} tests pass, and the runner ends with status {suite.status}."
