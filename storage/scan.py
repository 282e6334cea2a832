"""Reading a directory into a tree. A scan never writes to what it reads."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from . import git, trees
from .errors import Error
from .ignore import Rules
from .statcache import StatCache
from .store import Store
from .text import shown
from .trees import EMPTY, Entry, Listing

MAX_FILE = 256 << 20
MAX_DEPTH = 100
MAX_FILES = 1_000_000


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


def capture(store: Store, name: bytes, status: os.stat_result, at: int | None = None) -> Entry:
    """Store the file or link `name`, which is relative to the open folder `at` if one is given."""
    if stat.S_ISLNK(status.st_mode):
        return trees.put_bytes(store, os.readlink(name, dir_fd=at), "link")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("not a regular file, a folder or a link")
    if status.st_size > MAX_FILE:
        raise Unreadable(f"larger than {MAX_FILE >> 20} MiB")
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
    with open(descriptor, "rb") as stream:
        return trees.put_stream(store, stream, "exec" if status.st_mode & 0o100 else "file")


def scan(
    store: Store,
    root: Path,
    parent: str = EMPTY,
    *,
    cache: StatCache | None = None,
    home: Path | None = None,
    ask_git: bool = False,
    also_ignore: Callable[[bytes], bool] = lambda path: False,
) -> Scan:
    """Read `root`. What `parent` holds, or git tracks, stays in whatever the ignore rules say.

    `ask_git` is for a person's directory: in an agent's, git would read the agent's settings.
    """
    if not root.is_dir():
        raise Error(f"There is no folder {shown(bytes(root))}.")
    walk = _Walk(store, bytes(root), cache or StatCache(), ask_git, also_ignore)
    walk.home = home.stat() if home else None
    if walk.home and os.path.samestat(walk.home, root.stat()):
        raise Error(f"{root} is Folkmoot's own home.", "Name another folder.")
    with store.timed("snapshot"):
        walk.result.tree = walk.folder(b"", parent, Rules(), False) or EMPTY
    walk.cache.known = {path: seen for path, seen in walk.cache.known.items() if path in walk.seen}
    return walk.result


@dataclass
class _Walk:
    store: Store
    root: bytes
    cache: StatCache
    ask_git: bool
    also_ignore: Callable[[bytes], bool]
    home: os.stat_result | None = None
    result: Scan = field(default_factory=Scan)
    tracked: set[bytes] = field(default_factory=set[bytes])
    seen: set[bytes] = field(default_factory=set[bytes])

    def folder(self, path: bytes, parent: str, rules: Rules, ignored: bool) -> str | None:
        """The folder's tree, or None if all that it holds is ignored."""
        if path.count(b"/") >= MAX_DEPTH:
            raise Unreadable(f"more than {MAX_DEPTH} folders deep")
        with os.scandir(trees.join(self.root, path)) as found:
            children = {child.name: child for child in found}
        if self.ask_git and (b".git" in children or not path):
            rules = self._ask_git(path, rules)
        if (own := children.get(b".gitignore")) and own.is_file(follow_symlinks=False):
            rules = rules.within(path, Path(os.fsdecode(own.path)).read_bytes())
        children.pop(b".git", None)

        held = trees.listing(self.store, parent)
        entries: Listing = {}
        ignored_before = len(self.result.ignored)
        for name, child in children.items():
            inner = trees.join(path, name)
            is_folder = child.is_dir(follow_symlinks=False)
            kept = name in held or inner in self.tracked
            hidden = (is_folder or not kept) and (
                ignored or self.also_ignore(inner) or rules.ignores(inner, is_folder)
            )
            if hidden and not kept:
                self.result.ignored.append(inner)
                continue
            try:
                entry = self._entry(inner, child, held.get(name), rules, hidden)
            except FileNotFoundError:
                continue
            except (Unreadable, OSError) as error:
                why = error.message if isinstance(error, Unreadable) else error.strerror
                self.result.skipped.append(Skipped(shown(inner), why or "unreadable"))
                entry = held.get(name)  # A skipped path is never a deletion.
            if entry:
                entries[name] = entry
        if not entries and len(self.result.ignored) > ignored_before:
            return None
        return trees.put_listing(self.store, entries)

    def _entry(
        self, path: bytes, child: os.DirEntry[bytes], held: Entry | None, rules: Rules, hidden: bool
    ) -> Entry | None:
        status = child.stat(follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            if self.home and os.path.samestat(status, self.home):
                raise Unreadable("Folkmoot's own home")
            tree = self.folder(path, trees.subtree(held), rules, hidden)
            return None if tree is None and not held else Entry("dir", tree or EMPTY)
        entry = self.cache.get(path, status)
        if entry is None:
            read_at = self.cache.now()
            entry = capture(self.store, child.path, status)
            self.cache.put(path, status, entry, read_at)
        self.seen.add(path)
        self.result.files += 1
        if self.result.files > MAX_FILES:
            raise Error(f"The folder holds more than {MAX_FILES:,} files.", "Ignore some of them.")
        return entry

    def _ask_git(self, path: bytes, rules: Rules) -> Rules:
        folder = Path(os.fsdecode(trees.join(self.root, path)))
        for name in git.tracked(folder):
            inner = trees.join(path, name)
            self.tracked.update((inner, *trees.parents(inner)))
        exclude = folder / ".git/info/exclude"
        return rules.within(path, exclude.read_bytes()) if exclude.is_file() else rules
