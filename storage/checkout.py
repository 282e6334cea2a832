"""Making a directory hold exactly one tree."""

import contextlib
import os
import stat
from pathlib import Path

from . import trees
from .errors import Error
from .scan import Unreadable, capture
from .statcache import StatCache
from .store import Store
from .trees import Entry


def checkout(store: Store, tree: str, target: Path) -> int:
    """Write `tree` into a new or empty folder, and return the number of files."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Error(f"{target} is not an empty folder.", "Check out into a new one.")
    files = trees.files(store, tree)
    trees.require(store, files.items())
    target.mkdir(parents=True, exist_ok=True)
    repoint(store, tree, bytes(target), StatCache())
    return len(files)


def repoint(store: Store, tree: str, root: bytes, cache: StatCache, folder: bytes = b"") -> None:
    """Change only what differs. Everything outside `tree` goes, ignored or not."""
    wanted = trees.listing(store, tree)
    here = trees.join(root, folder)
    present: set[bytes] = set()
    for name in os.listdir(here):
        path, entry = trees.join(folder, name), wanted.get(name)
        if entry and _matches(store, root, path, entry, cache):
            present.add(name)
        else:
            remove(trees.join(root, path))
    for name, entry in wanted.items():
        if name not in present:
            create(store, trees.join(here, name), entry)
        if entry.kind == "dir":
            repoint(store, entry.ref, root, cache, trees.join(folder, name))


def _matches(store: Store, root: bytes, path: bytes, entry: Entry, cache: StatCache) -> bool:
    status = os.lstat(full := trees.join(root, path))
    if stat.S_ISDIR(status.st_mode):
        return entry.kind == "dir" and status.st_mode & 0o700 == 0o700
    if entry.kind == "dir" or status.st_size != entry.size or not status.st_mode & 0o200:
        return False
    if (seen := cache.get(path, status)) is None:
        read_at = cache.now()
        try:
            seen = capture(store, full, status)
        except (Unreadable, PermissionError):
            return False
        cache.put(path, status, seen, read_at)
    return seen == entry


def create(store: Store, name: bytes, entry: Entry, at: int | None = None) -> None:
    """Make `name`, which must not exist, relative to the open folder `at` if one is given."""
    if entry.kind == "dir":
        os.mkdir(name, dir_fd=at)
    elif entry.kind == "link":
        os.symlink(trees.content(store, entry), name, dir_fd=at)
    else:
        mode = 0o777 if entry.kind == "exec" else 0o666
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=at)
        with open(descriptor, "wb") as stream:
            stream.writelines(trees.chunks(store, entry))


def remove(path: bytes) -> None:
    """Delete a file, or a folder and all in it, even one that a command made read-only."""
    pending = [path]
    with contextlib.suppress(FileNotFoundError):
        while pending:
            if not stat.S_ISDIR(os.lstat(top := pending[-1]).st_mode):
                os.unlink(pending.pop())
                continue
            os.chmod(top, 0o700)
            if names := os.listdir(top):
                pending += [trees.join(top, name) for name in names]
            else:
                os.rmdir(pending.pop())
