"""Carrying a run's work over to the person's folder as it is now.

Whatever the folder holds of the work belongs to the new starting snapshot, with the person's edits
to it. The rest is merged onto the folder, and where that conflicts, the person's file is kept.
"""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from ....storage.content import trees
from ....storage.content.trees import Entry
from ....storage.db.store import Store
from ....storage.delivering import reconciling
from ....storage.files.merge import merge_entry, merge_trees
from ....storage.text import path_text
from .records import Deliverable


class RunTrees(msgspec.Struct, frozen=True, kw_only=True):
    """A starting snapshot, and all the work that is built on it."""

    start: str
    without_work: str  # `start` as it would be if none of the run's work had been applied.
    branches: dict[str, str]  # Each one's tree.
    tests: str  # `start` with the blind tests.
    deliverables: list[Deliverable]


class Carried(msgspec.Struct, frozen=True):
    """A tree that was merged onto the folder."""

    tree: str
    conflicts: list[str]  # The files that are the person's, without the tree's change to them.


class CarriedWork(msgspec.Struct, frozen=True, kw_only=True):
    """The counterpart of `RunTrees`, built on the folder."""

    without_work: str
    branches: dict[str, Carried]
    tests: Carried
    deliverables: list[Deliverable]  # Those that are newer than what the folder holds.
    edited: list[str]  # The files that the person has changed, applied work aside.
    took_work: bool  # The folder has taken in accepted work since `start`.


def carry(store: Store, base: str, folder: str, tree: str) -> Carried:
    """Make in `folder` the changes that lead from `base` to `tree`."""
    merged, conflicts = merge_trees(store, base, folder, tree)
    kept = {
        path: file for path in conflicts if (file := trees.leaf(trees.lookup(store, folder, path)))
    }
    return Carried(trees.update(store, merged, kept), [path_text(path) for path in conflicts])


def carry_work(store: Store, old: RunTrees, folder: str, applied: Collection[str]) -> CarriedWork:
    """Carry all of a run's work over to `folder`. `applied` are the trees that `apply` wrote."""
    held = _held_by_folder(store, old, folder, applied)
    newer = old.deliverables[old.deliverables.index(held) + 1 :] if held else old.deliverables
    base = held or Deliverable(old.start, tree=old.start, tests=old.start, delivered=old.start)
    if old.without_work != old.start and _is_stashed(store, old, base, folder):
        # What the last starting snapshot held of the work is now to be carried over too.
        base = replace(base, tree=old.without_work, tests=old.start, delivered=old.without_work)
        held = None
        newer = old.deliverables

    def carried(deliverable: Deliverable) -> Deliverable:
        return replace(
            deliverable,
            tree=carry(store, base.tree, folder, deliverable.tree).tree,
            tests=carry(store, base.tests, folder, deliverable.tests).tree,
            delivered=carry(store, base.delivered, folder, deliverable.delivered).tree,
        )

    edits = filter(trees.is_file_change, trees.diff(store, base.delivered, folder))
    return CarriedWork(
        without_work=_without_work(store, folder, base.delivered, old.without_work),
        branches={id: carry(store, base.tree, folder, tree) for id, tree in old.branches.items()},
        tests=carry(store, base.tests, folder, old.tests),
        deliverables=[carried(deliverable) for deliverable in newer],
        edited=[path_text(change.path) for change in edits],
        took_work=held is not None,
    )


def _is_stashed(store: Store, old: RunTrees, latest: Deliverable, folder: str) -> bool:
    """Whether the folder has lost all the work that it once had, as by a switch of git branch."""
    return reconciling.is_taken_back(store, old.without_work, latest.delivered, folder)


def _held_by_folder(
    store: Store, old: RunTrees, folder: str, applied: Collection[str]
) -> Deliverable | None:
    """Return the accepted work that the folder holds: the closest, if several could be."""

    def is_held(work: Deliverable) -> bool:
        if work.accepted_as in applied:
            return not reconciling.is_taken_back(store, old.start, work.delivered, folder)
        return _came_another_way(store, old.start, work.delivered, folder)

    newest_first = [work for work in reversed(old.deliverables) if is_held(work)]
    if len(newest_first) < 2:
        return newest_first[0] if newest_first else None
    return min(newest_first, key=lambda work: _lines_apart(store, work.delivered, folder))


def _came_another_way(store: Store, start: str, work: str, folder: str) -> bool:
    """Whether the folder has work that `apply` never wrote there, as from a patch or a merge.

    The person's own edits to the same lines must not be taken for the work. So each of the work's
    files must have changed, and one must plainly have the work's change.
    """
    is_plainly_there = False
    for change in filter(trees.is_file_change, trees.diff(store, start, work)):
        actual = trees.flat(trees.lookup(store, folder, change.path))
        if actual == change.old:
            return False
        merged = merge_entry(store, change.old, actual, change.new)
        if merged.conflict:
            continue
        if merged.entry != actual:
            return False
        is_plainly_there = True
    return is_plainly_there


def _lines_apart(store: Store, one: str, other: str) -> int:
    count = 0
    for change in trees.diff(store, one, other):
        before = reconciling.lines_of(store, change.old)
        count += reconciling.distance(before, reconciling.lines_of(store, change.new))
    return count


def _without_work(store: Store, folder: str, with_work: str, without_work: str) -> str:
    """Take the work out of `folder`. Edits that cannot be told from the work go with it."""
    merged, conflicts = merge_trees(store, with_work, folder, without_work)
    earlier: dict[bytes, Entry | None] = {
        path: trees.leaf(trees.lookup(store, without_work, path))
        for path in conflicts
        if trees.leaf(trees.lookup(store, folder, path))
    }
    emptied = {
        parent: None
        for path in earlier
        for parent in trees.parents(path)
        if not trees.lookup(store, without_work, parent)
    }
    return trees.update(store, merged, emptied | earlier)
