"""Reading a directory into a tree. A scan never writes to what it reads."""

import bisect
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from . import git, ignore, trees
from .errors import Error
from .ignore import Rules
from .statcache import UNSEEN, Seen, settled, stamp
from .store import Store
from .text import shown
from .trees import EMPTY, Entry, Listing

MAX_FILE = 256 << 20
MAX_DEPTH = 100
MAX_FILES = 1_000_000
COUNT_AFTER = 20_000  # Files read. Then all are counted, so that too many are refused early.
PAGE = 4096
NOTHING = frozenset[bytes]().__contains__


class Skipped(msgspec.Struct, frozen=True):
    path: str
    why: str


class Unreadable(Error):
    """A path that a tree cannot hold."""


@dataclass
class Scan:
    tree: str = EMPTY
    files: int = 0
    skipped: list[Skipped] = field(default_factory=list[Skipped])
    ignored: list[bytes] = field(default_factory=list[bytes])
    seen: Seen = UNSEEN  # For the next scan of the same folder.
    effort: int = 0  # Bytes read, and a page for each file or folder that was opened.


def capture(store: Store, name: bytes, status: os.stat_result, at: int | None = None) -> Entry:
    """Store the file or link `name`, which is relative to the open folder `at` if one is given."""
    if stat.S_ISLNK(status.st_mode):
        return trees.put_bytes(store, os.readlink(name, dir_fd=at), "link")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("not a regular file, a folder or a link")
    if status.st_size > MAX_FILE:
        raise Unreadable(f"larger than {MAX_FILE >> 20} MiB")
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
    try:
        kind = "exec" if status.st_mode & 0o100 else "file"
        return trees.put_stream(store, lambda size: os.read(descriptor, size), kind)
    finally:
        os.close(descriptor)


def scan(
    store: Store,
    root: Path,
    parent: str = EMPTY,
    *,
    seen: Seen = UNSEEN,
    home: Path | None = None,
    ask_git: bool = False,
    also_ignore: Callable[[bytes], bool] = NOTHING,
) -> Scan:
    """Read `root`. What `parent` holds, or git tracks, stays in whatever the ignore rules say.

    `ask_git` is for a person's directory: in an agent's, git would read the agent's settings.
    """
    if not root.is_dir():
        raise Error(f"There is no folder {shown(bytes(root))}.")
    walk = _Walk(store, bytes(root) + b"/", parent, ask_git, also_ignore)
    walk.home = home.stat() if home else None
    if walk.home and os.path.samestat(walk.home, root.stat()):
        raise Error(f"{root} is Folkmoot's own home.", "Name another folder.")
    with store.timed("snapshot"):
        walk.result.seen = walk.folder(b"", root.stat(), seen, Rules(), False)
    walk.result.tree = trees.subtree(walk.result.seen.entry)
    return walk.result


def admits(root: Path, path: bytes, also_ignore: Callable[[bytes], bool]) -> bool:
    """Whether a scan would come upon a new file at `path`, by that very name, and keep it."""
    names, rules, base = path.split(b"/"), Rules(), bytes(root) + b"/"
    if len(names) > MAX_DEPTH or {b"", b".", b"..", b".git"}.intersection(names):
        return False
    for folder in (b"", *trees.parents(path)):
        rules, inner = _with_own(rules, base, folder), trees.join(folder, names.pop(0))
        is_link = stat.S_ISLNK(os.lstat(base + inner).st_mode)
        if is_link or also_ignore(inner) or rules.ignores(inner, bool(names)):
            return False
    return True


def _with_own(rules: Rules, root: bytes, folder: bytes) -> Rules:
    own = root + trees.join(folder, b".gitignore")
    with suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(own).st_mode):
            return rules.within(folder, ignore.read(Path(os.fsdecode(own))))
    return rules


def _allow(files: int) -> None:
    if files > MAX_FILES:
        raise Error(f"The folder holds more than {MAX_FILES:,} files.", "Ignore some of them.")


@dataclass
class _Walk:
    store: Store
    root: bytes  # With its closing slash.
    parent: str
    ask_git: bool
    also_ignore: Callable[[bytes], bool]
    home: os.stat_result | None = None
    began: int = field(default_factory=time.time_ns)
    result: Scan = field(default_factory=Scan)
    read: int = 0
    # Both are read only where a path would be left out.
    listings: dict[bytes, Listing] = field(default_factory=dict[bytes, Listing])
    repositories: dict[bytes, list[bytes] | None] = field(
        default_factory=dict[bytes, list[bytes] | None]
    )

    def folder(
        self, path: bytes, status: os.stat_result, old: Seen, rules: Rules, hidden: bool
    ) -> Seen:
        """It has no entry if all that it holds is ignored."""
        prefix, now = path and path + b"/", stamp(status)
        before = old.names or {}
        found = None if now == old.stamp else self._list(path)
        names = before if found is None else found
        if self.ask_git and (b".git" in names or not path):
            self.repositories[path], rules = None, self._excluding(path, rules)
        if b".gitignore" in names:
            rules = _with_own(rules, self.root, path)
        ignored = old.ignored
        if found is not None or rules.key != old.rules:
            names = found = self._list(path) if found is None else found
            ignored = frozenset(n for n in found if rules.ignores(prefix + n, found[n]))

        result, root, also_ignore = self.result, self.root, self.also_ignore
        after: dict[bytes, Seen] = {}
        left_out = len(result.ignored)
        for name in names:
            inner, was = prefix + name, before.get(name, UNSEEN)
            hide = hidden or name in ignored or also_ignore(inner)
            if name == b".git" or (hide and not (self._held(inner) or self._tracked(inner))):
                after[name] = UNSEEN
                result.ignored += [inner] * (name != b".git")
                continue
            try:
                status = os.lstat(root + inner)
                if was.names is None and stamp(status) == was.stamp:
                    after[name] = was
                    result.files += 1
                elif stat.S_ISDIR(status.st_mode):
                    after[name] = self._subfolder(inner, status, was, rules, hide)
                else:
                    after[name] = self._file(inner, status)
                    result.files += 1
            except FileNotFoundError:
                continue
            except (Unreadable, OSError) as error:
                why = error.message if isinstance(error, Unreadable) else error.strerror
                result.skipped.append(Skipped(shown(inner), why or "unreadable"))
                after[name] = Seen(self._held(inner))  # A skipped path is never a deletion.
        _allow(result.files)

        if trees.subtree(entry := old.entry) and after == before:
            if found is None:
                return old
        elif entries := {name: seen.entry for name, seen in after.items() if seen.entry}:
            entry = Entry("dir", trees.put_listing(self.store, entries))
        else:
            entry = trees.FOLDER if len(result.ignored) == left_out or self._held(path) else None
        return Seen(entry, settled(now, self.began), after, rules.key, ignored)

    def _list(self, path: bytes) -> dict[bytes, bool]:
        """Each name, and whether it is a folder."""
        self.result.effort += PAGE
        with os.scandir(self.root + path) as found:
            return {child.name: child.is_dir(follow_symlinks=False) for child in found}

    def _subfolder(
        self, path: bytes, status: os.stat_result, old: Seen, rules: Rules, hidden: bool
    ) -> Seen:
        if self._is_home(status):
            raise Unreadable("Folkmoot's own home")
        if path.count(b"/") >= MAX_DEPTH:
            raise Unreadable(f"more than {MAX_DEPTH} folders deep")
        return self.folder(path, status, UNSEEN if old.names is None else old, rules, hidden)

    def _is_home(self, status: os.stat_result) -> bool:
        return bool(self.home and os.path.samestat(status, self.home))

    def _count(self) -> None:
        """By their names alone. Those that are kept despite the rules are not counted here."""
        files, pending = 0, [(b"", Rules())]
        while pending:
            path, rules = pending.pop()
            with suppress(OSError), os.scandir(self.root + path) as children:
                if path.count(b"/") >= MAX_DEPTH or self._is_home(os.stat(self.root + path)):
                    continue
                rules = _with_own(self._excluding(path, rules), self.root, path)
                for child in children:
                    inner = trees.join(path, child.name)
                    folder = child.is_dir(follow_symlinks=False)
                    if child.name == b".git" or self.also_ignore(inner):
                        continue
                    if not rules.ignores(inner, folder):
                        pending += [(inner, rules)] * folder
                        _allow(files := files + (not folder))

    def _file(self, path: bytes, status: os.stat_result) -> Seen:
        self.read += 1
        if self.read == COUNT_AFTER:
            self._count()
        self.store.require_room(finishing=True)
        entry = capture(self.store, self.root + path, status)
        self.result.effort += PAGE + entry.size
        return Seen(entry, settled(stamp(status), self.began))

    def _held(self, path: bytes) -> Entry | None:
        folder, _, name = path.rpartition(b"/")
        if folder not in self.listings:
            tree = trees.subtree(self._held(folder)) if folder else self.parent
            self.listings[folder] = trees.listing(self.store, tree)
        return self.listings[folder].get(name)

    def _excluding(self, path: bytes, rules: Rules) -> Rules:
        exclude = Path(os.fsdecode(self.root + path)) / ".git/info/exclude"
        counts = self.ask_git and exclude.is_file()
        return rules.within(path, ignore.read(exclude)) if counts else rules

    def _tracked(self, path: bytes) -> bool:
        """Whether git tracks it, or anything in it."""
        for top in (top for top in (b"", *trees.parents(path)) if top in self.repositories):
            if (names := self.repositories[top]) is None:
                names = sorted(git.tracked(Path(os.fsdecode(self.root + top))))
                self.repositories[top] = names
            name = path[len(top) + 1 if top else 0 :]
            for start in (name, name + b"/"):
                at = bisect.bisect_left(names, start)
                if at < len(names) and (names[at] + b"/").startswith(name + b"/"):
                    return True
        return False
