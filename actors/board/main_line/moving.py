"""Making an accepted change in another tree than its own, and taking it out of one."""

from collections.abc import Collection
from functools import cache
from os.path import basename
from typing import NamedTuple

from ....storage.content import trees
from ....storage.content.trees import Change, Entry
from ....storage.db.store import Store
from ....storage.files import git, hunks, renamed_folders
from ....storage.files.merge import merge_trees
from ....storage.text import path_text
from .records import AcceptedChange


class Moved(NamedTuple):
    tree: str
    conflicts: list[bytes]

    @property
    def first_conflicts(self) -> str:
        return ", ".join(map(path_text, self.conflicts[:20]))


def onto(store: Store, change: AcceptedChange, tree: str) -> Moved:
    """Make `change` in `tree`, following renames. A conflict leaves markers where it can."""
    edited = {file.path: file.old for file in change.files(store) if file.old and file.new}
    renames = renamed_in(store, tree, edited, since=change.before)
    followed = follow_folders(store, change, tree)
    before = _renamed(store, change.before, renames)
    after = _renamed(store, change.after, renames | followed.renames)
    merged, conflicts = merge_trees(store, before, tree, after)
    return Moved(merged, [*conflicts, *followed.unclear])


class Followed(NamedTuple):
    renames: dict[bytes, bytes]
    unclear: list[bytes]  # Their folder has gone to several places, or their place is taken.


def follow_folders(store: Store, change: AcceptedChange, tree: str) -> Followed:
    """Return where the change's new files belong, if `tree` has renamed their folders."""

    @cache
    def new_names() -> set[bytes]:
        differences = trees.diff(store, change.before, tree)
        return {basename(each.path) for each in differences if not each.old}

    @cache
    def renames_under(folder: bytes) -> dict[bytes, bytes]:
        files = renamed_folders.files_beneath(store, change.before, folder)
        # A file that moves with its folder keeps its name.
        alike = {path: file for path, file in files.items() if basename(path) in new_names()}
        return renamed_in(store, tree, alike, since=change.before)

    def places_for(path: bytes) -> set[bytes]:
        for folder in reversed(trees.parents(path)):
            if trees.subtree(trees.lookup(store, tree, folder)):
                break
            if places := renamed_folders.new_paths(path, folder, renames_under(folder)):
                return places
        return set()

    followed = Followed({}, [])
    for file in change.files(store):
        places = set[bytes]() if file.old else places_for(file.path)
        if len(places) > 1 or any(trees.lookup(store, change.after, place) for place in places):
            followed.unclear.append(file.path)
        elif places:
            followed.renames[file.path] = places.pop()
    return followed


def out_of(store: Store, change: AcceptedChange, tree: str) -> Moved:
    """Take `change` out of `tree`. The conflicts are files whose later edits went out with it."""
    written = {file.path: file.new for file in change.files(store) if file.new}
    renames = renamed_in(store, tree, written, since=change.after)
    renames = follow_folders(store, change, tree).renames | renames
    before = _renamed(store, change.before, renames)
    after = _renamed(store, change.after, renames)
    merged, conflicts = merge_trees(store, after, tree, before)
    files: dict[bytes, Entry | None] = {}
    overwritten: list[bytes] = []
    for path in conflicts:
        old, new, actual = (trees.leaf(trees.lookup(store, t, path)) for t in (before, after, tree))
        undone = _undone(store, Change(path, old, new), actual)
        files[path] = undone.file
        if undone.lost_edits:
            overwritten.append(path)
    return Moved(trees.update(store, merged, files), overwritten)


class _Undone(NamedTuple):
    file: Entry | None
    lost_edits: bool


def _undone(store: Store, change: Change, actual: Entry | None) -> _Undone:
    """Put the old lines back. Later edits beside them stay, though git would see a conflict."""
    if not actual:
        return _Undone(None, lost_edits=False)
    sides = [side for side in (change.old, change.new, actual) if side and side.kind != "link"]
    if len(sides) < 3 or any(b"\0" in trees.content(store, side) for side in sides):
        return _Undone(change.old, lost_edits=True)
    back = hunks.hunks_of(store, Change(change.path, change.new, change.old))
    later = hunks.hunks_of(store, Change(change.path, change.new, actual))
    edits = [edit for edit in later if edit not in back]
    kept = [edit for edit in edits if not any(map(edit.overlaps, back))]
    content = hunks.apply(hunks.lines_of(store, change.new), [*back, *kept])
    return _Undone(trees.put_bytes(store, content, actual.kind), lost_edits=kept != edits)


def renamed_in(
    store: Store, tree: str, files: trees.Listing, *, since: str, unrelated: Collection[bytes] = ()
) -> dict[bytes, bytes]:
    """Return the new paths of those `files` that `tree` has under a name which `since` lacks."""
    gone = {path: file for path, file in files.items() if not trees.lookup(store, tree, path)}
    if not gone:
        return {}
    added = {
        change.path: file
        for change in trees.diff(store, since, tree)
        if (file := trees.leaf(change.new)) and not change.old
        if change.path not in files and change.path not in unrelated
    }
    return git.renames(store, gone, added)


def _renamed(store: Store, tree: str, renames: dict[bytes, bytes]) -> str:
    if not renames:
        return tree
    moved = {new: trees.leaf(trees.lookup(store, tree, old)) for old, new in renames.items()}
    # A folder that this empties goes too.
    left = {folder: None for old in renames for folder in trees.parents(old)}
    return trees.update(store, tree, left | dict.fromkeys(renames) | moved)
