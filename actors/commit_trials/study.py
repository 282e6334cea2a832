"""One commit, taken apart into what a perfect pm, tester and coder would each hand in."""

import random
from dataclasses import replace as changed
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.errors import Error
from ...storage.files import commits, hunks
from ...storage.test_repository import surroundings
from ...storage.text import clip, headline, path_text, title_of
from ..agents.control_tools.reports import Covers, Spec, SubmitTests
from ..verdicts import layout, source
from ..verdicts.baseline import UnstableIds, baseline, patience, results
from ..verdicts.records import Baseline
from ..verdicts.runners.cases import file_of, function_of
from ..verdicts.runners.runner import Runner
from ..verdicts.sides import Sides
from .maintainers import Script

MAX_MESSAGE = 20_000


class Study:
    def __init__(self, runner: Runner, id: str) -> None:
        self._repo = Path(runner.settings.repo)
        self._store = runner.store
        self.commit = commits.read(self._repo, id)
        self.requirement = clip(self.commit.message, MAX_MESSAGE) or f"Commit {id[:10]}"
        self._today = runner

    @cached_property
    def runner(self) -> Runner:
        return self._runner_at(self.commit.parent)

    def _runner_at(self, commit: str) -> Runner:
        rest = surroundings.of_commit(self._store, self._repo, commit)
        return changed(
            self._today, settings=replace(self._today.settings, head=commit, surroundings=rest)
        )

    @cached_property
    def start(self) -> str:
        return commits.tree_of(self._store, self._repo, self.commit.parent)

    @cached_property
    def end(self) -> str:
        return commits.tree_of(self._store, self._repo, self.commit.id)

    @cached_property
    def _before(self) -> Baseline:
        return baseline(self.runner, self.start)

    @cached_property
    def _on_commit(self) -> Runner:
        return self._runner_at(self.commit.id)

    @cached_property
    def after(self) -> Baseline:
        return results(self._on_commit, self.end)

    def _passing(self, found: Baseline) -> list[str]:
        """Under the parent's ids, where those change from run to run."""
        return self._unstable.passing(found, self._before)

    @cached_property
    def _unstable(self) -> UnstableIds:
        return UnstableIds(self.runner, self.start)

    @cached_property
    def _tests_on_old_code(self) -> Baseline:
        tree = layout.overlay(self._store, self.start, self._tests)
        return results(self.runner, tree, seconds=patience(self.runner, self._before))

    @cached_property
    def _sides(self) -> Sides:
        paths = [*trees.files(self._store, self.start), *trees.files(self._store, self.end)]
        both = Baseline(
            passed=[*self._before.passed, *self.after.passed],
            mixed=[*self._before.mixed, *self.after.mixed],
        )
        return Sides(self.runner.profile, paths, both)

    @cached_property
    def _changes(self) -> list[Change]:
        found = trees.diff(self._store, self.start, self.end)
        files = (Change(c.path, trees.leaf(c.old), trees.leaf(c.new)) for c in found)
        return [change for change in files if change.old or change.new]

    @cached_property
    def _tests(self) -> list[Change]:
        found: list[Change] = []
        for change in self._changes:
            mixture = self._sides.mixture(change.path)
            if self._sides.belongs_to_tests(change.path):
                found.append(change)
            elif mixture and (part := layout.test_part(self._store, change, mixture)):
                found.append(part)
        return found

    @cached_property
    def _code(self) -> list[Change]:
        return [change for change in self._changes if not self._sides.belongs_to_tests(change.path)]

    def _is_logic(self, change: Change) -> bool:
        is_source = path_text(change.path).endswith(self.runner.profile.sources)
        return is_source and source.changes_code(self._store, change)

    def may_change_both(self) -> bool:
        """Whether it may change code and tests, to go by its files' names. No test is run."""
        profile = self._today.profile
        paths = commits.changed_paths(self._repo, self.commit)
        by_name = Sides(profile, paths)
        of_tests = [
            p for p in paths if by_name.belongs_to_tests(p) or b"test" in p or p.endswith(b".rs")
        ]
        code = [
            p
            for p in paths
            if not by_name.belongs_to_tests(p) and path_text(p).endswith(profile.sources)
        ]
        return bool(of_tests and code)

    def why_not_eligible(self) -> str:
        """An eligible commit changes both code and tests, and it and its parent are green."""
        try:
            if self._before.status or not self._before.passed:
                return f"Its parent's suite is not green here. {_first_failure(self._before)}"
        except Error as error:
            return f"At its parent: {headline(error.message, 300)}"
        if self.after.status or not self.after.passed:
            return f"Its suite is not green here. {_first_failure(self.after)}"
        if not self._tests or not any(map(self._is_logic, self._code)):
            return "It does not change both code and tests."
        return ""

    def script(self) -> Script:
        passed = self._passing(self.after)
        passed_at_start = set(self._passing(self._tests_on_old_code))
        known = set(self._before.passed)
        edited = {path_text(change.path) for change in self._tests}
        new = [test for test in passed if test not in known]
        failing = [test for test in passed if test not in passed_at_start]
        named = new + [test for test in failing if file_of(test) in edited]
        own = [test for test in passed if file_of(test) in edited]
        functions = dict.fromkeys(map(function_of, named or failing or own or passed))
        fails_at_start = self._tests_on_old_code.status != 0
        spec = Spec(
            kind="change" if fails_at_start else "refactor",
            description=self.requirement,
            criteria=[title_of(self.requirement)],
            contract=[],
            supersedes=self._superseded,
        )
        return Script(
            spec, SubmitTests([Covers(test, 1) for test in functions]), self._tests, self._code
        )

    @cached_property
    def _superseded(self) -> list[str]:
        """The old tests that are gone, and those that fail on the new code as they were."""
        holding = set(self._passing(self.after))
        rewritten = (
            not layout.adds_only(self._store, change, self._sides, self.start)
            for change in self._tests
            if change.old
        )
        if any(rewritten):
            old_tests = [Change(change.path, change.new, change.old) for change in self._tests]
            undone = [change for change in old_tests if self._sides.belongs_to_tests(change.path)]
            cases = results(self.runner, layout.overlay(self._store, self.end, undone)).cases
            holding -= {test for test, case in cases.items() if case.outcome == "failed"}
        mixed = {path_text(c.path) for c in self._tests if not self._sides.belongs_to_tests(c.path)}
        if mixed:
            passing = set(self._passing(self._tests_on_old_code))
            holding -= {t for t in self._before.passed if file_of(t) in mixed and t not in passing}
        return [test for test in self._before.passed if test not in holding]

    def broken_script(self) -> tuple[Script, str]:
        """The play with one hunk of its code left out, chosen by the commit's id, and where."""
        store = self._store
        options = [
            (change, hunk)
            for change in filter(self._is_logic, self._code)
            for hunk in hunks.hunks_of(store, change)
        ]
        random.Random(self.commit.id).shuffle(options)
        for change, hunk in options:
            rest = [other for other in hunks.hunks_of(store, change) if other != hunk]
            lesser = change.old
            if rest and change.new:
                data = hunks.applied(hunks.lines_of(store, change.old), rest)
                lesser = trees.put_bytes(store, data, change.new.kind)
            if self._is_logic(Change(change.path, lesser, change.new)):
                code = [Change(c.path, c.old, lesser) if c == change else c for c in self._code]
                return replace(
                    self.script(), code=code
                ), f"{path_text(change.path)}:{hunk.start + 1}"
        raise Error(f"Commit {self.commit.id[:10]} has no hunk of code to leave out.")

    def grade(self, tree: str) -> int:
        """How many of the commit's own passing tests pass on the code of `tree`."""
        laid = layout.lay(self._store, self.start, tree, self._tests, self._sides, self._superseded)
        unstable = UnstableIds(self._on_commit, self.end)
        passing = unstable.passing(results(self.runner, laid.guarded), self.after)
        return len(set(passing) & set(self.after.passed))


def _first_failure(found: Baseline) -> str:
    for test, case in found.reasons.items():
        if case.outcome != "skipped":
            return headline(f"{test}: {case.message}", 200)
    return f"{len(found.passed)} tests pass, and the runner ends with status {found.status}."
