"""The tester's changes to the test side, and what they do on the starting code."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.store import Store
from ...storage.text import path_text
from ..agents.control_tools.reports import Module, Spec
from . import contract, layout
from .baseline import results
from .expectations import under_earlier_ids
from .inputs import VerdictInputs
from .runners.cases import (
    Case,
    Cases,
    Outcome,
    file_of,
    is_within,
    load_failure,
    tests_in,
    title_of,
)
from .suite_runs import test_files


def tester_tree(store: Store, start: str, spec: Spec, sees_start: bool) -> str:
    """Return the tree that the tester's workspace starts from."""
    if not sees_start:
        paths = {file_of(test).encode() for test in spec.supersedes}
        files = {path: trees.lookup(store, start, path) for path in paths}
        start = trees.update(store, trees.EMPTY, files)
    return contract.with_stubs(store, start, spec.contract)


@dataclass
class Tryout:
    """The tester's files, and how the suite fares with them on the starting code."""

    inputs: VerdictInputs
    files: list[Change]
    cases: Cases  # Of the starting code, with the stubs, under those files.
    dropped: list[str]  # The other files that the tester changed.

    def outcome(self, test: str) -> Outcome:
        """Return a test's outcome. One that could not load has an error."""
        return self.cases[test].outcome if test in self.cases else "error"

    def is_new(self, test: str) -> bool:
        return test not in self.inputs.old_cases

    @cached_property
    def edited(self) -> set[str]:
        return {path_text(change.path) for change in self.files}

    @cached_property
    def changed(self) -> list[str]:
        """The existing tests that passed, and that now fail."""
        inputs = self.inputs
        present = (test for test in inputs.baseline.passed if test in self.cases)
        failing = [test for test in present if self.outcome(test) in ("failed", "error")]
        if not failing or not inputs.spec.contract:
            return failing
        # A stub can fail a test too, as for want of a docstring.
        stubs_alone = _run_on_start(inputs, [])
        return [
            test
            for test in failing
            if file_of(test) in self.edited
            or stubs_alone.get(test, Case("passed")).outcome == "passed"
        ]

    @cached_property
    def new(self) -> list[str]:
        """The tester's new tests.

        When a stub ends a run early, tests that never run, such as one for another platform, are
        reported missing. They are not in the baseline, and yet are not new.
        """
        return [
            test
            for test in tests_in(self.cases)
            if self.is_new(test)
            if self.outcome(test) != "missing" or file_of(test) in self.edited
        ]

    @cached_property
    def lost(self) -> list[str]:
        """The existing tests that are gone or skipped, though the spec does not supersede them."""
        superseded = set(self.inputs.spec.supersedes)
        kept = (t for t in self.inputs.baseline.passed if not is_within(t, superseded))
        return [test for test in kept if self._is_lost(test)]

    def _is_lost(self, test: str) -> bool:
        if test in self.cases:
            return self.outcome(test) == "skipped"
        if not load_failure(test, self.cases):
            return True
        # The runner cannot say what is in a file that does not load, but a name may be gone.
        path = file_of(test)
        title = title_of(test)
        if path not in self.edited:
            return False
        old = trees.read(self.inputs.store, self.inputs.start, path.encode()) or b""
        named = re.compile(rf"(?<!\w){re.escape(title)}(?!\w)")
        was_there = named.search(old.decode(errors="replace"))
        return bool(was_there) and not named.search(self.sources.get(path, ""))

    @cached_property
    def unloaded(self) -> Cases:
        """The files and groups that do not load or set up, but for those that did not before."""
        tests = set(tests_in(self.cases))
        return {
            test: case
            for test, case in self.cases.items()
            if test not in tests and case.outcome == "error" and self.is_new(test)
        }

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of every source file on the test side."""
        inputs = self.inputs
        laid = layout.overlay(inputs.store, inputs.start, self.files)
        sides = inputs.sides(*(change.path for change in self.files))
        return {
            path_text(path): trees.content(inputs.store, entry).decode(errors="replace")
            for path, entry in trees.files(inputs.store, laid).items()
            if path_text(path).endswith(inputs.runner.profile.sources) and entry.size <= trees.CHUNK
            if path_text(path) in self.edited or sides.belongs_to_tests(path)
        }


def try_out(inputs: VerdictInputs, tree: str, sees_start: bool) -> Tryout:
    """Run the tests in the tester's `tree` on the starting code, without its changes to code."""
    before = tester_tree(inputs.store, inputs.start, inputs.spec, sees_start)
    changes = list(filter(trees.is_file_change, trees.diff(inputs.store, before, tree)))
    files, unplaced = _on_the_test_side(inputs, tree, changes)
    cases = _run_on_start(inputs, [*files, *unplaced])
    with_tests = set(map(file_of, cases))
    text = b"".join(trees.content(inputs.store, change.new) for change in files if change.new)

    def serves_the_tests(change: Change) -> bool:
        if path_text(change.path) in with_tests:
            return True
        is_data = not path_text(change.path).endswith(inputs.runner.profile.sources)
        return is_data and posixpath.basename(change.path) in text

    kept = list(filter(serves_the_tests, unplaced))
    files += kept
    if kept != unplaced:
        cases = _run_on_start(inputs, files)
    dropped = {change.path for change in changes} - {change.path for change in files}
    return Tryout(inputs, files, cases, sorted(map(path_text, dropped)))


def _on_the_test_side(
    inputs: VerdictInputs, tree: str, changes: list[Change]
) -> tuple[list[Change], list[Change]]:
    """Return the changes on the test side, and the new files whose side only a run can show."""
    store = inputs.store
    start = inputs.start
    sides = inputs.sides(*trees.files(store, tree))
    files: list[Change] = []
    unplaced: list[Change] = []
    for made in changes:
        old = trees.leaf(trees.lookup(store, start, made.path))
        change = Change(made.path, old, trees.leaf(made.new))
        mixture = sides.mixture(made.path)
        if change.old == change.new:
            continue
        if sides.belongs_to_tests(made.path):
            files.append(change)
        elif mixture and (part := layout.test_part(store, change, mixture)):
            files.append(part)
        elif not old and not made.old:
            unplaced.append(change)
    return files, unplaced


def _run_on_start(inputs: VerdictInputs, files: list[Change]) -> Cases:
    """Run the starting code under `files`, with the contract's stubs.

    The stubs are left out if they keep the code from loading, as one with an unknown base does.
    """
    cases = _run_with_stubs(inputs, files, inputs.spec.contract)
    if inputs.spec.contract and _fails_to_load(inputs, cases):
        stubs_alone = _run_with_stubs(inputs, [], inputs.spec.contract)
        if _fails_to_load(inputs, stubs_alone):
            return _run_with_stubs(inputs, files, [])
    return cases


def _fails_to_load(inputs: VerdictInputs, cases: Cases) -> bool:
    errors = (test for test, case in cases.items() if case.outcome == "error")
    return any("::" not in test and test not in inputs.old_cases for test in errors)


def _run_with_stubs(inputs: VerdictInputs, files: list[Change], modules: list[Module]) -> Cases:
    laid = layout.overlay(inputs.store, inputs.start, files)
    tree = contract.with_stubs(inputs.store, laid, modules)
    if inputs.baseline.ran:
        cases = results(inputs.runner, tree, seconds=inputs.time_limit).cases
        return under_earlier_ids(cases, inputs.old_cases, inputs.is_unstable)
    paths = test_files(inputs.runner, files)
    return results(inputs.runner, tree, paths, inputs.time_limit).cases if paths else {}
