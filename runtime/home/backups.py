"""A backup is a folder that holds what a home cannot make again."""

import os
import shutil
import tempfile
from collections.abc import Generator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...storage.db.database import DATA, holds_store, sync
from ...storage.db.store import Store
from ...storage.delivering.delivery import JOURNALS
from ...storage.errors import Conflict, DamagedStore, Error, StoreError
from ...storage.files.checkout import remove
from ...storage.upkeep import pages
from ...storage.upkeep.salvage import salvage
from . import crashes

MARK = "folkmoot-backup"
LOSSES = "lost-pages.txt"  # In the backup of a store with damaged pages.
NOT_RESTORED = "Nothing was restored. Use another backup, or pass --damaged."
_PARTIAL = ".partial-"
_DEBRIS = ("lost+found", f"{_PARTIAL}*")  # A folder that holds nothing else counts as empty.
_LEFT_OUT = (
    *_DEBRIS,
    "store",
    "lock",
    "private",
    "workspaces",
    "caches",
    "plugin-code",
    "search.db*",
    "folkmoot.log*",
    crashes.FILE,
    LOSSES,
    MARK,
)


@contextmanager
def backing_up(home: Path, target: Path) -> Generator[Path]:
    """Yield the folder for the store's copy. Then add the rest of `home`, and make it `target`."""
    if not target.parent.is_dir():
        raise Error(f"There is no folder {target.parent}.")
    with _new_folder(target, "Name a new folder for each backup.") as folder:
        # The store first, so that it has read no further than the copy of the task file goes.
        (folder / "store").mkdir(mode=0o700)
        yield folder / "store"
        _copy_other_files(home, folder)
        (folder / MARK).write_text(
            "To restore this into a new data directory: folkmoot restore FOLDER\n"
        )


def back_up_damaged(home: Path, target: Path) -> list[str]:
    """Save what can be read of a home that no process has open. Return a line for each loss."""
    with backing_up(home, target) as folder:
        losses = _copy_what_is_sound(home / "store", folder)
        if losses:
            (folder.parent / LOSSES).write_text("".join(f"{line}\n" for line in losses), "utf-8")
    return losses


def _copy_what_is_sound(source: Path, folder: Path) -> list[str]:
    if pages.damage_at_rest(source):
        return salvage(source, folder)
    with closing(Store(source)) as store:
        store.copy(folder)
    return []


@contextmanager
def restoring(source: Path, home: Path, *, damaged: bool) -> Generator[tuple[Store, list[str]]]:
    """Copy a backup, and yield its store and a line for each loss.

    The copy becomes `home` unless the block raises. Only with `damaged` may pages be lost.
    """
    if not (source / MARK).is_file():
        raise Error(f"{source} is not a backup.", "Name a folder that `folkmoot backup` made.")
    if not holds_store(source):
        raise StoreError(f"The store of {source} is missing or empty.", "Use another backup.")
    losses = (source / LOSSES).read_text("utf-8").splitlines() if (source / LOSSES).exists() else []
    damage = pages.damage_at_rest(source / "store")
    if not damaged and (losses or damage):
        first = losses[0] if losses else f"page {damage[0].number}: {damage[0]}"
        raise StoreError(f"The backup in {source} is damaged: {first}", NOT_RESTORED)
    home.parent.mkdir(parents=True, exist_ok=True)
    hint = "Set FOLKMOOT_HOME to a new folder, or move this one away first."
    with _new_folder(home, hint) as folder:
        (folder / "store").mkdir(mode=0o700)
        if damage:
            losses += salvage(source / "store", folder / "store")
        else:
            shutil.copy(source / "store" / DATA, folder / "store")
        _copy_other_files(source, folder)
        (folder / "lock").touch(0o600)  # Its owner is the home's.
        try:
            with closing(Store(folder / "store")) as store:
                yield store, losses
                with store.write() as txn:  # An `apply` that was under way has ended long since.
                    for key, _ in list(JOURNALS.items(txn)):
                        JOURNALS.delete(txn, key)
        except StoreError as error:
            is_damaged = isinstance(error, DamagedStore)
            hint = "It is damaged. Use another backup." if is_damaged else error.hint
            raise StoreError(error.message.replace(str(folder), str(source)), hint) from error


def _entries(folder: Path, ignoring: tuple[str, ...]) -> list[Path]:
    return [path for path in folder.iterdir() if not any(map(path.match, ignoring))]


def _copy_other_files(source: Path, target: Path) -> None:
    for path in _entries(source, _LEFT_OUT):
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, target / path.name, symlinks=True)
        elif path.is_file() or path.is_symlink():
            shutil.copy2(path, target, follow_symlinks=False)


@contextmanager
def _new_folder(target: Path, hint: str) -> Generator[Path]:
    """Yield a folder to fill, which becomes `target` whole or not at all, and replaces nothing.

    A folder that exists may be a mount, or in one that only root can write to. It is filled from
    within, and what makes it a backup or a home comes last.
    """
    exists = target.exists()
    if exists and (not target.is_dir() or _entries(target, _DEBRIS)):
        raise Conflict(f"{target} is not empty, and nothing is overwritten.", hint)
    parent = target if exists else target.parent
    prefix = _PARTIAL if exists else target.name + _PARTIAL
    partial = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        yield partial
        _sync_tree(partial)
        if exists:
            _move_contents(partial, target)
        else:
            partial.rename(target)
        sync(parent)
    finally:
        remove(bytes(partial))


def _sync_tree(root: Path) -> None:
    for folder, _, names in os.walk(root):
        for path in (Path(folder), *(Path(folder, name) for name in names)):
            if not path.is_symlink():
                sync(path)


def _move_contents(source: Path, target: Path) -> None:
    """Move all that `source` holds, with the store and then the mark last."""
    with suppress(PermissionError):  # A volume may be only the group's.
        target.chmod(0o700)
    for path in sorted(source.iterdir(), key=lambda p: (p.name == MARK, p.name == "store")):
        path.rename(target / path.name)
