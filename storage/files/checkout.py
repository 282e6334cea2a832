"""Making a directory hold exactly one tree."""

import contextlib
import os
import stat
import time
from pathlib import Path

from ..content import trees
from ..content.trees import Entry, Listing
from ..db.store import Store
from ..errors import Error
from .scan import Unreadable, capture
from .statcache import UNSEEN, Seen, if_reliable, stamp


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
    """Make the folder `root` hold `tree`, changing only what differs. Return its new stat cache.

    Everything outside `tree` goes, ignored or not. Nobody else may write to `root` meanwhile.
    """
    writer = _TreeWriter(store)
    result = writer.update_folder(root, Entry("dir", tree), os.lstat(root), seen)
    writer.stamp_new_files()
    return result


class _TreeWriter:
    """One call of `repoint`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._began = time.time_ns()
        # For each: the names of its folder in the stat cache, its name and its path.
        self._new_files: list[tuple[dict[bytes, Seen], bytes, bytes]] = []

    def update_folder(
        self, path: bytes, entry: Entry, status: os.stat_result, cached: Seen
    ) -> Seen:
        """Make a folder that exists hold `entry`."""
        before = cached.names or {}
        if entry == cached.entry and before:
            wanted = {name: seen.entry for name, seen in before.items() if seen.entry}
        else:
            wanted = trees.listing(self._store, entry.ref)
        folder_stamp = stamp(status)
        has_same_names = folder_stamp == cached.stamp
        present = before if has_same_names else os.listdir(path)
        prefix = path + b"/"
        after: dict[bytes, Seen] = {}
        for name in present:
            child = wanted.get(name)
            if child and (kept := self._keep(prefix + name, child, before.get(name, UNSEEN))):
                after[name] = kept
            else:
                remove(prefix + name)
        if len(after) < len(present) or len(after) < len(wanted):
            # Names go or come, which outdates the folder's stamp.
            self._create_missing(prefix, wanted, after)
            return Seen(entry, None, after)
        if not has_same_names:
            return Seen(entry, if_reliable(folder_stamp, self._began), after)
        if entry == cached.entry and after == before:
            return cached
        return Seen(entry, folder_stamp, after, cached.rules, cached.ignored)

    def _keep(self, path: bytes, wanted: Entry, cached: Seen) -> Seen | None:
        """Return what is at `path` if it can stay. A folder is brought up to date."""
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            usable = wanted.kind == "dir" and status.st_mode & 0o700 == 0o700
            return self.update_folder(path, wanted, status, cached) if usable else None
        if wanted.kind == "dir" or status.st_size != wanted.size or not status.st_mode & 0o200:
            return None
        if stamp(status) == cached.stamp:
            return cached if cached.entry == wanted else None
        try:
            entry = capture(self._store, path, status)
        except (Unreadable, PermissionError):
            return None
        return Seen(entry, if_reliable(stamp(status), self._began)) if entry == wanted else None

    def _create_missing(self, prefix: bytes, wanted: Listing, names: dict[bytes, Seen]) -> None:
        """Create what `names` lacks of `wanted` in the folder `prefix`, and add it to `names`."""
        for name in wanted.keys() - names.keys():
            entry = wanted[name]
            path = prefix + name
            create(self._store, path, entry)
            if entry.kind == "dir":
                children: dict[bytes, Seen] = {}
                self._create_missing(path + b"/", trees.within(self._store, entry), children)
                names[name] = Seen(entry, None, children)
            else:
                names[name] = Seen(entry)
                self._new_files.append((names, name, path))

    def stamp_new_files(self) -> None:
        """Stamp the files that were created. By the end, many are old enough to rely on."""
        ended = time.time_ns()
        for names, name, path in self._new_files:
            names[name] = Seen(names[name].entry, if_reliable(stamp(os.lstat(path)), ended))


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
            top = pending[-1]
            if not stat.S_ISDIR(os.lstat(top).st_mode):
                os.unlink(pending.pop())
                continue
            os.chmod(top, 0o700)
            if names := os.listdir(top):
                pending += [trees.join(top, name) for name in names]
            else:
                os.rmdir(pending.pop())
