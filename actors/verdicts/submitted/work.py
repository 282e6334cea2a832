"""A submitted change, and the trees that are made of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from ....storage.content import trees
from ....storage.content.trees import Change
from ....storage.text import path_text
from .. import layout
from ..additions import may_act_on_others
from ..findings import Submission
from ..layout import Layout
from ..runners.cases import file_of
from ..sides import Sides
from ..work import BranchWork


@dataclass
class SubmittedWork(BranchWork):
    """The author's changes to tests are delivered whole. A repair may only add to them."""

    submitted: Submission = field(kw_only=True)

    @cached_property
    def sides(self) -> Sides:
        blind = (change.path for change in self.blind if change.new)
        return self.inputs.sides(*trees.files(self.inputs.store, self.tree), *blind)

    @cached_property
    def repair(self) -> Layout | None:
        """A repair's code under the author's tests, or None for the change as it was submitted."""
        start = self.submitted.tree
        if self.tree == start:
            return None
        return layout.lay_out(
            self.inputs.store, start, self.tree, [], self.sides, (), self.accepted
        )

    @property
    def change(self) -> str:
        """The tree that is judged, with its own tests and no blind ones."""
        return self.repair.delivered if self.repair else self.tree

    @property
    def under_old_tests(self) -> str:
        """The change's code, with the base's tests, fixtures and settings of the runner."""
        return self.without_blind_tests.guarded

    @cached_property
    def tests_on_base(self) -> str:
        """The base's code, with the change's tests."""
        return layout.overlay(self.inputs.store, self.inputs.start, self.test_changes)

    def _lay_out(self, blind: list[Change]) -> Layout:
        inputs = self.inputs
        superseded = inputs.spec.supersedes if blind else ()
        laid = layout.lay_out(
            inputs.store, inputs.start, self.change, blind, self.sides, superseded
        )
        fitting = layout.fitting_tests(inputs.store, inputs.start, self.change, blind)
        fitted = {change.path for change in fitting}
        return Layout(
            guarded=laid.guarded,
            delivered=layout.overlay(inputs.store, self.change, fitting),
            withheld=self.repair.withheld if self.repair else [],
            displaced=[path_text(change.path) for change in blind if change.path not in fitted],
        )

    @cached_property
    def changes(self) -> list[Change]:
        """The files that the change adds, edits or removes."""
        changes = trees.diff(self.inputs.store, self.inputs.start, self.change)
        files = (Change(c.path, trees.leaf(c.old), trees.leaf(c.new)) for c in changes)
        return [change for change in files if change.old or change.new]

    @cached_property
    def test_changes(self) -> list[Change]:
        return layout.test_side(self.inputs.store, self.changes, self.sides)

    @cached_property
    def rewritten_files(self) -> set[str]:
        """The files on the test side to which the change does more than add."""
        inputs = self.inputs
        return layout.rewritten_files(inputs.store, self.test_changes, self.sides, inputs.start)

    @cached_property
    def may_affect_any_test(self) -> bool:
        """Whether the changes to the test side could reach beyond the files that they are in."""
        store = self.inputs.store
        collected = set(map(file_of, self.inputs.old_cases))
        if not collected.issuperset(self.rewritten_files) or self._rewrites_what_is_shared():
            return True
        for change in self.test_changes:
            is_large = change.new is not None and change.new.size > layout.MAX_SPLIT
            if is_large or not self.sides.profile.is_test(change.path):
                return True
            if may_act_on_others(layout.lines_added(store, change)):
                return True
        return False

    def _rewrites_what_is_shared(self) -> bool:
        """Whether a rewritten file of tests is named in another, which may import it."""
        store = self.inputs.store
        stems = {PurePosixPath(path).stem for path in self.rewritten_files}
        if not stems or self.sides.profile.by_folder:  # There a whole folder's tests run together.
            return False
        named = re.compile(rf"\b({'|'.join(map(re.escape, stems))})\b".encode(errors="replace"))
        return any(
            named.search(trees.content(store, entry))
            for path, entry in trees.files(store, self.inputs.start).items()
            if self.sides.profile.is_test(path) and path_text(path) not in self.rewritten_files
            if entry.size <= layout.MAX_SPLIT
        )


@dataclass(frozen=True)
class Mark:
    """A changed statement, which shows when it runs."""

    path: str
    line: int
    in_function: bool  # If not, it runs as soon as its file is loaded.


@dataclass
class MarkedCode:
    """Copies of the changed files, with a mark at each changed statement."""

    copies: dict[str, bytes] = field(default_factory=dict[str, bytes])
    marks: dict[int, Mark] = field(default_factory=dict[int, Mark])  # By number.
    problem: str = ""  # What could not be marked.


Marker = Callable[[SubmittedWork], MarkedCode]
