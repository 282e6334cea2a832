"""Which part of some work a person's folder still lacks, judged by what is in the folder.

A record of earlier deliveries only says what to look for. Since then the person may have edited
the work, stashed it, switched to another branch or renamed files.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..content import trees
from ..content.trees import Change, Entry, Listing
from ..db.store import Store
from ..files import git, renamed_folders
from ..files.merge import merge_entry
from ..files.scan import Unreadable
from .delivery import current

MARKER = b"<<<<<<< yours"
Versions = list[Entry | None]  # Of one path: at the start, then as each delivery had it.


@dataclass
class Due:
    """What is still to be delivered to a folder."""

    changes: list[Change] = field(default_factory=list[Change])  # To be merged with the folder.
    renamed: dict[bytes, bytes] = field(default_factory=dict[bytes, bytes])  # That were followed.
    conflicts: list[bytes] = field(default_factory=list[bytes])  # That no marker can show.


def due(store: Store, root: Path, earlier: Sequence[str], work: str, folder: str | None) -> Due:
    """Return what the folder `root` lacks of the tree `work`.

    `earlier` is the tree that `work` began on, and then those that were delivered. `folder` is a
    tree of `root`, in which renamed files are looked for.
    """
    versions, wanted = _versions(store, earlier, work)
    result = Due()
    moves = {} if folder is None else _moves(store, root, versions, [*earlier, work], folder)
    for path in sorted(versions):
        targets = moves.get(path, {path})
        target = min(targets)
        if target != path and (len(targets) > 1 or not wanted[path]):
            if trees.leaf(wanted[path] or versions[path][-1]):
                result.conflicts.append(path)
            continue
        if target != path and trees.leaf(wanted[path]):
            result.renamed[path] = target
        try:
            actual = current(store, root, target)
        except Unreadable:
            result.conflicts.append(target)
            continue
        if actual not in (*versions[path], wanted[path]) and MARKER in lines_of(store, actual):
            result.conflicts.append(target)
            continue
        base = _base(store, versions[path], actual, is_new_work=earlier[-1] != work)
        if base != wanted[path]:
            result.changes.append(Change(target, base, wanted[path]))
    return result


def _versions(
    store: Store, earlier: Sequence[str], work: str
) -> tuple[dict[bytes, Versions], dict[bytes, Entry | None]]:
    """Return what each path was, and what it is in `work`, unless it is the same in every tree."""
    diffs = [{change.path: change for change in trees.diff(store, tree, work)} for tree in earlier]
    wanted = {path: change.new for diff in diffs for path, change in diff.items()}
    versions: dict[bytes, Versions] = {}
    for path in wanted:
        history: Versions = []
        for diff in diffs:
            entry = diff[path].old if path in diff else wanted[path]
            if not history or entry != history[-1]:
                history.append(entry)
        versions[path] = history
    return versions, wanted


def _base(
    store: Store, versions: Versions, actual: Entry | None, *, is_new_work: bool
) -> Entry | None:
    """The latest version that `actual` was made from."""
    if actual in versions:
        return actual
    for number in range(len(versions) - 1, 0, -1):
        sources = {versions[0], versions[number - 1]}
        if all(_has_change(store, actual, old, versions[number], is_new_work) for old in sources):
            return versions[number]
    return versions[0]


def _has_change(
    store: Store, actual: Entry | None, old: Entry | None, new: Entry | None, is_new_work: bool
) -> bool:
    """Whether `actual` has the change from `old` to `new`, perhaps with edits on top.

    Where its lines are like neither side, that cannot be known. New work, which goes on from there,
    leaves them to the person. Delivering the same work again must not claim that it is there.
    """
    merged = merge_entry(store, old, actual, new)
    if not merged.conflict:
        return merged.entry == actual
    lines = lines_of(store, actual)
    from_old = distance(lines, lines_of(store, old))
    from_new = distance(lines, lines_of(store, new))
    if is_new_work:
        return from_new <= from_old or old is None or actual is None
    return actual is not None and from_new < from_old


def lines_of(store: Store, entry: Entry | None) -> Counter[bytes]:
    """Return how often a file has each line."""
    file = trees.leaf(entry)
    return Counter(trees.content(store, file).splitlines() if file else ())


def distance(one: Counter[bytes], other: Counter[bytes]) -> int:
    """Return how many lines only one of two files has."""
    return (one - other).total() + (other - one).total()


def _moves(
    store: Store, root: Path, versions: dict[bytes, Versions], known: list[str], folder: str
) -> dict[bytes, set[bytes]]:
    """Where the person has moved those of the paths that are gone, as git sees it.

    A new file follows its folder, which may have gone to several places.
    """
    start = known[0]
    gone = [path for path in versions if _is_gone(root, path)]
    gone_folders = {
        path: parent for path in gone if (parent := _gone_folder(store, root, start, path))
    }
    # The files that are gone, as they were last delivered and as they were at the start.
    latest = {path: file for path in gone if (file := trees.leaf(versions[path][-1]))}
    first = {path: file for path in latest if (file := trees.leaf(versions[path][0]))}
    for parent in set(gone_folders.values()):
        first |= renamed_folders.files_beneath(store, start, parent)
    if not latest and not first:
        return {}

    renames = _renames(store, first, latest, _added_by_person(store, known, folder))
    moves = {path: {renames[path]} for path in gone if path in renames}
    for path, parent in gone_folders.items():
        is_new = versions[path][0] is None
        targets = renamed_folders.new_paths(path, parent, renames)
        if is_new and path not in moves and targets:
            moves[path] = targets
    return moves


def _is_gone(root: Path, path: bytes) -> bool:
    return not os.path.lexists(trees.join(bytes(root), path))


def _gone_folder(store: Store, root: Path, start: str, path: bytes) -> bytes | None:
    """Return the nearest folder above `path` that the tree `start` has, if `root` has lost it."""
    for parent in reversed(trees.parents(path)):
        if trees.subtree(trees.lookup(store, start, parent)):
            return parent if _is_gone(root, parent) else None
    return None


def _added_by_person(store: Store, known: list[str], folder: str) -> Listing:
    """Return the files of the tree `folder` at paths that none of the `known` trees has."""
    return {
        change.path: file
        for change in trees.diff(store, known[0], folder)
        if (file := trees.leaf(change.new))
        and not any(trees.lookup(store, tree, change.path) for tree in known)
    }


def _renames(store: Store, first: Listing, latest: Listing, added: Listing) -> dict[bytes, bytes]:
    """Pair the files that are gone with `added`: by their latest content, then their first."""
    renames = git.renames(store, first | latest, added)
    return renames | git.renames(
        store,
        {path: file for path, file in first.items() if path in latest and path not in renames},
        {path: file for path, file in added.items() if path not in renames.values()},
    )


def is_taken_back(store: Store, start: str, work: str, folder: str) -> bool:
    """Whether the tree `folder` is without `work`, as after a stash or a switch of branch.

    New files that were never added stay behind then, so they count only if there are no others.
    """
    changes = list(filter(trees.is_file_change, trees.diff(store, start, work)))
    evidence = [change for change in changes if trees.leaf(change.old)] or changes

    def is_there(change: Change) -> bool:
        return is_made_in(store, change, trees.flat(trees.lookup(store, folder, change.path)))

    return bool(evidence) and not any(map(is_there, evidence))


def is_made_in(store: Store, change: Change, actual: Entry | None) -> bool:
    """Whether the file `actual` comes from the new side of `change`, and not from the old."""
    return _base(store, [change.old, change.new], actual, is_new_work=True) == change.new
