"""Making a directory hold exactly one tree."""

import contextlib
import os
import stat
import time
from pathlib import Path

from ..content import trees
from ..content.trees import Entry
from ..db.store import Store
from ..errors import Error
from .scan import Unreadable, capture
from .statcache import UNSEEN, Seen, settled, stamp


def checkout(store: Store, tree: str, target: Path) -> int:
    """Write `tree` into a new or empty folder, and return the number of files."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Error(f"{target} is not an empty folder.", "Check out into a new one.")
    files = trees.files(store, tree)
    trees.require(store, files.items())
    target.mkdir(parents=True, exist_ok=True)
    repoint(store, tree, bytes(target))
    return len(files)


def repoint(store: Store, tree: str, root: bytes, seen: Seen = UNSEEN) -> Seen:
    """Change only what differs. Everything outside `tree` goes, ignored or not.

    Nobody else may write to `root` meanwhile.
    """
    made: list[tuple[dict[bytes, Seen], bytes, bytes]] = []
    began = time.time_ns()

    def folder(path: bytes, entry: Entry, status: os.stat_result | None, old: Seen) -> Seen:
        """With no `status`, it has just been made."""
        before = old.names or {}
        if entry == old.entry and before:
            wanted = {name: was.entry for name, was in before.items() if was.entry}
        else:
            wanted = trees.listing(store, entry.ref)
        now, prefix = stamp(status) if status else None, path + b"/"
        after: dict[bytes, Seen] = {}
        for name in () if not now else before if now == old.stamp else os.listdir(path):
            want = wanted.get(name)
            if want and (found := kept(prefix + name, want, before.get(name, UNSEEN))):
                after[name] = found
            else:
                remove(prefix + name)
                now = None
        for name in wanted.keys() - after.keys() if len(after) < len(wanted) else ():
            create(store, prefix + name, want := wanted[name])
            if want.kind == "dir":
                after[name] = folder(prefix + name, want, None, UNSEEN)
            else:
                after[name] = Seen(want)
                made.append((after, name, prefix + name))
            now = None
        if now and now == old.stamp:
            same = entry == old.entry and after == before
            return old if same else Seen(entry, now, after, old.rules, old.ignored)
        return Seen(entry, now and settled(now, began), after)

    def kept(path: bytes, want: Entry, was: Seen) -> Seen | None:
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            usable = want.kind == "dir" and status.st_mode & 0o700 == 0o700
            return folder(path, want, status, was) if usable else None
        if want.kind == "dir" or status.st_size != want.size or not status.st_mode & 0o200:
            return None
        if stamp(status) != was.stamp:
            try:
                was = Seen(capture(store, path, status), settled(stamp(status), began))
            except (Unreadable, PermissionError):
                return None
        return was if was.entry == want else None

    found = folder(root, Entry("dir", tree), os.lstat(root), seen)
    ended = time.time_ns()
    for names, name, path in made:
        names[name] = Seen(names[name].entry, settled(stamp(os.lstat(path)), ended))
    return found


def create(store: Store, name: bytes, entry: Entry, at: int | None = None) -> None:
    """Make `name`, which must not exist, relative to the open folder `at` if one is given."""
    if entry.kind == "dir":
        os.mkdir(name, dir_fd=at)
    elif entry.kind == "link":
        os.symlink(trees.content(store, entry), name, dir_fd=at)
    else:
        mode = 0o777 if entry.kind == "exec" else 0o666
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=at)
        try:
            for chunk in trees.chunks(store, entry):
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
        finally:
            os.close(descriptor)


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
