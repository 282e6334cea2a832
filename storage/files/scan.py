"""Reading a directory into a tree. A scan never writes to what it reads."""

import os
import stat
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ..content import trees
from ..content.trees import EMPTY, Entry, Listing
from ..db.bulk import Bulk
from ..db.store import Store
from ..errors import Error
from ..text import path_text
from . import git, secret_files
from .ignore import NO_RULES, Checker, OuterRules, Rules, outer_rules
from .lookahead import Folder, Lookahead, Names, check_file_count
from .statcache import UNSEEN, Seen, Stamp, if_reliable, stamp

MAX_FILE = 256 << 20
MAX_DEPTH = 100
PAGE = 4096
NOTHING = frozenset[bytes]().__contains__
SECRET = "it may hold a secret. To let it in, `git add` it, or put !{name} in .gitignore"


class Skipped(msgspec.Struct, frozen=True):
    path: str
    why: str


class Unreadable(Error):
    """A path that a tree cannot hold."""


@dataclass
class Scan:
    """The tree that a scan made, and what it left out."""

    tree: str = EMPTY
    files: int = 0
    skipped: list[Skipped] = field(default_factory=list[Skipped])
    ignored: list[bytes] = field(default_factory=list[bytes])
    seen: Seen = UNSEEN  # For the next scan of the same folder.
    effort: int = 0  # Bytes read, and a page for each file or folder that was opened.


def capture(
    store: Store | Bulk,
    name: bytes,
    status: os.stat_result,
    at: int | None = None,
    screen: Callable[[bytes], None] | None = None,
) -> Entry:
    """Store the file or link `name`, which is relative to the open folder `at` if one is given.

    `screen` sees the start of a file before any of it is stored, and may raise.
    """
    if stat.S_ISLNK(status.st_mode):
        return trees.put_bytes(store, os.readlink(name, dir_fd=at), "link")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("not a regular file, a folder or a link")
    if status.st_size > MAX_FILE:
        raise Unreadable(f"larger than {MAX_FILE >> 20} MiB")
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
    try:
        kind = "exec" if status.st_mode & 0o100 else "file"
        return trees.put_stream(store, lambda size: os.read(descriptor, size), kind, screen)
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
    outer: OuterRules = NO_RULES,
    also_ignore: Callable[[bytes], bool] = NOTHING,
) -> Scan:
    """Read `root` into a tree.

    What the tree `parent` holds, or git tracks, stays in whatever the ignore rules say.

    `ask_git` is for a person's directory. Its repositories give the rules, and secret files stay
    out. In an agent's, git would read the agent's settings, so `outer` stands in for a repository.
    """
    if not root.is_dir():
        raise Error(f"There is no folder {path_text(bytes(root))}.")
    home_status = home.stat() if home else None
    if home_status and os.path.samestat(home_status, root.stat()):
        raise Error(f"{root} is Folkmoot's own data directory.", "Name another folder.")
    with store.timed("snapshot"), Bulk(store) as bulk:
        walk = _Walk(store, bulk, bytes(root) + b"/", parent, ask_git, also_ignore, home_status)
        outer = outer_rules(root) if ask_git else outer
        with Checker(walk.root, b"", outer, in_place=ask_git) as checker:
            return walk.run(seen, checker.rules())


def admits(root: Path, path: bytes, also_ignore: Callable[[bytes], bool], checker: Checker) -> bool:
    """Whether a scan would come upon a new file at `path`, by that very name, and keep it."""
    names = path.split(b"/")
    base = bytes(root) + b"/"
    if len(names) > MAX_DEPTH or {b"", b".", b"..", b".git"}.intersection(names):
        return False
    for inner in (*trees.parents(path), path):
        if stat.S_ISLNK(os.lstat(base + inner).st_mode) or also_ignore(inner):
            return False
    rules = checker.rules()
    for folder in (b"", *trees.parents(path)):
        rules = rules.within(base, folder)
    return not checker.ignored({path: False}, rules.gitignores)


class _Walk:
    """One scan, folder by folder. Paths are relative to `root`, which has a closing slash."""

    def __init__(
        self,
        store: Store,
        bulk: Bulk,
        root: bytes,
        parent: str,
        ask_git: bool,
        also_ignore: Callable[[bytes], bool],
        home: os.stat_result | None,
    ) -> None:
        self.store = store
        self.bulk = bulk
        self.root = root
        self.parent = parent
        self.ask_git = ask_git
        self.also_ignore = also_ignore
        self.home = home
        self.began = time.time_ns()
        self.result = Scan()
        self.lookahead = Lookahead(root, self._parent_listing, self._may_enter)
        self.listings: dict[bytes, Listing] = {}  # Of `parent`.

    def run(self, old: Seen, rules: Rules) -> Scan:
        self.result.seen = self._folder(b"", os.stat(self.root), old, rules, hidden=False)
        self.result.tree = trees.subtree(self.result.seen.entry)
        self.result.effort += PAGE * self.lookahead.folders_listed
        return self.result

    def _folder(
        self, path: bytes, status: os.stat_result, old: Seen, rules: Rules, hidden: bool
    ) -> Seen:
        """Read a folder. The result has no entry if all that the folder holds is ignored.

        A `hidden` folder is ignored itself, and is read only for what is tracked or held in it.
        """
        folder_stamp = stamp(status)
        listed = None if folder_stamp == old.stamp else self.lookahead.names(path)
        if path and b".git" in (listed or old.names or ()):
            with self._nested_repository(path, rules) as nested_rules:
                if nested_rules:
                    return self._contents(path, folder_stamp, listed, old, nested_rules, False)
        return self._contents(path, folder_stamp, listed, old, rules, hidden)

    @contextmanager
    def _nested_repository(self, path: bytes, rules: Rules) -> Generator[Rules | None]:
        """Give the rules of a submodule or other repository at `path`, or None if it is none."""
        outer = NO_RULES
        if self.ask_git and not rules.checker.tracks_inside(path):
            try:
                outer = outer_rules(Path(os.fsdecode(self.root + path)))
            except git.Inaccessible as error:
                raise Unreadable(error.message) from error
        if outer.repository and not outer.repository.prefix:
            with Checker(self.root, path, outer, in_place=True) as checker:
                yield checker.rules()
        else:
            yield None

    def _contents(
        self,
        path: bytes,
        folder_stamp: Stamp,
        listed: Names | None,
        old: Seen,
        rules: Rules,
        hidden: bool,
    ) -> Seen:
        """Read what a folder holds. `listed` is None if the folder has the names that it had."""
        before = old.names or {}
        if b".gitignore" in (before if listed is None else listed):
            rules = rules.within(self.root, path)
        if listed is None and rules.key != old.rules:
            # To ask git again, it must be known which names are folders.
            listed = self.lookahead.names(path)
        if listed is None:
            ignored = old.ignored
        else:
            ignored = self.lookahead.ignored(Folder(path, listed, old, rules))

        ignored_before = len(self.result.ignored)
        names = before if listed is None else listed
        after = self._children(path, names, before, ignored, rules, hidden)
        check_file_count(self.result.files)

        if trees.subtree(old.entry) and after == before:
            if listed is None:
                return old
            entry = old.entry
        else:
            holds_ignored = len(self.result.ignored) > ignored_before
            entry = self._folder_entry(path, after, holds_ignored)
        return Seen(entry, if_reliable(folder_stamp, self.began), after, rules.key, ignored)

    def _children(
        self,
        path: bytes,
        names: Iterable[bytes],
        before: dict[bytes, Seen],
        ignored: frozenset[bytes],
        rules: Rules,
        hidden: bool,
    ) -> dict[bytes, Seen]:
        """Read each of `names` in the folder `path`. An unchanged file costs one `lstat`."""
        prefix = path + b"/" if path else b""
        result = self.result
        after: dict[bytes, Seen] = {}
        for name in names:
            child = prefix + name
            cached = before.get(name, UNSEEN)
            is_hidden = hidden or name in ignored or self.also_ignore(child)
            if name == b".git":
                after[name] = UNSEEN
                continue
            if is_hidden and not (self._in_parent(child) or rules.checker.tracks(child)):
                after[name] = UNSEEN
                result.ignored.append(child)
                continue
            try:
                status = os.lstat(self.root + child)
                if cached.names is None and stamp(status) == cached.stamp:
                    after[name] = cached
                    result.files += 1
                elif stat.S_ISDIR(status.st_mode):
                    after[name] = self._subfolder(child, status, cached, rules, is_hidden)
                else:
                    after[name] = self._file(child, status, rules)
                    result.files += 1
            except FileNotFoundError:
                continue
            except (Unreadable, OSError) as error:
                why = error.message if isinstance(error, Unreadable) else error.strerror
                result.skipped.append(Skipped(path_text(child), why or "unreadable"))
                after[name] = Seen(self._in_parent(child))  # A skipped path is never a deletion.
        return after

    def _folder_entry(
        self, path: bytes, children: dict[bytes, Seen], holds_ignored: bool
    ) -> Entry | None:
        """Store a folder's listing. A new folder that holds only what is ignored gets no entry."""
        entries = {name: seen.entry for name, seen in children.items() if seen.entry}
        if entries:
            return Entry("dir", trees.put_listing(self.bulk, entries))
        if holds_ignored and not self._in_parent(path):
            return None
        return trees.FOLDER

    def _subfolder(
        self, path: bytes, status: os.stat_result, old: Seen, rules: Rules, hidden: bool
    ) -> Seen:
        if self._is_home(status):
            raise Unreadable("Folkmoot's own data directory")
        if path.count(b"/") >= MAX_DEPTH:
            raise Unreadable(f"more than {MAX_DEPTH} folders deep")
        return self._folder(path, status, UNSEEN if old.names is None else old, rules, hidden)

    def _is_home(self, status: os.stat_result) -> bool:
        return bool(self.home and os.path.samestat(status, self.home))

    def _may_enter(self, path: bytes) -> bool:
        """Whether the folder can be listed ahead of the walk."""
        self.bulk.give_way()
        if path.count(b"/") >= MAX_DEPTH or self.also_ignore(path):
            return False
        return not self._is_home(os.lstat(self.root + path))

    def _file(self, path: bytes, status: os.stat_result, rules: Rules) -> Seen:
        self.store.require_room(finishing=True)
        remembered = if_reliable(stamp(status), self.began)

        def screen(start: bytes) -> None:
            nonlocal remembered
            if secret_files.is_secret(path, start):
                remembered = None  # What lets it in can change while the file does not.
                if not (rules.checker.tracks(path) or rules.keeps_by_name(path)):
                    raise Unreadable(SECRET.format(name=path_text(os.path.basename(path))))

        entry = capture(self.bulk, self.root + path, status, None, screen if self.ask_git else None)
        self.result.effort += PAGE + entry.size
        return Seen(entry, remembered)

    def _in_parent(self, path: bytes) -> Entry | None:
        """Return what the tree `parent` has at `path`."""
        folder, _, name = path.rpartition(b"/")
        return self._parent_listing(folder).get(name)

    def _parent_listing(self, folder: bytes) -> Listing:
        if not self.parent:
            return {}
        if folder not in self.listings:
            tree = trees.subtree(self._in_parent(folder)) if folder else self.parent
            self.listings[folder] = trees.listing(self.store, tree)
        return self.listings[folder]
