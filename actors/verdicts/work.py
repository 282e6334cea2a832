"""A branch's work, as the verdict looks at it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from ...storage.content import trees
from ...storage.content.trees import Change
from ..parsing import source
from .inputs import VerdictInputs
from .layout import MAX_SPLIT, Layout, lay_out, lines_added
from .sides import Sides

_PROSE = (b".md", b".rst", b".adoc")


@dataclass
class BranchWork:
    inputs: VerdictInputs
    tree: str
    blind: list[Change]
    accepted: Collection[str] = ()  # Files whose change a person has accepted by name.

    @cached_property
    def sides(self) -> Sides:
        return self.inputs.sides(*(change.path for change in self.blind if change.new))

    @cached_property
    def layout(self) -> Layout:
        return self._lay_out(self.blind)

    @cached_property
    def without_blind_tests(self) -> Layout:
        """The layout without the tester's files."""
        return self._lay_out([])

    def _lay_out(self, blind: list[Change]) -> Layout:
        inputs = self.inputs
        superseded = inputs.spec.supersedes
        return lay_out(
            inputs.store, inputs.start, self.tree, blind, self.sides, superseded, self.accepted
        )

    @cached_property
    def _code_changes(self) -> list[Change]:
        return [
            change
            for change in trees.diff(
                self.inputs.store, self.inputs.start, self.without_blind_tests.guarded
            )
            if trees.leaf(change.old) or trees.leaf(change.new)
            if not change.path.endswith(_PROSE)
        ]

    def changes_code(self) -> bool:
        """Whether the work goes beyond comments, layout and prose."""
        changes = (change for change in self._code_changes if not change.path.endswith(b".txt"))
        return any(source.changes_code(self.inputs.store, change) for change in changes)

    @cached_property
    def added_code(self) -> str:
        """The lines that the branch wrote, outside the tests."""
        store = self.inputs.store
        lines: list[bytes] = []
        for change in self._code_changes:
            if change.new and change.new.size <= MAX_SPLIT:
                lines += lines_added(store, change)
        return b"\n".join(lines).decode(errors="replace")

    @cached_property
    def old_code(self) -> str:
        """The files that the branch changed, as they were."""
        files = (trees.leaf(change.old) for change in self._code_changes)
        texts = [trees.content(self.inputs.store, f) for f in files if f and f.size <= MAX_SPLIT]
        return b"\n".join(texts).decode(errors="replace")
