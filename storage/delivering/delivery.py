"""Bringing changes into a person's directory: planned first, journalled, and reversible."""

import errno
import os
import stat
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..content import trees
from ..content.trees import FOLDER, Change, Entry
from ..db.database import Table, Txn
from ..db.store import Store
from ..errors import Error
from ..files.beneath import beneath, discard_partial, replacing, status_of
from ..files.checkout import create
from ..files.merge import Merged, merge_entry
from ..files.scan import Unreadable, capture
from ..text import path_text


class Journal(msgspec.Struct, frozen=True):
    """A delivery under way. The `old` side of each step is its backup."""

    folder: bytes
    steps: list[Change]


JOURNALS = Table("journal", Journal)
_WRITING = threading.Lock()  # A folder has one journal.


class Plan(NamedTuple):
    steps: list[Change]
    conflicts: list[bytes]


def require_folder(root: Path) -> None:
    if not root.is_dir():
        raise Error(f"There is no folder {root}.", "If you moved it, put a link to it there.")


def current(store: Store, root: Path, path: bytes) -> Entry | None:
    """Return what is at `path` now. None if a link or a file is on the way there."""
    with suppress(FileNotFoundError, NotADirectoryError), beneath(root, path) as (folder, name):
        if status := status_of(folder, name):
            return FOLDER if stat.S_ISDIR(status.st_mode) else capture(store, name, status, folder)
    return None


def plan(store: Store, root: Path, changes: Iterable[Change]) -> Plan:
    """Merge `changes` with the directory as it is now. Only the paths in them are read.

    A path in conflict has a step only where markers can show the conflict.
    """
    require_folder(root)
    steps: dict[bytes, Change] = {}
    conflicts: set[bytes] = set()
    for change in changes:
        trees.require(store, [(change.path, change.old), (change.path, change.new)])
        try:
            on_disk = current(store, root, change.path)
        except Unreadable:
            conflicts.add(change.path)
            continue
        merged = merge_entry(store, change.old, on_disk, change.new)
        if change.old == FOLDER and change.new is None and on_disk != FOLDER:
            merged = Merged(on_disk)
        if merged.conflict:
            conflicts.add(change.path)
        if merged.entry != on_disk:
            steps[change.path] = Change(change.path, on_disk, merged.entry)
    conflicts |= _keep_occupied_folders(root, steps)
    conflicts |= _add_parent_folders(store, root, steps)
    return Plan([steps[path] for path in sorted(steps)], sorted(conflicts))


def _keep_occupied_folders(root: Path, steps: dict[bytes, Change]) -> set[bytes]:
    """Drop each step that removes a folder in which something stays.

    Return the paths that are in conflict, because a file was to take the folder's place.
    """
    conflicts: set[bytes] = set()
    for path in sorted(steps, reverse=True):
        step = steps[path]
        if step.old != FOLDER:
            continue
        children = (trees.join(path, name) for name in os.listdir(bytes(root) + b"/" + path))
        if any(child not in steps or steps[child].new for child in children):
            del steps[path]
            if step.new:
                conflicts.add(path)
    return conflicts


def _add_parent_folders(store: Store, root: Path, steps: dict[bytes, Change]) -> set[bytes]:
    """Add steps that make the missing folders above each path that is written.

    Where something other than a real folder is in the way, drop the step. Return those paths.
    """
    conflicts: set[bytes] = set()
    for path in sorted(steps):
        if not steps[path].new:
            continue
        for parent in trees.parents(path):
            try:
                above = steps[parent].new if parent in steps else current(store, root, parent)
            except Unreadable:
                above = Entry("file")
            if above is None:
                steps[parent] = Change(parent, None, FOLDER)
            elif above != FOLDER:
                conflicts.add(path)
                del steps[path]
                break
    return conflicts


def carry_out(
    store: Store, root: Path, steps: Sequence[Change], record: Callable[[Txn], None]
) -> None:
    """Make all of `steps` and commit `record`, or do neither."""
    with _WRITING:
        _carry_out(store, root, steps, record)


def _carry_out(
    store: Store, root: Path, steps: Sequence[Change], record: Callable[[Txn], None]
) -> None:
    journal = Journal(bytes(root), list(steps))
    key = store.put(journal.folder)
    with store.write() as txn:
        JOURNALS.put(txn, key, journal)
    try:
        for step in _ordered(steps):
            if current(store, root, step.path) != step.old:
                raise Error(
                    f"{path_text(step.path)} changed while it was being applied.",
                    "Everything was put back. Try again.",
                )
            _make(store, root, step)
        with store.write() as txn:
            record(txn)
            JOURNALS.delete(txn, key)
    except Exception:
        _roll_back(store, key, journal)
        raise


def recover(store: Store) -> None:
    """Roll back every delivery that a crash cut short."""
    with store.read() as txn:
        unfinished = list(JOURNALS.items(txn))
    for key, journal in unfinished:
        _roll_back(store, key, journal)


def _ordered(steps: Sequence[Change]) -> list[Change]:
    """Removals from the inside out, then the rest from the outside in."""
    removals: list[Change] = []
    writes: list[Change] = []
    for step in sorted(steps, key=lambda step: step.path):
        if trees.leaf(step.old) and trees.leaf(step.new):
            writes.append(step)
            continue
        if step.old:
            removals.append(Change(step.path, step.old, None))
        if step.new:
            writes.append(Change(step.path, None, step.new))
    return removals[::-1] + writes


def _make(store: Store, root: Path, step: Change) -> None:
    with beneath(root, step.path) as (folder, name):
        if step.new is None and step.old == FOLDER:
            os.rmdir(name, dir_fd=folder)
        elif step.new is None:
            os.unlink(name, dir_fd=folder)
        elif step.new == FOLDER:
            create(store, name, FOLDER, folder)
        else:
            with replacing(folder, name) as partial:
                create(store, partial, step.new, folder)
        os.fsync(folder)


def _roll_back(store: Store, key: str, journal: Journal) -> None:
    """Undo the steps that were made. What someone has changed since is left alone."""
    root = Path(os.fsdecode(journal.folder))
    for step in reversed(_ordered(journal.steps)):
        try:
            with beneath(root, step.path) as (folder, _):
                discard_partial(folder)
            if current(store, root, step.path) == step.new:
                _make(store, root, Change(step.path, step.new, step.old))
        except (Unreadable, FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
    with store.write() as txn:
        JOURNALS.delete(txn, key)
