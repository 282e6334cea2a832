"""A submitted change, and the trees that are made of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from ....storage.content import trees
from ....storage.content.trees import Change
from ....storage.text import path_text
from .. import layout
from ..findings import Submission
from ..layout import Layout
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
    def may_add_doctests(self) -> bool:
        """Whether `under_old_tests` may hold new tests all the same, since they are in its code."""
        store = self.inputs.store
        if self.sides.profile.format != "python":
            return False
        code = (change for change in self.changes if change.path.endswith(b".py") and change.new)
        small = (change for change in code if change.new and change.new.size <= layout.MAX_SPLIT)
        return any(b">>>" in line for c in small for line in layout.lines_added(store, c))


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
