"""Test runs in which the changed statements show that they ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....storage.content import trees
from ....storage.text import path_text
from ..runners.observing import Observe
from ..runners.report import Report
from .work import MarkedCode, SubmittedWork


@dataclass
class MarkedRuns:
    work: SubmittedWork
    code: MarkedCode
    made: set[int] = field(default_factory=set[int])  # The marks of all its runs so far.

    def run(self, tree: str, files: Sequence[str], seconds: int = 0) -> Report:
        """Run `tree`, with the marked copy of each file that it shares with the change."""
        tree, marked = self._with_marks(tree)
        observe = Observe(marked=marked, as_usual=True) if marked else None
        report = self.work.inputs.runner.run(tree, files, seconds, observe)
        self.made |= report.marks
        return report

    def _with_marks(self, tree: str) -> tuple[str, list[str]]:
        """Return the marked tree, and the files in it that are marked."""
        store = self.work.inputs.store
        edits: dict[bytes, trees.Entry | None] = {}
        for name, data in self.code.copies.items():
            path = name.encode()
            entry = trees.lookup(store, tree, path)
            if entry and entry == trees.lookup(store, self.work.change, path):
                edits[path] = trees.put_bytes(store, data, entry.kind)
        return trees.update(store, tree, edits), list(map(path_text, edits))
