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
        store = self.work.inputs.store
        edits: dict[bytes, trees.Entry | None] = {}
        for name, data in self.code.copies.items():
            path = name.encode()
            entry = trees.lookup(store, tree, path)
            if entry and entry == trees.lookup(store, self.work.change, path):
                edits[path] = trees.put_bytes(store, data, entry.kind)
        observe = Observe(marked=list(map(path_text, edits)), as_usual=True) if edits else None
        runner = self.work.inputs.runner
        report = runner.run(trees.update(store, tree, edits), files, seconds, observe)
        self.made |= report.marks
        return report
