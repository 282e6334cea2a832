"""Telling from a tree's files which accepted changes it holds, perhaps with edits.

To take a change for delivered when it is not would lose work. The opposite mistake shows, as a
conflict or as work that still waits. So an edited change is recognised only if it has left
Folkmoot, and only on good evidence.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....storage.content import trees
from ....storage.content.trees import Change, Entry
from ....storage.db.store import Store
from ....storage.files.merge import merge_entry
from . import moving
from .records import AcceptedChange

MOST = 0.5  # Of a file's or a change's lines.
NEARLY_ALL = 0.75


@dataclass(frozen=True)
class _Trace:
    """What a tree has of the change to one file."""

    is_new: bool
    is_test: bool
    is_exact: bool  # Making the change again would alter nothing.
    is_rewritten: bool  # Its lines are neither the old ones nor the new.
    lines: int  # That the change adds, and at least one.
    found: int

    @property
    def is_touched(self) -> bool:
        return self.is_rewritten or self.found >= MOST * self.lines


@dataclass(frozen=True)
class Search:
    """A search for some changes, which are in order."""

    store: Store
    changes: Sequence[AcceptedChange]
    handed_out: Collection[int] = ()  # The numbers of those that people may have edited.
    in_folder: bool = False  # The trees are of a folder, and not of commits.

    def held_by(self, tree: str) -> set[int]:
        """Return the numbers of the changes that `tree` holds."""
        paths = {change.number: change.paths(self.store) for change in self.changes}
        users = Counter(path for of_one in paths.values() for path in of_one)
        held: set[int] = set()
        peeled = tree  # A later change may have rewritten an earlier one's lines.
        for change in reversed(self.changes):
            users.subtract(paths[change.number])
            if self._holds(peeled, change, users):
                held.add(change.number)
                if any(users[path] for path in paths[change.number]):
                    peeled = moving.out_of(self.store, change, peeled).tree
        return held - self._only_seemingly(tree, held, paths)

    def _only_seemingly(self, tree: str, held: set[int], paths: dict[int, set[bytes]]) -> set[int]:
        """Return those of `held` that only undo something of an earlier change that is missing."""
        mistaken: set[int] = set()
        if not held:
            return mistaken
        altered: set[bytes] = set()
        for change in self.changes:
            is_held = change.number in held
            if is_held and altered.isdisjoint(paths[change.number]):
                continue
            moved = moving.onto(self.store, change, tree)
            if moved.conflicts or moved.tree == tree:
                continue
            if is_held and self._holds(tree, change, ()):
                continue
            mistaken.add(change.number)
            altered |= paths[change.number]
            tree = moved.tree
        return mistaken

    def _holds(self, tree: str, change: AcceptedChange, of_others: Collection[bytes]) -> bool:
        was_applied = change.state in ("applied", "marked")
        may_be_edited = was_applied or change.number in self.handed_out
        files = change.files(self.store)
        # In a folder, a file like the missing one can be any that was added since.
        follows_new_files = was_applied or (may_be_edited and not self.in_folder)
        sought = {
            file.path: entry
            for file in files
            if (entry := file.new) and (file.old or follows_new_files)
        }
        renames = moving.renamed_in(
            self.store, tree, sought, since=change.before, unrelated=of_others
        )
        renames = moving.follow_folders(self.store, change, tree).renames | renames
        traces: list[_Trace] = []
        for file in files:
            actual = trees.leaf(trees.lookup(self.store, tree, renames.get(file.path, file.path)))
            traces.append(_trace(self.store, file, actual, is_test=file.path in change.tests))
        if all(trace.is_exact for trace in traces):
            return True
        return may_be_edited and self._is_edited(traces, was_applied=was_applied)

    def _is_edited(self, traces: list[_Trace], *, was_applied: bool) -> bool:
        """Whether the traces are those of the change with a person's edits."""
        code = [trace for trace in traces if not trace.is_test] or traces
        existing = [trace for trace in traces if not trace.is_new]
        if not any(trace.is_touched for trace in code):
            return False
        if self.in_folder and existing and not any(trace.is_touched for trace in existing):
            return False  # A stash or a checkout leaves new files behind.
        if was_applied and all(trace.is_touched for trace in traces):
            return True
        has_new_file = any(trace.is_new and _share([trace]) >= MOST for trace in traces)
        return has_new_file or _share(traces) >= MOST or _share(code) >= NEARLY_ALL


def _share(traces: list[_Trace]) -> float:
    return sum(trace.found for trace in traces) / sum(trace.lines for trace in traces)


def _trace(store: Store, change: Change, actual: Entry | None, *, is_test: bool) -> _Trace:
    merged = merge_entry(store, change.old, actual, change.new)
    is_exact = not merged.conflict and merged.entry == actual
    old_lines = _lines(store, change.old)
    added = _lines(store, change.new) - old_lines
    lines = max(added.total(), 1)
    return _Trace(
        is_new=change.old is None,
        is_test=is_test,
        is_exact=is_exact,
        is_rewritten=merged.conflict and actual is not None,
        lines=lines,
        found=lines if is_exact else (added & (_lines(store, actual) - old_lines)).total(),
    )


def _lines(store: Store, file: Entry | None) -> Counter[bytes]:
    """Count a file's lines that say something, without the spaces and quotes of its style."""
    if not file or file.size > trees.CHUNK:
        return Counter()
    lines = trees.content(store, file).translate(None, b" \t\"'").splitlines()
    return Counter(line for line in lines if re.search(rb"[\w\x80-\xff]", line))
